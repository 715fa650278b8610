"""A user's parts, in the plain form that the native module calls."""

from __future__ import annotations

import dataclasses
import json
import math
import unicodedata
import warnings
import zlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._batch import States, Subgoals
from ._native import Events, InputError
from ._parts import (
    Cause,
    Corrector,
    Evaluation,
    Evaluator,
    Floats,
    Flow,
    Images,
    Observation,
    Proposer,
    RiskFunction,
    Subgoal,
)
from ._tasks import Scene

if TYPE_CHECKING:
    from ._native import _Actions, _Batch, _Hook, _Seen, _Shape

LISTS = ("values", "steps", "spread")
TABLES = ("priors", "subgoal_values", "subgoal_steps")
NO_COLUMNS = dict.fromkeys((*LISTS, *TABLES, "survival", "risk")) | {"calibrated": False}

# From a scene and a seed to subgoals, or to None where there is no plan.
OwnPlanner: TypeAlias = Callable[[Scene, int], Iterable[str | Subgoal] | None]


def floats(numbers: ArrayLike) -> Floats:
    return np.asarray(numbers, dtype=np.float32)


def columns(answer: Evaluation | ArrayLike, subgoals: list[list[Any]]) -> dict[str, Any]:
    """An evaluator's answer as bytes, once its shapes are checked."""
    evaluation = answer if isinstance(answer, Evaluation) else Evaluation(answer)
    if evaluation.values is None:
        raise InputError("the evaluator returned no values")
    found: dict[str, Any] = NO_COLUMNS | {"calibrated": bool(evaluation.calibrated)}
    for name in LISTS + TABLES:
        if (given := getattr(evaluation, name)) is None:
            continue
        array, count = floats(given), len(subgoals)
        if name in LISTS and array.shape not in ((count,), (count, 1)):
            raise InputError(f"the evaluator's {name} have the shape {array.shape}, expected ({count},)")
        if name in TABLES and (array.ndim != 2 or len(array) != count or array.shape[1] < max(map(len, subgoals))):
            wanted = f"({count}, {max(map(len, subgoals))}) or wider"
            raise InputError(f"the evaluator's {name} have the shape {array.shape}, expected {wanted}")
        found[name] = array.tobytes()
    if evaluation.risks is not None:
        found["survival"] = survivals(evaluation.risks, subgoals)
    return found


def survivals(risks: Any, subgoals: list[list[Any]]) -> bytes:
    """A table or lists of risks as the probabilities of being achieved, changing nothing and failing."""
    if not hasattr(risks, "__len__") or len(risks) != len(subgoals):
        raise InputError(f"the risks must have a row for each of the {len(subgoals)} states")
    table = np.zeros((len(subgoals), max(map(len, subgoals)), 3), np.float32)
    for row, given, count in zip(table, map(floats, risks), map(len, subgoals), strict=True):
        if given.ndim == 0 or given.shape[1:] not in ((), (1,), (2,)) or len(given) < count:
            raise InputError(f"a state's risks have the shape {given.shape}, expected ({count},) or ({count}, 2)")
        own = given[:count].reshape(count, -1)
        if not ((own >= 0).all() and (own.sum(axis=1) <= 1 + 1e-6).all()):
            raise InputError(f"a risk is a probability from 0 to 1, and these are {own.squeeze().tolist()}")
        row[:count, 2 : 2 - own.shape[1] : -1] = own
    table[..., 0] = np.maximum(1 - table.sum(axis=2), 0)
    return table.tobytes()


def rules(domain: Any, evaluator: Evaluator | None, proposer: Proposer | None) -> dict[str, Any]:
    samples = not hasattr(domain, "outcomes")
    if samples and not hasattr(domain, "sample"):
        raise TypeError("a domain needs a method `outcomes` or `sample`")
    return {
        "status": domain.status,
        "subgoals": domain.subgoals if proposer is None else proposer,
        "proposes": proposer is not None,
        "outcomes": domain.sample if samples else domain.outcomes,
        "samples": samples,
        "cost": domain.cost if callable(getattr(domain, "cost", None)) else None,
        "evaluator": None if evaluator is None else lambda states, moves: columns(evaluator(states, moves), moves),
    }


def scene_hook(
    evaluator: Evaluator | None, risk: RiskFunction | None, proposer: Proposer | None, count: int, seed: int
) -> _Hook | None:
    """The evaluator, the risks, and the proposer as priors, since the skills list every subgoal."""

    def priors(state: frozenset[str], names: Iterable[str], row: Floats) -> None:
        assert proposer is not None
        own_seed = zlib.crc32(" ".join(sorted(state)).encode(), seed % 2**32)
        texts = (unicodedata.normalize("NFC", str(it).lower()) for it in proposer(state, count, [], own_seed))
        proposed = (text.strip().strip("()").split() for text in texts)
        places = {name: place for place, name in enumerate(names)}
        for rank, words in enumerate(proposed):
            if (place := places.pop(f"({' '.join(words)})", None)) is not None:
                row[place] = 1 / (1 + rank)

    def hook(batch: _Batch) -> dict[str, Any]:
        states, subgoals = States(batch), Subgoals(batch)
        found: dict[str, Any] = (
            dict(NO_COLUMNS) if evaluator is None else columns(evaluator(states, subgoals), subgoals)
        )
        if risk is not None:
            found["risk"] = survivals(risk(states, subgoals), subgoals)
        if proposer is not None:
            table = np.zeros((len(states), max(map(len, subgoals))), np.float32)
            for state, names, row in zip(states, subgoals, table, strict=True):
                priors(state, names, row)
            found["priors"] = table.tobytes()
        return found

    return None if evaluator is None and risk is None and proposer is None else (hook, risk is not None)


def subgoal_texts(plan: Iterable[object] | None) -> list[str]:
    if isinstance(plan, str):
        raise InputError(f"a plan is a list of subgoals, not the text {plan!r}")
    return [] if plan is None else [str(step) for step in plan]


def planner_hook(planner: OwnPlanner) -> Callable[[Any, int], list[str]]:
    return lambda scene, seed: subgoal_texts(planner(Scene(scene), seed))


def seen(observation: Observation) -> _Seen:
    features, origin = (floats(it).ravel().tolist() for it in (observation.features, observation.origin))
    images = observation.images
    if not (images is None or isinstance(images, Images)):
        raise InputError("an observation's `images` come from an `Encoder`, as in `encoder.encode({'wrist': image})`")
    embedding = None if images is None else images._embedding
    return observation.skill, features, origin, embedding, observation.prompt, observation


def warn_of_extras(observation: Observation) -> None:
    if observation.extras:
        kept = "a demonstration keeps `features`, `origin` and `images`, and its policy never sees the `extras`"
        warnings.warn(f"{kept}: {', '.join(map(str, observation.extras))}", stacklevel=3)


def observation(plain: _Seen) -> Observation:
    skill, features, origin, embedding, prompt, whole = plain
    images, extras = (whole.images, whole.extras) if whole else (embedding and Images({}, embedding), {})
    return Observation(skill, floats(features), origin=floats(origin), images=images, prompt=prompt, extras=extras)


OnEvent: TypeAlias = Callable[[dict[str, Any]], object]


def reading(saw: object) -> bool | None:
    """What a sensor said. A score is refused, since its truth would not be what it means."""
    if saw not in (None, True, False):
        raise InputError(f"a sensor's reading is True or False, not {saw!r}")
    return None if saw is None else bool(saw)


def _told(given: object) -> tuple[str, list[str]]:
    if not isinstance(given, str | Cause):
        raise TypeError(f"a cause or a disturbance is a text or a Cause, not {type(given).__name__}")
    return (given, []) if isinstance(given, str) else (given.words, list(given.objects))


@dataclasses.dataclass
class WorldHooks:
    world: Any
    has_scene_graphs: bool
    on_event: OnEvent | None = None
    _last_seen: Observation | None = None
    is_cut_off: bool = False

    def __post_init__(self) -> None:
        self.events = None if self.on_event is None else Events()

    def pass_events_on(self) -> None:
        if self.events is not None and self.on_event is not None:
            for fields, text in self.events.take():
                self.on_event({**json.loads(fields), "text": text})

    def scene(self) -> Any:
        scene = self.world.scene()
        return Scene.of(scene)._native if self.has_scene_graphs else scene

    def _subgoal(self, plain: Any) -> Any:
        if not self.has_scene_graphs:
            return plain
        skill, arguments, add, remove, control, numbers = plain
        return Subgoal(skill, tuple(arguments), tuple(add), tuple(remove), tuple(control), numbers)

    def observe(self, plain: Any) -> _Seen:
        subgoal = self._subgoal(plain)
        now = self.world.observe(subgoal)
        if not isinstance(now, Observation):
            raise TypeError(f"`observe` must return an Observation, not {type(now).__name__}")
        self._last_seen = now
        prompt = now.prompt or (subgoal.words if self.has_scene_graphs else str(subgoal))
        return seen(dataclasses.replace(now, prompt=prompt))

    def act(self, action: list[float]) -> Any:
        self.pass_events_on()
        return self._status(self.world.act(floats(action)))

    def wait(self) -> Any:
        self.pass_events_on()
        return self._status(self.world.wait())

    def _status(self, given: Any) -> Any:
        self.is_cut_off = given == "cutoff"
        return "failed" if self.is_cut_off else given or "open"

    def expert(self, plain: Any) -> tuple[list[float], bool]:
        if self._last_seen is not None:
            warn_of_extras(self._last_seen)
        action, is_complete = self.world.expert(self._subgoal(plain))
        if not np.isfinite(floats(action)).all():
            raise InputError(f"the expert's action is not finite: {action}")
        return floats(action).ravel().tolist(), bool(is_complete)

    def sensed(self, plain: Any) -> bool | None:
        return reading(self.world.sensed(self._subgoal(plain))) if hasattr(self.world, "sensed") else None

    def cause(self) -> tuple[str, list[str]] | None:
        ask = getattr(self.world, "cause", None)
        given = ask() if callable(ask) else None
        return None if given is None else _told(given)

    def disturbances(self) -> list[tuple[str, list[str]]]:
        ask = getattr(self.world, "disturbances", None)
        given = (ask() if callable(ask) else None) or ()
        return [_told(it) for it in ([given] if isinstance(given, str | Cause) else given)]

    def succeeded(self) -> bool | None:
        verdict = getattr(self.world, "succeeded", None)
        return bool(verdict()) if callable(verdict) else None

    def shapes(self) -> list[_Shape]:
        shapes = []
        for solid in self.world.shapes() if hasattr(self.world, "shapes") else ():
            corners, pose = floats(solid.corners), floats(solid.pose)
            is_finite = np.isfinite(corners).all() and np.isfinite(pose).all()
            if corners.shape[1:] != (3,) or len(corners) == 0 or pose.shape != (7,) or not is_finite:
                raise InputError("a solid has finite corners of the shape [n, 3], and a pose of 7 finite numbers")
            shapes.append((solid.name, solid.kind, corners.tolist(), pose.tolist()))
        return shapes

    def fork(self) -> WorldHooks:
        return WorldHooks(self.world.fork(), self.has_scene_graphs)


@dataclasses.dataclass
class FlowHooks:
    flow: Flow

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.flow.shape)

    @property
    def steps(self) -> int:
        return self.flow.steps

    def velocities(self, now: _Seen, points: _Actions, time: float) -> _Actions:
        shaped = floats(points).reshape(-1, *self.shape)
        velocities = floats(self.flow.velocities(observation(now), shaped, time))
        if velocities.shape != shaped.shape:
            raise InputError(f"the flow's velocities have the shape {velocities.shape}, expected {shaped.shape}")
        rows: _Actions = velocities.reshape(len(points), -1).tolist()
        return rows

    def convert(self, method: str, now: _Seen, actions: _Actions) -> _Actions:
        if not hasattr(self.flow, method):
            return actions
        converted: _Actions = floats(getattr(self.flow, method)(observation(now), floats(actions))).tolist()
        return converted


@dataclasses.dataclass
class PolicyHooks:
    policy: Any

    @property
    def has_done(self) -> bool:
        return hasattr(self.policy, "done")

    @property
    def bridges(self) -> bool:
        return hasattr(self.policy, "draw_after")

    @property
    def flow(self) -> FlowHooks | None:
        flow: Any = getattr(self.policy, "flow", None)
        return FlowHooks(flow) if hasattr(flow, "velocities") else None

    def draw(self, now: _Seen, prefix: _Actions, count: int, seed: int) -> tuple[list[_Actions], float]:
        """The chunks, and their mean distance from their mean."""
        if prefix:
            chunks = floats(self.policy.draw_after(observation(now), floats(prefix), count, seed))
        else:
            chunks = floats(self.policy.draw(observation(now), count, seed))
        if chunks.ndim not in (2, 3) or chunks.size == 0 or not np.isfinite(chunks).all():
            raise InputError(f"a policy draws finite numbers as [chunks, steps, action]; got the shape {chunks.shape}")
        chunks = chunks.reshape(-1, *chunks.shape[-2:])
        return chunks.tolist(), float(np.abs(chunks - chunks.mean(axis=0)).mean())

    def done(self, now: _Seen) -> float:
        return _number("the policy's `done`", self.policy.done(observation(now)))


def monitor_hook(monitor: Callable[[Observation, Observation, Floats, int], float]) -> Callable[..., float]:
    def hook(now: _Seen, then: _Seen, chunk: _Actions, step: int) -> float:
        return _number("the `monitor`", monitor(observation(now), observation(then), floats(chunk), step))

    return hook


def corrector_hook(corrector: Corrector) -> Callable[..., list[float]]:
    def hook(now: _Seen, then: _Seen, chunk: _Actions, step: int) -> list[float]:
        action: list[float] = (
            floats(corrector(observation(now), observation(then), floats(chunk), step)).ravel().tolist()
        )
        return action

    return hook


def _number(source: str, given: float) -> float:
    """A NaN would be below every threshold, and so pass for an answer."""
    if math.isnan(given):
        raise InputError(f"{source} gave NaN")
    return float(given)
