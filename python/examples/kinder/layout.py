"""Where everything is, and the scene graph that says so."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import hypot, pi
from operator import itemgetter
from typing import Any

import numpy as np
from plane import NO_LOAD, Robot, Vector, depth_inside, load_of, separation
from ways import in_the_way

import subgoal

CONFIG = ("x", "y", "theta", "arm")
SHAPE = ("x", "y", "theta", "width", "height")
BUILD = tuple(name.replace("_", "-") for name in Robot._fields)


def steady(angle: float) -> float:
    """The same angle from -2 on. Things are often square to the room, so a cut at a right angle would often be met."""
    return (angle + 2) % (2 * pi) - 2


@dataclass(frozen=True, eq=False)
class Layout:
    """The robot and the rectangles around it. Things can be moved, and the `wanted` ones belong in the `region`."""

    robot: Robot
    config: Vector
    floor: Vector
    region: Vector
    walls: Vector
    names: tuple[str, ...]
    things: Vector
    wanted: tuple[int, ...]
    held: int | None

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
        return [it for it in self.wanted if it != self.held and depth_inside(tuple(self.things[it]), region) > 0]

    @property
    def is_solved(self) -> bool:
        return len(self.stowed) == len(self.wanted)

    @cached_property
    def in_way(self) -> list[int]:
        """The unwanted things between the robot, the first thing to stow and the region, or in the region's middle."""
        clutter = [it for it in range(len(self.things)) if it not in self.wanted and it != self.held]
        if self.is_solved or not clutter:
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
        return frozenset(facts | {"(busy)"} if held else facts)

    def scene(self, facts: frozenset[str] | None = None) -> dict[str, Any]:
        """As node-link data, by default with its own facts.

        Nothing is in the way once all is stowed, so naming that in the goal only guides.
        """

        def node(name: str, kind: str, keys: tuple[str, ...], numbers: Any) -> dict[str, Any]:
            attributes = dict(zip(keys, numbers, strict=True))
            return {"id": name, "type": kind, **attributes, "theta": steady(attributes["theta"])}

        nodes = [
            node("robot", "robot", CONFIG + BUILD, [*self.config, *self.robot]),
            node("floor", "area", SHAPE, self.floor),
            node("region", "area", SHAPE, self.region),
            *(node(f"wall{number}", "wall", SHAPE, wall) for number, wall in enumerate(self.walls)),
            *(node(name, "thing", SHAPE, thing) for name, thing in zip(self.names, self.things, strict=True)),
        ]
        parts = [f"(stowed {it})" if n in self.wanted else f"(not (in-way {it}))" for n, it in enumerate(self.names)]
        wanted = [f"(wanted {self.names[it]})" for it in self.wanted]
        graph = {
            "goal": f"(and {' '.join(parts)})",
            "facts": [*sorted(self.facts if facts is None else facts), *wanted],
        }
        return {"directed": True, "graph": graph, "nodes": nodes, "edges": []}

    @classmethod
    def of(cls, scene: subgoal.Scene) -> Layout:
        """The layout that a scene was made of. Its things come in the order of their names."""
        objects, shape = scene.attributes, itemgetter(*SHAPE)
        robot, floor, region = (objects.pop(name) for name in ("robot", "floor", "region"))
        walls = sorted(name for name in objects if name.startswith("wall"))
        names = tuple(sorted(objects.keys() - walls))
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
        )
