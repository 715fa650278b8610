"""Three Meta-World tasks as scene graphs, and a disturbance."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium
import metaworld
import networkx
import numpy as np
from metaworld import policies
from numpy.typing import NDArray

import subgoal
from subgoal.gym import GymWorld

Vector = NDArray[np.float64]

# The steps of a knock in which the fingers open, and those in which the arm then moves.
OPENING_STEPS, MOVING_STEPS = 10, 10


@dataclass(frozen=True)
class Sight:
    """The parts of Meta-World's observation, in metres. The opening runs from 0 to 1."""

    hand: Vector
    opening: float
    thing: Vector
    turn: Vector
    target: Vector

    @classmethod
    def of(cls, observation: Vector) -> Sight:
        return cls(observation[:3], observation[3], observation[4:7], observation[7:11], observation[-3:])

    def is_over(self, within: float) -> bool:
        return bool(np.linalg.norm((self.hand - self.thing)[:2]) < within)

    def is_lifted(self) -> bool:
        return bool(np.linalg.norm(self.hand - self.thing) < 0.075 and self.thing[2] > 0.045 and self.opening < 0.8)


@dataclass(frozen=True)
class Stage:
    """A subgoal, the fact that it brings about, and how to see that fact. The last one is the environment's to see."""

    subgoal: subgoal.Subgoal
    fact: str
    holds: Callable[[Sight], bool] = lambda _: False


@dataclass(frozen=True)
class Task:
    name: str
    expert: Any
    # The types of the thing acted on and of any target. Each is also that object's name.
    objects: tuple[str, ...]
    stages: tuple[Stage, ...]
    # The first and the last step at which a knock may come.
    knock_between: tuple[int, int]

    def progress(self, observation: Vector) -> int:
        """How many stages in a row, from the first, are done."""
        sight = Sight.of(observation)
        return next(place for place, stage in enumerate(self.stages) if not stage.holds(sight))

    def describe(self, observation: Vector, is_won: bool = False) -> networkx.DiGraph[str]:
        sight = Sight.of(observation)
        done = self.stages if is_won else self.stages[: self.progress(observation)]
        scene: networkx.DiGraph[str] = networkx.DiGraph(goal=self.stages[-1].fact, facts=[stage.fact for stage in done])
        for kind, position in zip(self.objects, (sight.thing, sight.target), strict=False):
            scene.add_node(kind, type=kind, position=position, from_hand=position - sight.hand)
        return scene

    def worlds(self, seeds: range, *, knocked: bool) -> Iterator[GymWorld]:
        """An episode for each of the 50 goals that Meta-World draws from each seed."""
        one_task: Any = metaworld.MT1
        for seed in seeds:
            benchmark = one_task(self.name, seed=seed)
            env = benchmark.train_classes[self.name]()
            for number, goal in enumerate(benchmark.train_tasks):
                env.set_task(goal)
                rng = np.random.default_rng([seed, number])
                yield GymWorld(Knocked(env, rng, self.knock_between) if knocked else env, self.describe, observe)


def observe(observation: Vector, wanted: subgoal.Subgoal) -> subgoal.Observation:
    sight = Sight.of(observation)
    speed = sight.hand - observation[18:21]
    heights = np.array([sight.hand[2], sight.thing[2], sight.opening])
    features = [sight.thing - sight.hand, sight.target - sight.thing, sight.turn, speed, heights]
    return subgoal.Observation(wanted.skill, np.concatenate(features))


class Knocked(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Once in an episode the fingers open and the arm is then pushed up and aside, whatever it was told to do."""

    def __init__(self, env: gymnasium.Env[Any, Any], rng: np.random.Generator, between: tuple[int, int]) -> None:
        super().__init__(env)
        heading = rng.uniform(0, 2 * np.pi)
        self.knock = np.array([np.cos(heading), np.sin(heading), 0.7, -1.0], np.float32)
        self.start, self.steps = int(rng.integers(*between)), 0

    @property
    def is_knocking(self) -> bool:
        """Whether the next step's action is overruled."""
        return 0 <= self.steps - self.start < OPENING_STEPS + MOVING_STEPS

    def step(self, action: Any) -> Any:
        if self.is_knocking:
            action = self.knock * ([0, 0, 0, 1] if self.steps - self.start < OPENING_STEPS else 1)
        self.steps += 1
        return self.env.step(action)


def stage(call: str, fact: str, *holds: Callable[[Sight], bool]) -> Stage:
    skill, *arguments = call.split()
    return Stage(subgoal.Subgoal(skill, tuple(arguments)), f"({fact})", *holds)


TASKS = [
    Task(
        "peg-insert-side-v3",
        policies.SawyerPegInsertionSideV3Policy(),
        ("peg", "hole"),
        (
            stage("reach peg", "near peg", lambda sight: sight.is_over(0.04)),
            stage("grasp peg", "holding peg", Sight.is_lifted),
            stage(
                "line-up peg hole",
                "lined-up peg hole",
                lambda it: bool(np.linalg.norm((it.thing - it.target)[1:]) < 0.03),
            ),
            stage("insert peg hole", "in peg hole"),
        ),
        (35, 60),
    ),
    Task(
        "pick-place-v3",
        policies.SawyerPickPlaceV3Policy(),
        ("puck", "spot"),
        (
            stage("reach puck", "near puck", lambda sight: sight.is_over(0.03)),
            stage("grasp puck", "holding puck", Sight.is_lifted),
            stage("carry puck spot", "at puck spot"),
        ),
        (25, 42),
    ),
    Task(
        "drawer-open-v3",
        policies.SawyerDrawerOpenV3Policy(),
        ("handle",),
        (
            stage("reach handle", "near handle", lambda sight: sight.is_over(0.06)),
            stage("hook handle", "hooked handle", lambda sight: bool(sight.hand[2] - sight.thing[2] < 0.025)),
            stage("pull handle", "open handle"),
        ),
        (55, 80),
    ),
]
