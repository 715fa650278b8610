"""A family of worlds of your own, to record, train and measure in."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

from . import _hooks, _native
from ._networks import CorrectionHead, FlowPolicy, native_policy
from ._parameters import Parameters, definition, definition_digest, source_digest
from ._parts import World
from ._planning import settings
from ._tasks import Scene, Skills

Split: TypeAlias = Literal["seen", "unseen"]
Purpose: TypeAlias = Literal["test", "demonstration", "log", "calibration"]


@dataclass(frozen=True, kw_only=True)
class Case:
    """Which of a scenario's worlds.

    Attributes:
        seed: Draw all that is random in the world from it. It is below 2**32. Test, demonstration, log and calibration
            worlds never share one.
        split: `seen` for worlds like those in training, or `unseen` for ones that go beyond them.
        disturb: Whether things should get pushed and slip.
        purpose: What the world is for. A benchmark's official goals belong in `test` worlds alone.
        episode: Its number in its series, for going through fixed goals in turn.
        agent_seed: A seed for whatever acts in the world.
    """

    seed: int
    split: Split = "seen"
    disturb: bool = False
    purpose: Purpose = "test"
    episode: int = 0
    agent_seed: int = 0


class Scenario(Protocol):
    """Skills, and as many worlds as are asked for. The worlds report scene graphs.

    It may also have a `name`, by default that of its skills, and a `policy` for a study that names none. A study plays
    its stored cells again when the scenario's attributes change, or the source file of its class, or a plain value that
    the code there reads, or its `version`, if it has one.

    For a study's baseline `rule`, `rule(scene)` gives the subgoals of a written rule, or None to give up. A study plots
    success against `difficulty(scene)`, which gives a name and a number for an episode's first scene.
    """

    @property
    def skills(self) -> Skills:
        """What each skill is meant to do."""

    def world(self, case: Case, /) -> World:
        """A world at the start of an episode. The same case must give the same world."""


def cases(
    purpose: Purpose, episodes: int | range, *, seed: int = 0, split: Split = "seen", disturb: bool = False
) -> Iterator[Case]:
    """The first `episodes` cases of a series, or those numbered in a range. A study meets the same test cases."""
    settings(seed=seed)
    if not isinstance(episodes, range):
        settings(episodes=episodes)
        episodes = range(episodes)
    for episode in episodes:
        for_world, for_agent = _native.case_seeds(purpose, seed, episode)
        yield Case(seed=for_world, split=split, disturb=disturb, purpose=purpose, episode=episode, agent_seed=for_agent)


def own_parts(parts: Iterable[object]) -> list[object]:
    """Those of an agent's `parts` that are the user's code."""
    return [part for part in parts if not isinstance(part, FlowPolicy | CorrectionHead)]


class ScenarioHooks:
    """A scenario in the plain form that the native module calls. A copy on another machine has the same version.

    The version also tells an agent's `parts` that are the user's own from others.
    """

    def __init__(self, scenario: Scenario, parts: Iterable[object] = ()) -> None:
        if not isinstance(getattr(scenario, "skills", None), Skills) or not hasattr(scenario, "world"):
            raise TypeError("a scenario needs `skills`, which are `Skills`, and a method `world`")
        self._scenario = scenario
        self.name = str(getattr(scenario, "name", scenario.skills.name))
        self.version, self._parameters = str(getattr(scenario, "version", "")), []
        for part in [scenario, *own_parts(parts)]:
            self._parameters.append(parameters := Parameters(part))
            name = "" if part is scenario else f" {definition(part).__qualname__}"
            # Without a file, the code itself must stand for it.
            self.version += f"{name} {source_digest(part) or definition_digest(part)}{parameters.digest()}"
        self._worlds = 0

    def skills(self) -> _native.Skills:
        return self._scenario.skills._native

    def policy(self) -> Any:
        policy = getattr(self._scenario, "policy", None)
        return None if policy is None else native_policy(policy)

    def world(self, case: str) -> _hooks.WorldHooks:
        world = self._scenario.world(Case(**json.loads(case)))
        self._worlds += 1
        if self._worlds.bit_count() == 1:
            for parameters in self._parameters:
                parameters.note_state()
        return _hooks.WorldHooks(world, True)

    def rule(self, scene: _native.Scene) -> list[str]:
        if (rule := getattr(self._scenario, "rule", None)) is None:
            raise _native.InputError(f"the world `{self.name}` has no written rule; give it a method `rule(scene)`")
        return _hooks.subgoal_texts(rule(Scene(scene)))

    def difficulty(self, scene: _native.Scene) -> tuple[str, float] | None:
        difficulty = getattr(self._scenario, "difficulty", None)
        if not callable(difficulty):
            return None
        match difficulty(Scene(scene)):
            case (str() as name, number) if math.isfinite(number):
                return name, float(number)
            case other:
                raise _native.InputError(f"`difficulty` gives a name and a finite number, not {other!r}")
