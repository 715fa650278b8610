"""The task: put the cube on the plate. The planner's facts come from the simulator, and the policy's input may not."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from arm import CUBE, HOME, STRIDE, Vector, shared_arm
from numpy.typing import NDArray

import subgoal

SKILLS = subgoal.Skills.read(Path(__file__).with_name("skills.pddl"))

SIGHTS = ("state", "pixels")

# The control steps of an episode. The demonstrator takes about half as many.
STEP_LIMIT = 150

# In metres: where things lie, how near the plate's middle the cube must be, and the height from which all is in view.
AREA, NEAR, ABOVE = ((0.38, -0.15), (0.58, 0.15)), 0.025, 0.18

# Under disturbance the cube or the plate slides once in so many steps, by so many metres.
SLIDE_STEPS, SLIDE = 25, 0.04

# The most error of a demonstrator's move, in strides. It then shows how to make up for errors.
MOST_NOISE = 0.5

# The share of the demonstrator's episodes that start from a mistake, so that it shows how to recover.
MISHAPS = 0.6


class Table:
    """One episode."""

    steps_per_second = 20

    def __init__(self, case: subgoal.Case, encoder: subgoal.Encoder | None) -> None:
        self.arm, self.rng, self.steps = shared_arm(), np.random.default_rng(case.seed), 0
        self.encoder, self.is_disturbed = encoder, case.disturb
        self.noise = MOST_NOISE * self.rng.random() if case.purpose == "demonstration" else 0.0
        cube = plate = np.zeros(2)
        while np.linalg.norm(cube - plate) < 0.1:
            cube, plate = self.rng.uniform(*AREA, (2, 2))
        self.arm.reset(HOME + np.append(self.rng.uniform(-0.1, 0.1, 4), np.zeros(3)), cube, plate)
        if case.purpose == "demonstration" and self.rng.random() < MISHAPS:
            self.go_astray()

    def go_astray(self) -> None:
        """Heads for a place beside the cube or the plate, and may close its fingers there."""
        skill, turn = self.rng.choice(["pick", "pick", "place"]), self.rng.uniform(0, 2 * np.pi)
        while skill == "place" and not (step := self.steer("pick", np.zeros(3)))[1] and self.act(step[0]) == "open":
            pass
        error = self.rng.uniform(0.02, 0.08) * np.array([np.cos(turn), np.sin(turn), 0])
        for _ in range(self.rng.integers(10, 35)):
            action = self.steer(skill, error)[0]
            if skill == "pick" and self.arm.opening < CUBE:
                action = np.array([0, 0, 1, -1])
            self.arm.step(action[:3], opens=skill == "pick" and action[3] > 0)
        self.steps = 0

    @property
    def grips(self) -> bool:
        arm = self.arm
        return bool(np.linalg.norm(arm.cube - arm.hand) < 1.5 * CUBE and 1.5 * CUBE < arm.opening < 2.15 * CUBE)

    @property
    def is_over_plate(self) -> bool:
        return bool(np.linalg.norm((self.arm.cube - self.arm.plate)[:2]) < NEAR)

    def succeeded(self) -> bool:
        return bool(self.is_over_plate and self.arm.cube[2] < CUBE + 0.003 and self.arm.opening > 3 * CUBE)

    def scene(self) -> dict[str, Any]:
        where = "(on cube dish)" if self.succeeded() else "(held cube)" if self.grips else "(loose cube)"
        graph = {"goal": "(on cube dish)", "facts": [where, "(plate dish)"]}
        return {"directed": True, "graph": graph, "nodes": [{"id": "cube"}, {"id": "dish"}], "edges": []}

    def way(self, skill: str) -> Vector:
        """From the fingertips to where they should close or open."""
        arm = self.arm
        target: Vector = arm.cube if skill == "pick" else arm.plate + np.array([0, 0, CUBE + 0.003])
        return np.array(target - arm.hand)

    def observe(self, wanted: subgoal.Subgoal) -> subgoal.Observation:
        """The hand's height and opening, and then either the way to the target or the camera's picture."""
        own = [self.arm.hand[2], self.arm.opening]
        if self.encoder is None:
            return subgoal.Observation(wanted.skill, [*own, *self.way(wanted.skill)])
        return subgoal.Observation(wanted.skill, own, images=self.encoder.encode({"wrist": self.arm.picture()}))

    def act(self, action: NDArray[np.floating[Any]]) -> subgoal.WorldStatus:
        arm, self.steps = self.arm, self.steps + 1
        arm.step(action[:3] + self.rng.normal(0, self.noise, 3) * min(1, arm.hand[2] / 0.1), opens=action[3] > 0)
        is_due, turn = self.rng.random() < 1 / SLIDE_STEPS, self.rng.uniform(0, 2 * np.pi)
        body, place = (arm.plate_body, arm.plate) if self.grips else (arm.cube_body, arm.cube)
        if self.is_disturbed and is_due and np.linalg.norm(place - arm.hand) > 0.06:
            slid = np.clip(place[:2] + SLIDE * np.array([np.cos(turn), np.sin(turn)]), *AREA)
            arm.put(body, np.append(slid, place[2]))
        return "goal" if self.succeeded() else "cutoff" if self.steps >= STEP_LIMIT else "open"

    def expert(self, wanted: subgoal.Subgoal) -> tuple[Vector, bool]:
        return self.steer(wanted.skill, np.zeros(3))

    def steer(self, skill: str, error: Vector) -> tuple[Vector, bool]:
        """The demonstrator comes down a narrow funnel onto its target, and lifts the cube high enough to look."""
        way, is_picking, height = self.way(skill) + error, skill == "pick", self.arm.hand[2]
        has_arrived = np.linalg.norm(way) < 0.008
        if is_picking and self.grips:
            way = np.array([0, 0, ABOVE + 0.01 - height])
        else:
            way[2] += min(ABOVE, 4 * max(0.0, float(np.linalg.norm(way[:2])) - 0.005))
        opens = not (has_arrived or self.grips) if is_picking else has_arrived or not self.grips
        is_done = self.grips and height > ABOVE - 0.02 if is_picking else self.succeeded()
        return np.append(way / max(STRIDE, np.abs(way).max()), 1 if opens else -1), bool(is_done)


@dataclass(frozen=True)
class Serving:
    """The scenario. With an encoder, the policy sees pixels in place of positions."""

    encoder: subgoal.Encoder | None = None
    skills = SKILLS

    def world(self, case: subgoal.Case) -> Table:
        return Table(case, self.encoder)


def scenario_for(sight: str) -> Serving:
    return Serving(subgoal.Encoder() if sight == "pixels" else None)
