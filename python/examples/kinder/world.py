"""KinDER's environments as worlds."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from math import cos, sin
from typing import Any

import numpy as np
from belief import Belief
from layout import Layout
from model import BUTTON_SKILLS, SKILLS
from numpy.typing import NDArray
from paths import STEP
from plane import Vector, on_arm
from route import Route, demonstrator
from states import layout_of, sucks

import subgoal
from subgoal.gym import GymWorld

# The control steps of an episode. The environments have no limit of their own.
STEP_LIMIT = 1000

# The most error of a demonstrator's move, as a share of its size. It then shows how to make up for small errors.
MOST_NOISE = 0.1

# In metres: the width and the height of each family's floor.
FLOORS = {"ClutteredStorage2D": (5.0, 3.0), "ClutteredRetrieval2D": (2.5, 2.5), "StickButton2D": (3.5, 2.5)}

# Under noise the robot first stands and looks, until its error is so many metres or it has spent so many steps.
SURE, LONGEST_LOOK = 0.00125, 200


class ClutterWorld(GymWorld):
    """One episode. It is won when the environment terminates. `noise` is that of the environment's readings."""

    steps_per_second = 20

    def __init__(self, env: Any, floor: tuple[float, float], case: subgoal.Case, noise: float = 0.0) -> None:
        describe, observe = (lambda _: self.layout.scene(self.facts)), (lambda _, wanted: self.look(wanted))
        super().__init__(env, describe, observe, terminates_at_goal=True, seed=case.seed)
        self.floor, self.rng = floor, np.random.default_rng(case.seed)
        self.sloppiness = MOST_NOISE * self.rng.random() if case.purpose == "demonstration" else 0.0
        self.layout: Layout = layout_of(env.observation_space.devectorize(self.observation), floor)
        self.belief = Belief(self.layout, noise) if noise else None
        for _ in range(min(int((noise / SURE) ** 2), LONGEST_LOOK)):
            self.step(np.zeros(5))
        # On its way the robot presses other buttons, and what is in the way flickers. So facts are read at its end.
        self.facts: frozenset[str] = self.layout.facts
        self.route: Route | None = None

    def step(self, action: Vector) -> subgoal.WorldStatus:
        """The environment may end while the last thing is still held. That thing then counts as put down."""
        status = super().act(action.astype(np.float32))
        state = self.env.observation_space.devectorize(self.observation)
        self.layout = layout_of(state, self.floor)
        if self.belief is not None:
            self.layout = self.belief.update(action[:4].clip(-STEP, STEP), self.layout, sucks(state))
        if self.success and self.layout.wanted:
            self.layout = replace(self.layout, held=None)
        return status

    def look(self, wanted: subgoal.Subgoal) -> subgoal.Observation:
        if self.route is None or self.route.wanted.words != wanted.words:
            self.route = Route(self.layout, wanted)
        return self.route.look(self.layout)

    def act(self, action: NDArray[np.float32]) -> subgoal.WorldStatus:
        move = action[:4] + self.rng.normal(0, self.sloppiness * np.abs(action[:4]).max(), 4)
        before, status = self.layout, self.step(np.append(move * STEP, action[4]))
        if self.layout.held != before.held or (self.route is not None and self.route.is_through(self.layout)):
            self.facts = self.layout.facts
        if self.route is not None:
            self.route.advance(self.layout)
        return status

    def succeeded(self) -> bool:
        return self.success

    def expert(self, wanted: subgoal.Subgoal) -> tuple[Vector, bool]:
        return demonstrator(self.look(wanted))

    def shapes(self) -> list[subgoal.Solid]:
        layout, config = self.layout, self.layout.config
        robot, depth = layout.robot, layout.robot.gripper_depth
        turns = np.linspace(0, 2 * np.pi, 20, endpoint=False)
        rim = [[robot.radius * cos(turn), robot.radius * sin(turn), z] for turn in turns for z in (0, 0.08)]
        kinds = ["wanted" if it in layout.wanted else "clutter" for it in range(len(layout.things))]
        return [
            slab(layout.region, 0.002, "region"),
            *(slab(wall, 0.05, "furniture") for wall in layout.walls),
            *(slab(thing, 0.05, kind) for thing, kind in zip(layout.things, kinds, strict=True)),
            *(slab((x, y, 0, 2 * radius, 2 * radius), 0.004, "button") for x, y, radius in layout.buttons),
            subgoal.Solid(rim, [*config[:2], 0, 0, 0, 0, 1], kind="gripper"),
            slab(on_arm(config, config[3] + robot.radius - robot.reach, config[3], depth / 2), 0.04, "gripper"),
            slab(on_arm(config, config[3] - depth / 2, config[3] + depth / 2, robot.gripper_span), 0.05, "gripper"),
        ]


def slab(rectangle: Any, thickness: float, kind: str) -> subgoal.Solid:
    x, y, theta, width, height = rectangle
    corners = subgoal.Solid.box((0, 0, 0), (width, height, thickness)).corners
    return subgoal.Solid(corners, [x, y, thickness / 2, 0, 0, sin(theta / 2), cos(theta / 2)], kind=kind)


@cache
def environment(name: str, noise: float = 0.0) -> Any:
    import kinder
    from gymnasium.wrappers import TimeLimit
    from kinder.wrappers import NoisyObservation

    kinder.register_all_environments()
    env = kinder.make(f"kinder/{name}-v0", disable_env_checker=True)
    return TimeLimit(NoisyObservation(env, noise) if noise else env, STEP_LIMIT)


class Clutter:
    """The scenario, for a task such as `ClutteredStorage2D-b3`. Its worlds take turns in one environment."""

    def __init__(self, name: str, noise: float = 0.0) -> None:
        self.name, self.family, self.noise = name, name.split("-")[0], noise
        self.skills = BUTTON_SKILLS if self.family == "StickButton2D" else SKILLS

    def world(self, case: subgoal.Case) -> ClutterWorld:
        return ClutterWorld(environment(self.name, self.noise), FLOORS[self.family], case, self.noise)
