"""A search's answer."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Generic, TypeVar

G = TypeVar("G")


class Call(str):
    """A subgoal on a scene graph: its text, such as `(place box bin 0.25 0.1)`, with its parts.

    The one that a sampler gets has no control values yet.
    """

    skill: str
    arguments: tuple[str, ...]
    control: tuple[float, ...]

    def __new__(
        cls, skill: str, arguments: Sequence[str] = (), control: Sequence[float] = (), _text: str | None = None
    ) -> Call:
        call = super().__new__(cls, _text or f"({' '.join([skill, *arguments, *map(str, control)])})")
        call.skill, call.arguments, call.control = skill, tuple(arguments), tuple(control)
        return call

    def __reduce__(self) -> tuple[Any, ...]:
        return Call, (self.skill, self.arguments, self.control, str(self))


def read_call(controls: Mapping[tuple[str, int], int], text: str) -> Call:
    """`controls` counts those of each skill, by its name and the count of all its arguments."""
    skill, *words = text[1:-1].split(" ")
    return split_call(text, controls[skill, len(words)])


def split_call(text: str, controls: int) -> Call:
    skill, *words = text[1:-1].split(" ")
    objects = len(words) - controls
    return Call(skill, words[:objects], [float(word) for word in words[objects:]], text)


def known_fields(kind: type[Any], data: dict[str, Any]) -> dict[str, Any]:
    """The entries of `data` that the dataclass `kind` has."""
    return {it.name: data[it.name] for it in fields(kind) if it.name in data}


@dataclass(frozen=True, kw_only=True)
class Candidate(Generic[G]):
    """One of the subgoals that could come next, with the probability of the goal after repeating it until
    something changes.

    On a scene graph, `add` and `remove` are the relations that it should bring about, and `numbers` the new values.
    """

    subgoal: G
    value: float
    lower: float
    upper: float
    prior: float
    visits: int
    add: list[str] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    numbers: dict[str, float] = field(default_factory=dict)
    survival: dict[str, float] | None = None


@dataclass(frozen=True, kw_only=True)
class Decision(Generic[G]):
    """The fields of `subgoal plan --json`.

    Attributes:
        stop: `proved`, `exhausted`, `reached`, `budget`, `simulations`, `deadline`, `memory` or `cancelled`.
        status: What is known of the scene: `open`, `goal`, `failed` or `dead-end`.
        value: The estimated probability of the goal before a failure, from `lower` to `upper`.
        interval: Where risk is learned, a 90% range for that probability.
        certified: Whether the bounds rest on stated probabilities alone.
        calibrated: Whether `value` is a probability: the search found a whole plan, and any learned risk held up.
        strategy: How the search picked its leaves: `puct`, `layers` or `greedy`.
        subgoal: What to do next. It is None at the goal, where there is no way to it, and where it is best to stop.
        control: Its control values.
        cost: What the policy is expected to cost, where the task has costs.
        reached: Under `at_least`, whether the policy has that probability.
        simulations: The calls of the simulator.
        plan: The most likely way to the goal, as far as it was explored.
        steps: For each of its steps, the `risk` of losing by it. Any `failures` are the ways in which that may happen,
            each with its `probability`, its `cause` in words and its `objects`.
        cause: Where there is no subgoal, the rule that the scene breaks, or what stands in the way of the goal.
        objects: The objects that `cause` names.
        durations: How long each of its steps takes, where the skills are durative.
        tree: Where facts are hidden, the plan's steps. Each has a `subgoal`, or None to stop, and its `outcomes`.
        warnings: What is odd about the skills and the scene, and how it was read.
        candidates: The chosen subgoal, then the others by value.
        stats: The remaining fields, such as `phases`, `nodes` and `reused`.
    """

    stop: str
    status: str
    value: float
    lower: float
    upper: float
    certified: bool
    calibrated: bool
    spread: float
    subgoal: G | None
    plan: list[G]
    plan_complete: bool
    candidates: list[Candidate[G]] = field(repr=False)
    expansions: int
    seconds: float
    stats: dict[str, Any] = field(repr=False)
    control: list[float] = field(default_factory=list)
    simulations: int = 0
    strategy: str = "puct"
    interval: list[float] | None = None
    cost: float | None = None
    reached: bool | None = None
    steps: list[dict[str, Any]] = field(default_factory=list, repr=False)
    cause: str | None = None
    objects: list[str] = field(default_factory=list, repr=False)
    durations: list[float] = field(default_factory=list)
    tree: list[dict[str, Any]] = field(default_factory=list, repr=False)
    warnings: list[str] = field(default_factory=list)


def decode(text: str, subgoal: Callable[[Any], G]) -> Decision[G]:
    """A decision from its JSON, with each subgoal converted."""
    data = json.loads(text)
    data["subgoal"] = None if data["subgoal"] is None else subgoal(data["subgoal"])
    data["plan"] = [subgoal(step) for step in data["plan"]]
    for step in data.get("tree", []):
        step["subgoal"] = step["subgoal"] and subgoal(step["subgoal"])
    data["candidates"] = [
        Candidate(**known_fields(Candidate, it | {"subgoal": subgoal(it["subgoal"])}))
        for it in data.get("candidates", [])
    ]
    own = known_fields(Decision, data)
    return Decision(**own, stats={name: value for name, value in data.items() if name not in own})
