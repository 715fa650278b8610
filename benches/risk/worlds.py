"""Two small worlds whose skills state no risk, and whose true risk is known exactly."""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Sequence
from typing import Any

# A skill, and the number of the thing that it takes.
Step = tuple[str, int]


def soft(margin: float, scale: float) -> float:
    return 1 / (1 + math.exp(max(-50, min(50, -margin / scale))))


class World:
    """Things are taken one at a time, until those that are `wanted` are gone. There is room for `room` of them."""

    skills: tuple[str, ...]
    logged_things: int
    things: list[dict[str, Any]]
    wanted: frozenset[int]
    room: int

    def __init__(self, rng: random.Random, count: int) -> None:
        raise NotImplementedError

    def chance(self, step: Step, taken: frozenset[int]) -> float:
        raise NotImplementedError

    @classmethod
    def domain(cls) -> str:
        actions = "".join(
            f"""(:action {skill} :parameters (?t) :precondition (and (there ?t) (>= (room) 1))
                  :effect (and (not (there ?t)) (decrease (room) 1)))"""
            for skill in cls.skills
        )
        return f"(define (domain {cls.__name__}) (:predicates (there ?t)) (:functions (room)) {actions})"

    def scene(self, taken: frozenset[int] = frozenset()) -> dict[str, Any]:
        goal = f"(and {' '.join(f'(not (there t{it}))' for it in sorted(self.wanted))})"
        nodes = [{"id": f"t{it}", "there": it not in taken, **own} for it, own in enumerate(self.things)]
        return {"graph": {"goal": goal, "numbers": {"(room)": self.room - len(taken)}}, "nodes": nodes, "edges": []}

    def worth(self, plan: Sequence[Step]) -> float:
        """The true chance that `plan` reaches the goal."""
        order = [thing for _, thing in plan]
        chances = (self.chance(step, frozenset(order[:place])) for place, step in enumerate(plan))
        return math.prod(chances) if self.wanted <= set(order) else 0.0

    def choices(self, taken: frozenset[int]) -> list[Step]:
        """The steps that leave the goal in reach."""
        needed = self.wanted - taken
        things = needed if len(needed) >= self.room - len(taken) else set(range(len(self.things))) - taken
        return [(skill, thing) for thing in sorted(things) for skill in self.skills]

    def best(self) -> float:
        @functools.cache
        def value(taken: frozenset[int]) -> float:
            onward = (self.chance(step, taken) * value(taken | {step[1]}) for step in self.choices(taken))
            return 1.0 if self.wanted <= taken else max(onward)

        return value(frozenset())

    def careless_episode(self, rng: random.Random) -> dict[str, Any]:
        taken: frozenset[int] = frozenset()
        steps: list[dict[str, Any]] = []
        while not self.wanted <= taken:
            step = rng.choice(self.choices(taken))
            steps.append({"subgoal": f"({step[0]} t{step[1]})"})
            if rng.random() >= self.chance(step, taken):
                return {"version": 2, "scene": self.scene(), "steps": steps, "end": "failure"}
            taken |= {step[1]}
            steps[-1]["scene"] = self.scene(taken)
        return {"version": 2, "scene": self.scene(), "steps": steps, "end": "goal"}


class Glasses(World):
    """One glass is wanted. From above the hand knocks a taller glass close by, and from the front any in its lane."""

    skills, logged_things, room = ("from-above", "from-the-front"), 6, 4

    def __init__(self, rng: random.Random, count: int) -> None:
        self.things, side = [], 0.085 * math.sqrt(count)
        while len(self.things) < count:
            x, y = rng.uniform(0, side), rng.uniform(0, side)
            if all(math.dist((x, y), (it["x"], it["y"])) > 0.05 for it in self.things):
                looks = {"hue": rng.random(), "fill": rng.random(), "age": rng.expovariate(0.1)}
                self.things.append({"x": x, "y": y, "height": rng.uniform(0.06, 0.18), **looks})
        self.wanted = frozenset(
            {max(range(count), key=lambda it: self.things[it]["y"] - 2 * self.things[it]["height"])}
        )

    def chance(self, step: Step, taken: frozenset[int]) -> float:
        skill, own = step[0], self.things[step[1]]
        chance = 0.98
        for other in (it for place, it in enumerate(self.things) if place not in taken and it is not own):
            across, ahead = other["x"] - own["x"], own["y"] - other["y"]
            if skill == "from-above":
                knocked = soft(0.1 - math.hypot(across, ahead), 0.008) * soft(other["height"] - own["height"], 0.006)
            else:
                knocked = soft(0.05 - abs(across), 0.006) * soft(ahead + 0.01, 0.01)
            chance *= 1 - 0.7 * knocked
        return chance


class Crates(World):
    """Every crate is wanted. Lifting drops one that is heavy for its width, and dragging tips a tall one over."""

    skills, logged_things = ("lift", "drag"), 4

    def __init__(self, rng: random.Random, count: int) -> None:
        self.things = [
            {
                "mass": rng.lognormvariate(1, 0.5),
                "size": [rng.uniform(0.2, 0.5), rng.uniform(0.2, 0.5), rng.uniform(0.1, 0.6)],
                "position": [rng.uniform(0, 3), rng.uniform(0, 3)],
                "price": rng.uniform(1, 90),
            }
            for _ in range(count)
        ]
        self.wanted, self.room = frozenset(range(count)), count

    def chance(self, step: Step, taken: frozenset[int]) -> float:
        skill, crate = step[0], self.things[step[1]]
        if skill == "lift":
            return 0.995 * (1 - 0.6 * soft(crate["mass"] * crate["size"][0] - 1.4, 0.2))
        return 0.97 * (1 - 0.5 * soft(crate["size"][2] - 0.42, 0.04))

    def best(self) -> float:
        return math.prod(max(self.chance((skill, it), frozenset()) for skill in self.skills) for it in self.wanted)
