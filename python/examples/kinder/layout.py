"""Where everything is, and the scene graph that says so."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import copysign, cos, hypot, pi, sin
from operator import itemgetter
from typing import Any

import numpy as np
from plane import NO_LOAD, Robot, Vector, depth_inside, load_of, separation
from ways import in_the_way

import subgoal

CONFIG = ("x", "y", "theta", "arm")
SHAPE = ("x", "y", "theta", "width", "height")
DISC = ("x", "y", "radius")
BUILD = tuple(name.replace("_", "-") for name in Robot._fields)


def steady(angle: float) -> float:
    """The same angle from -2 on. Things are often square to the room, so a cut at a right angle would often be met."""
    return (angle + 2) % (2 * pi) - 2


@dataclass(frozen=True, eq=False)
class Layout:
    """The robot and the rectangles around it. Things can be moved, and the `wanted` ones belong in the `region`.

    Buttons are discs. Each number may be off by about `deviation`.
    """

    robot: Robot
    config: Vector
    floor: Vector
    region: Vector
    walls: Vector
    names: tuple[str, ...]
    things: Vector
    wanted: tuple[int, ...]
    held: int | None
    buttons: Vector
    pressed: frozenset[int]
    deviation: float = 0.0

    @cached_property
    def load(self) -> Vector:
        return NO_LOAD if self.held is None else load_of(self.config, self.things[self.held])

    def obstacles(self, but: int | None) -> Vector:
        """The walls and the things, but for one."""
        parts = [self.things] if but is None else [self.things[:but], self.things[but + 1 :]]
        return np.concatenate([*parts, self.walls])

    @cached_property
    def stowed(self) -> list[int]:
        region = tuple(self.region)
        depths = {it: depth_inside(tuple(self.things[it]), region) for it in self.wanted if it != self.held}
        return [it for it, depth in depths.items() if depth > self.deviation]

    @property
    def is_solved(self) -> bool:
        return len(self.stowed) == len(self.wanted) and len(self.pressed) == len(self.buttons)

    @property
    def near(self) -> list[int]:
        """The buttons that the arm reaches with no stick."""
        return np.flatnonzero(self.buttons[:, 1] < self.robot.north - self.robot.radius + self.robot.reach).tolist()

    def handle(self, thing: int) -> Vector:
        """Where a thing is to be held. A stick reaches furthest from its lower end."""
        if len(self.buttons) == 0:
            return np.array(self.things[thing])
        x, y, turn, width, length = self.things[thing]
        down = copysign((length - width) / 2, cos(turn))
        return np.array([x + down * sin(turn), y - down * cos(turn), turn, width, width])

    def index(self, name: str) -> int:
        """The number of a thing or of a button."""
        return self.names.index(name) if name in self.names else int(name.removeprefix("button"))

    @cached_property
    def in_way(self) -> list[int]:
        """The unwanted things between the robot, the first thing to stow and the region, or in the region's middle."""
        clutter = [it for it in range(len(self.things)) if it not in self.wanted and it != self.held]
        if len(self.stowed) == len(self.wanted) or not clutter:
            return []
        first = next(it for it in self.wanted if it not in self.stowed)
        stops = np.array([self.region] if first == self.held else [self.things[first], self.region])
        near = self.robot.radius + hypot(*self.things[first, 3:]) / 2
        met = in_the_way(self.things[clutter], self.floor, self.config, self.robot.radius, stops, near)
        place = (*self.region[:3], *self.things[first, 3:])
        return [it for bit, it in enumerate(clutter) if met >> bit & 1 or separation(tuple(self.things[it]), place) < 0]

    @cached_property
    def facts(self) -> frozenset[str]:
        """Those that skills change."""
        held = [] if self.held is None else [self.held]
        kinds = {"holding": held, "stowed": self.stowed, "in-way": self.in_way}
        facts = {f"({kind} {self.names[it]})" for kind, things in kinds.items() for it in things}
        facts |= {f"(pressed button{it})" for it in self.pressed}
        return frozenset(facts | {"(busy)"} if held else facts)

    @property
    def lasting_facts(self) -> list[str]:
        return [*(f"(wanted {self.names[it]})" for it in self.wanted), *(f"(near button{it})" for it in self.near)]

    def scene(self, facts: frozenset[str] | None = None) -> dict[str, Any]:
        """As node-link data, by default with its own facts.

        Nothing is in the way once all is stowed, so naming that in the goal only guides.
        """

        def node(name: str, kind: str, keys: tuple[str, ...], numbers: Any) -> dict[str, Any]:
            attributes = dict(zip(keys, numbers, strict=True))
            if "theta" in attributes:
                attributes["theta"] = steady(attributes["theta"])
            if self.deviation and kind in ("robot", "thing", "button"):
                attributes |= {"x_std": self.deviation, "y_std": self.deviation}
            return {"id": name, "type": kind, **attributes}

        nodes = [
            node("robot", "robot", CONFIG + BUILD, [*self.config, *self.robot]),
            node("floor", "area", SHAPE, self.floor),
            node("region", "area", SHAPE, self.region),
            *(node(f"wall{number}", "wall", SHAPE, wall) for number, wall in enumerate(self.walls)),
            *(node(name, "thing", SHAPE, thing) for name, thing in zip(self.names, self.things, strict=True)),
            *(node(f"button{number}", "button", DISC, button) for number, button in enumerate(self.buttons)),
        ]
        parts = [f"(stowed {it})" if n in self.wanted else f"(not (in-way {it}))" for n, it in enumerate(self.names)]
        presses = [f"(pressed button{number})" for number in range(len(self.buttons))]
        graph = {
            "goal": f"(and {' '.join(presses or parts)})",
            "facts": [*sorted(self.facts if facts is None else facts), *self.lasting_facts],
        }
        return {"directed": True, "graph": graph, "nodes": nodes, "edges": []}

    @classmethod
    def of(cls, scene: subgoal.Scene) -> Layout:
        """The layout that a scene was made of. Its things come in the order of their names."""
        objects, shape = scene.attributes, itemgetter(*SHAPE)
        robot, floor, region = (objects.pop(name) for name in ("robot", "floor", "region"))
        walls = sorted(name for name in objects if name.startswith("wall"))
        buttons = [f"button{number}" for number in range(sum(name.startswith("button") for name in objects))]
        names = tuple(sorted(objects.keys() - walls - set(buttons)))
        return cls(
            robot=Robot(*itemgetter(*BUILD)(robot)),
            config=np.array(itemgetter(*CONFIG)(robot)),
            floor=np.array(shape(floor)),
            region=np.array(shape(region)),
            walls=np.array([shape(objects[name]) for name in walls]),
            names=names,
            things=np.array([shape(objects[name]) for name in names]),
            wanted=tuple(sorted(names.index(name) for (name,) in scene.relation("wanted"))),
            held=next((names.index(name) for (name,) in scene.relation("holding")), None),
            buttons=np.array([itemgetter(*DISC)(objects[name]) for name in buttons]).reshape(-1, 3),
            pressed=frozenset(buttons.index(name) for (name,) in scene.relation("pressed")),
            deviation=robot.get("x_std", 0.0),
        )
