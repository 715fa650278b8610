"""What OGBench's manipulation tasks share: the arm, the environment, and its five official goals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import subgoal
from subgoal.gym import GymWorld

Vector: TypeAlias = NDArray[np.float64]

# An observation has positions in tenths of a metre from this point. The objects' numbers follow the arm's.
CENTRE = np.array([0.425, 0.0, 0.0])
ARM_NUMBERS = 19

OFFICIAL_GOALS = 5

# The most noise on a demonstrator's moves, which takes it off its way so that it shows the way back.
MOST_NOISE = 0.35


def position(numbers: Vector) -> Vector:
    return np.asarray(CENTRE + numbers / 10)


@dataclass(frozen=True)
class Arm:
    """The gripper's place and yaw, how far it is closed, and how hard it presses. The last two are from 0 to 1."""

    position: Vector
    yaw: float
    closure: float
    contact: float

    @classmethod
    def of(cls, observation: Vector) -> Arm:
        yaw = np.arctan2(observation[16], observation[15])
        return cls(position(observation[12:15]), yaw, observation[17] / 3, observation[18])


def move(offset: Vector) -> Vector:
    """The part of an action that takes the gripper straight towards `offset`. An action of 1 asks for 5 cm."""
    wanted = 1.5 * offset / 0.05
    return wanted / max(1.0, float(np.abs(wanted).max()))


def make(name: str) -> Any:
    """The environment, with its own step limit."""
    import gymnasium
    import ogbench.manipspace  # noqa: F401

    return gymnasium.make(f"{name}-v0", disable_env_checker=True)


class ArmWorld(GymWorld):
    """One episode. Tests go through the official goals in turn, and all other worlds have a task that is drawn."""

    steps_per_second = 20

    def __init__(
        self,
        env: Any,
        case: subgoal.Case,
        draw_task: Callable[[np.random.Generator], dict[str, Any]],
        describe: Callable[[Vector], Any],
        observe: Callable[[Vector, subgoal.Subgoal], subgoal.Observation],
    ) -> None:
        self.rng = np.random.default_rng(case.seed)
        self.noise = MOST_NOISE * self.rng.random() if case.purpose == "demonstration" else 0.0
        if case.purpose == "test":
            options: dict[str, Any] = {"task_id": 1 + case.episode % OFFICIAL_GOALS}
        else:
            options = {"task_info": draw_task(self.rng)}
        super().__init__(env, describe, observe, seed=case.seed, options=options)
        self.goal: Vector = self.info["goal"]

    def succeeded(self) -> bool:
        return self.success

    def act(self, action: NDArray[np.float32]) -> subgoal.WorldStatus:
        jitter = np.append(self.rng.normal(0, self.noise, 3), [0, 0])
        return super().act((action + jitter).astype(np.float32))
