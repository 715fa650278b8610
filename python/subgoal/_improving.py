"""Improving a value network on its own play."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, cast

from . import _native
from ._agent import Agent
from ._networks import Model
from ._parts import Policy
from ._planning import DEFAULTS, settings
from ._scenario import Purpose, Scenario, ScenarioHooks
from ._tasks import FilePath

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """The episodes numbered from `start` to before `stop` in a series. A share `explore` of the tries is random."""

    purpose: Purpose
    seed: int
    start: int
    stop: int
    explore: float


# Plays an assignment with a model, or with the heuristic, and gives each episode's line of the log, and its prediction.
Player: TypeAlias = Callable[[Model | None, Assignment], list[tuple[str, float]]]


class Improving(TypedDict, total=False):
    """The options of `improve`.

    Attributes:
        model: The model to start from. Default: one that is trained on `episodes` exploring episodes.
        agent: Keyword arguments of the `Agent` that plays. It searches as `subgoal improve` does by default.
        seed, steps, budget, device, threads: As for `train_value`, in each round.
        progress: It is called with each round's figures as the round ends.
    """

    model: Model | FilePath | None
    agent: Mapping[str, Any]
    seed: int
    steps: int | None
    budget: int | None
    device: str
    threads: int | None
    progress: Callable[[dict[str, Any]], object]


def listed(scenarios: Scenario | Sequence[Scenario]) -> Sequence[Scenario]:
    if isinstance(scenarios, list | tuple) and not hasattr(scenarios, "world"):
        if not scenarios:
            raise _native.InputError("give at least one scenario")
        return scenarios
    return [cast(Scenario, scenarios)]


def play(
    scenarios: Sequence[Scenario], policy: Policy, options: Mapping[str, Any], model: Model | None, given: Assignment
) -> list[tuple[str, float]]:
    """Plays an assignment in this process."""
    skills = scenarios[0].skills._with_domain_of(None if model is None else model.skills)
    agent = Agent(skills, policy, model=model, **(DEFAULTS["improving"] | dict(options)))
    return agent._log(scenarios, given.purpose, given.seed, range(given.start, given.stop), given.explore)


def improve_by(
    player: Player, scenarios: Sequence[Scenario], rounds: int, episodes: int, out: FilePath, options: Improving
) -> Model:
    """Runs the rounds, whose episodes `player` plays."""
    if unknown := options.keys() - Improving.__annotations__.keys():
        raise TypeError(f"improve got an unexpected keyword argument {min(unknown)!r}")
    if rounds < 0 or episodes < 1:
        raise _native.InputError("`rounds` must be 0 or more, and `episodes` 1 or more")
    hooks, first = [ScenarioHooks(it) for it in scenarios], options.get("model")
    if first is not None and not isinstance(first, Model):
        first = Model.load(first)
    given = settings(
        rounds=rounds,
        episodes=episodes,
        out=out,
        setting=" ".join(f"{it.name} {it.version}" for it in hooks),
        seed=options.get("seed", 0),
        steps=options.get("steps"),
        budget=options.get("budget"),
        strategy=options.get("agent", {}).get("strategy"),
        threads=options.get("threads"),
        device=options.get("device", "cpu"),
    )
    progress: Callable[[dict[str, Any]], object] = options.get("progress", lambda _: None)
    model, all_rounds = _native.improve(
        hooks[0].skills(),
        None if first is None else first._native,
        given,
        lambda model, text: player(None if model is None else Model(model), Assignment(**json.loads(text))),
        lambda text: progress(json.loads(text)),
    )
    return Model(model, {"rounds": json.loads(all_rounds)})


def improve(
    scenario: Scenario | Sequence[Scenario],
    policy: Policy,
    *,
    rounds: int,
    episodes: int,
    out: FilePath,
    **options: Unpack[Improving],
) -> Model:
    """What `subgoal improve` does: each round plays `episodes` with the best model so far, and trains on from it.

    A new model is kept only if it is no worse in held-out worlds. The folder `out` always holds the best one, and the
    same call goes on from where it was stopped. The result's `report["rounds"]` has each round's figures.
    Skills that were learned are mended in each round, and the result has them as its `skills`.
    Several scenarios with the same skills take turns from episode to episode.
    """

    def player(model: Model | None, assignment: Assignment) -> list[tuple[str, float]]:
        return play(listed(scenario), policy, options.get("agent", {}), model, assignment)

    return improve_by(player, listed(scenario), rounds, episodes, out, options)
