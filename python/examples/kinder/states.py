"""KinDER's object-centric states as layouts."""

from __future__ import annotations

from math import cos, sin
from typing import Any

import numpy as np
from layout import Layout
from plane import Robot, Vector, separation, suction_zone

# In metres. A state does not have the walls around the floor, which may be of any thickness.
WALL = 0.1


def centred(x: float, y: float, theta: float, width: float, height: float) -> list[float]:
    """KinDER gives a rectangle by its corner."""
    c, s = cos(theta), sin(theta)
    return [x + (c * width - s * height) / 2, y + (s * width + c * height) / 2, theta, width, height]


def walls_around(width: float, height: float) -> list[list[float]]:
    sides = [[x, height / 2, 0, WALL, height] for x in (-WALL / 2, width + WALL / 2)]
    return sides + [[width / 2, y, 0, width + 2 * WALL, WALL] for y in (-WALL / 2, height + WALL / 2)]


def layout_of(state: Any, floor: tuple[float, float]) -> Layout:
    """The region is a shelf's opening, which has a wall to either side, or else the target region.

    With a stick and buttons there is none, and the upper half of the floor is a table.
    """
    objects = {it.name: it for it in state}

    def read(name: str, *features: str) -> list[float]:
        return [float(state.get(objects[name], feature)) for feature in features]

    def shape(name: str, suffix: str = "") -> list[float]:
        return centred(*read(name, *(key + suffix for key in ("x", "y", "theta", "width", "height"))))

    walls = walls_around(*floor)
    if "shelf" in objects:
        region = shape("shelf", "1")
        left, y, width, height = read("shelf", "x1", "y1", "width1", "height1")
        walls += [centred(0, y, 0, left, height), centred(left + width, y, 0, floor[0] - left - width, height)]
    else:
        region = centred(0, 0, 0, *floor) if "stick" in objects else shape("target_region")

    north = floor[1] / 2 if "stick" in objects else floor[1]
    robot = Robot._make([*read("robot", "base_radius", "arm_length", "gripper_width", "gripper_height"), north])
    config = np.array(read("robot", "x", "y", "theta", "arm_joint"))
    buttons = [f"button{number}" for number in range(sum(name.startswith("button") for name in objects))]
    names = tuple(sorted(objects.keys() - {"robot", "shelf", "target_region", *buttons}))
    things = np.array([shape(name) for name in names])
    return Layout(
        robot=robot,
        config=config,
        floor=np.array(centred(0, 0, 0, *floor)),
        region=np.array(region),
        walls=np.array(walls),
        names=names,
        things=things,
        wanted=tuple(it for it, name in enumerate(names) if objects[name].type.name == "target_block"),
        held=held_thing(robot, config, things) if sucks(state) else None,
        buttons=np.array([read(name, "x", "y", "radius") for name in buttons]).reshape(-1, 3),
        pressed=frozenset(number for number, name in enumerate(buttons) if read(name, "color_g")[0] > 0.5),
    )


def sucks(state: Any) -> bool:
    return any(state.get(it, "vacuum") > 0.5 for it in state if it.name == "robot")


def held_thing(robot: Robot, config: Vector, things: Vector) -> int | None:
    zone = suction_zone(robot, config)
    gaps = [separation(zone, tuple(thing)) for thing in things]
    return int(np.argmin(gaps)) if min(gaps) <= 0 else None
