"""Searches: on a scene graph, and on a domain of your own."""

from __future__ import annotations

import dataclasses
import inspect
import json
import math
import sys
import threading
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from numbers import Integral, Real
from time import perf_counter
from typing import Any, Generic, Literal, TypeAlias

from . import _hooks, _native
from ._background import Background
from ._decision import Call, Decision, decode, read_call
from ._geometry import Sampler, Simulator, native_skills
from ._networks import Model
from ._parts import Domain, Evaluator, G, Proposer, RiskFunction, S, SampledDomain
from ._tasks import FilePath, Scene, SceneLike, Skills, read_task, to_json

Width: TypeAlias = int | Literal["auto"]
Strategy: TypeAlias = Literal["puct", "layers", "greedy"]

# The library's own, where Python needs them.
DEFAULTS: dict[str, Any] = json.loads(_native.defaults())

# The subgoals that a proposer is asked for on a scene graph where the width is `auto`.
AUTO_PROPOSALS = 4

# The settings that are whole numbers, each with its least value.
COUNTS = {
    **dict.fromkeys(("budget", "simulations", "memory", "horizon", "seed", "threads", "batch", "episodes", "delay"), 0),
    **dict.fromkeys(("steps", "chunk", "chunks", "processes"), 1),
}

# Those that are any number from 0 on, each with its greatest value.
AMOUNTS = {"time": math.inf, "temperature": sys.float_info.max, "at_least": 1.0, "cut": 1.0}


def settings(**given: Any) -> str:
    """The settings that are given, as the native module takes them. An error names the argument."""
    for name, value in given.items():
        if value is None or not (name in COUNTS or name in AMOUNTS):
            continue
        if not isinstance(value, Real) or math.isnan(value):
            raise _native.InputError(f"`{name}` is {value!r}, expected a number")
        if name in COUNTS and not (isinstance(value, Integral) and int(value) < 2**64):
            raise _native.InputError(f"`{name}` is {value!r}, expected a whole number, as an int")
        if value < COUNTS.get(name, 0):
            raise _native.InputError(f"`{name}` is {value}, expected {COUNTS.get(name, 0)} or more")
        if float(value) > AMOUNTS.get(name, math.inf):
            raise _native.InputError(f"`{name}` is {value}, expected at most {AMOUNTS[name]:g}")
    if given.get("time") == math.inf:
        given["time"] = sys.float_info.max
    return to_json({name: value for name, value in given.items() if value is not None})


def scene_search(
    model: Model | FilePath | None,
    evaluator: Evaluator | None,
    risk: RiskFunction | None,
    proposer: Proposer | None,
    width: Width,
    batch: int | None,
    seed: int,
) -> tuple[_native.Model | None, Any, dict[str, Any]]:
    """The network, the hook and the settings of a search on scene graphs."""
    if model is not None and evaluator is not None:
        raise TypeError("give a `model` or an `evaluator`, not both")
    if model is not None and not isinstance(model, Model):
        model = Model.load(model)
    hook = _hooks.scene_hook(evaluator, risk, proposer, AUTO_PROPOSALS if width == "auto" else width, seed)
    if batch is None and (evaluator is not None or risk is not None):
        batch = DEFAULTS["network_batch"]
    options = {"width": width, "batch": batch, "seed": seed, "propose": "value" if proposer is None else "prior"}
    return model._native if model else None, hook, options


class Planner:
    """Plans in a scene, is told what happened, and plans again.

    It grounds the skills anew only when the objects, the fixed facts or the goal change. It keeps its search unless the
    evaluator reads something that changed, and carries the rest of its last plan into the next search either way.

    A search releases the GIL, and Ctrl-C stops it. A call from a second thread waits its turn, but for `cancel`. To
    plan beside a control loop, use `start`.

    Args:
        model: A value network or its folder. With neither it nor an evaluator, a heuristic guides the search.
        evaluator: Called once a batch as `evaluator(states, subgoals)`, with `States` and `Subgoals`. It returns an
            array of values, or an `Evaluation`.
        risk: Called in the same way, for the probability that each subgoal fails, as in `Evaluation.risks`. That
            applies on top of what the skills state and a model has learned.
        proposer: Called as `proposer(state, k, known, seed)`. The subgoals that it names rank first, in its order.
            Any that is not applicable is passed over.
        sampler: Called as `sampler(scene, subgoal, k, seed)` for an array of `k` rows of control values. Those that
            fail the precondition are dropped. It may return None, to leave that subgoal to the built-in sampler.
        simulator: Called as `simulator(scene, subgoal, seed)` in place of the skills' effects, for the next scene, or
            None for a failure. If it has a method `batch(scenes, subgoals, seeds)`, that gets many at a time.
        noisy: False promises that the simulator ignores its seed, so each subgoal is simulated once.
        width: The subgoals that one expansion keeps; `auto` widens a node as its visits grow.
        strategy: How a round picks its leaves. Default: `layers` for controls with learned risk that no skill undoes,
            or else `puct`.
        batch: The leaves that one round selects. Default: 32, or 4 with the heuristic.
        temperature: Above 0, the kept subgoals are drawn, and are not the top ones.
        cut: Takes a fact with a confidence for true from this on, and else for false. The answer is then not certified.
        threads: Default: one for each core.
    """

    def __init__(
        self,
        skills: Skills,
        scene: SceneLike,
        *,
        model: Model | FilePath | None = None,
        evaluator: Evaluator | None = None,
        risk: RiskFunction | None = None,
        proposer: Proposer | None = None,
        sampler: Sampler | None = None,
        simulator: Simulator | None = None,
        noisy: bool = True,
        width: Width = "auto",
        strategy: Strategy | None = None,
        batch: int | None = None,
        temperature: float = 0.0,
        cut: float | None = None,
        seed: int = 0,
        threads: int | None = None,
        _loading_time: float | None = None,
    ) -> None:
        network, hook, options = scene_search(model, evaluator, risk, proposer, width, batch, seed)
        given = settings(
            **options, strategy=strategy, temperature=temperature, cut=cut, threads=threads, time=_loading_time
        )
        is_timed = _loading_time is not None
        native = native_skills(skills, sampler, simulator, noisy)
        self._native = _native.Planner(native, Scene.of(scene)._native, network, hook, given, is_timed)
        self._call = partial(read_call, native.controls())
        self._turn = threading.RLock()
        self._switch = _native.Switch()
        self._warnings: list[str] = []
        self._warn()

    def _warn(self, only_new: bool = False) -> None:
        known, self._warnings = self._warnings, self._native.warnings()
        for warning in self._warnings:
            if not (only_new and warning in known):
                warnings.warn(warning, stacklevel=3)

    def observe(self, scene: SceneLike, *, did: str | None = None, saw: bool | None = None) -> None:
        """Moves to `scene`, which keeps the goal and the failure set that it lacks. Bad input changes nothing.

        Where facts are hidden, give the subgoal that it `did` since the last scene, and what that `saw` if it observes.
        A confidence that is as it was in the last scene is no new evidence.
        """
        with self._turn:
            self._native.observe_scene(Scene.of(scene)._native, did, _hooks.reading(saw))
            self._warn()

    def observe_facts(
        self,
        facts: Iterable[str],
        numbers: Mapping[str, float] | None = None,
        *,
        did: str | None = None,
        saw: bool | None = None,
    ) -> None:
        """Moves to the state in which `facts` are all that hold in sight, of the predicates that some skill changes.

        `numbers` must have each number that a skill changes and something reads. With no `did`, the hidden facts are as
        the last whole scene had them.
        """
        with self._turn:
            self._native.observe_facts(list(facts), dict(numbers or {}), did, _hooks.reading(saw))
            self._warn(only_new=True)

    @property
    def belief(self) -> Scene | None:
        """The last scene, with all that has been learned of its hidden facts. It is None where there are none."""
        with self._turn:
            native = self._native.belief()
        return None if native is None else Scene(native)

    def plan(
        self,
        *,
        time: float | None = None,
        budget: int | None = None,
        memory: int | None = None,
        horizon: int | None = None,
        simulations: int | None = None,
        at_least: float | None = None,
        first_proof: bool = False,
    ) -> Decision[Call]:
        """Searches from where the planner is, until a proof or a limit.

        Args:
            time: The most seconds. Default: 10, or no limit with a budget.
            budget: The most expansions. Default: 1,000,000, or no limit with a time.
            memory: The most MiB for the search graph. Default: 2,048.
            horizon: The most steps to the goal; running out of them is a failure.
            simulations: The most calls of the simulator.
            at_least: Asks for the cheapest policy with this probability of the goal, and not for the safest.
            first_proof: Stops at the proof of the value, and spends nothing more on a cheaper policy.
        """
        limits = {"time": time, "budget": budget, "memory": memory, "horizon": horizon, "simulations": simulations}
        given = settings(**limits, at_least=at_least, first_proof=bool(first_proof))
        with self._turn:
            self._switch = _native.Switch()
            return decode(self._native.plan(given, self._switch), self._call)

    def cancel(self) -> None:
        """Has a `plan` that is under way on another thread return its best answer so far."""
        self._switch.cancel()

    def start(
        self,
        *,
        time: float | None = None,
        budget: int | None = None,
        memory: int | None = None,
        horizon: int | None = None,
        simulations: int | None = None,
        at_least: float | None = None,
        first_proof: bool = False,
    ) -> Background:
        """Searches in the background, and returns at once. The limits are those of `plan`, and hold for each scene.

        Until the result is closed, the planner itself cannot be used.
        """
        limits = {"time": time, "budget": budget, "memory": memory, "horizon": horizon, "simulations": simulations}
        given = settings(**limits, at_least=at_least, first_proof=bool(first_proof))
        with self._turn:
            native = self._native.start(given)

        def give_back() -> None:
            # A callback, or the garbage collector in one, cannot wait for the search that it is part of.
            if _native.is_on_search_thread():
                threading.Thread(target=give_back).start()
                return
            with self._turn:
                self._native.resume(native)

        return Background(native, give_back, self._call)

    def forget(self) -> None:
        """Drops the search graph and the last plan, as is needed after the evaluator has changed."""
        with self._turn:
            self._native.forget()


def plan(
    *files: FilePath,
    problem: str | None = None,
    time: float | None = None,
    budget: int | None = None,
    memory: int | None = None,
    horizon: int | None = None,
    simulations: int | None = None,
    at_least: float | None = None,
    first_proof: bool = False,
    **options: Any,
) -> Decision[Call]:
    """What `subgoal plan` does: reads a task as `read_task` would, and searches once.

    The limits are those of `Planner.plan`, but the time includes loading. `options` are those of `Planner`.
    """
    settings(time=time)
    started = perf_counter()

    def left() -> float | None:
        return None if time is None else max(0.0, time - (perf_counter() - started))

    task = read_task(*files, problem=problem)
    try:
        planner = Planner(*task, _loading_time=left(), **options)
    except TimeoutError:
        return dataclasses.replace(decode(_native.unknown_decision(), Call), seconds=perf_counter() - started)
    return planner.plan(
        time=left(),
        budget=budget,
        memory=memory,
        horizon=horizon,
        simulations=simulations,
        at_least=at_least,
        first_proof=first_proof,
    )


def plan_many(
    skills: Skills,
    scenes: Iterable[SceneLike],
    *,
    model: Model | FilePath | None = None,
    evaluator: Evaluator | None = None,
    risk: RiskFunction | None = None,
    proposer: Proposer | None = None,
    sampler: Sampler | None = None,
    simulator: Simulator | None = None,
    noisy: bool = True,
    width: Width = "auto",
    batch: int | None = None,
    seed: int = 0,
    **others: Any,
) -> list[Decision[Call]]:
    """What `subgoal plan-many` does: gives each scene what a `Planner` of its own would, several at a time.

    It takes the options of `Planner` and the limits of `Planner.plan`, which hold for each scene. A callback gets one
    scene's states at a time, on any thread. The first scene that fails raises its exception.
    """
    known = {"strategy", "temperature", "cut", "threads", *inspect.signature(Planner.plan).parameters} - {"self"}
    if unknown := sorted(others.keys() - known):
        raise TypeError(f"plan_many() got an unexpected keyword argument {unknown[0]!r}")
    network, hook, options = scene_search(model, evaluator, risk, proposer, width, batch, seed)
    native, decisions = native_skills(skills, sampler, simulator, noisy), []
    given = settings(**options, **others)
    for result, slips in _native.plan_many(native, [Scene.of(it)._native for it in scenes], network, hook, given):
        if isinstance(result, BaseException):
            raise result
        for slip in slips:
            warnings.warn(slip, stacklevel=2)
        decisions.append(decode(result, partial(read_call, native.controls())))
    return decisions


class Search(Generic[S, G]):
    """A search over a domain of your own, which keeps its graph from one state to the next.

    All callbacks run on the calling thread, and an exception in one arrives as itself.

    Args:
        evaluator: Called once a batch as `evaluator(states, subgoals)`, with a list of subgoals for each state. It
            returns an array of values, or an `Evaluation`. With none, every open state scores 1 until shown worse.
        proposer: Called as `proposer(state, k, known, seed)` for up to `k` subgoals besides the `known` ones, in place
            of the domain's `subgoals`. The unproposed rest keeps `upper` at 1.

    The other arguments are those of `Planner`, but that the batch is the engine's own by default.
    """

    def __init__(
        self,
        domain: Domain[S, G] | SampledDomain[S, G],
        *,
        evaluator: Evaluator | None = None,
        proposer: Proposer | None = None,
        width: Width = "auto",
        strategy: Strategy | None = None,
        batch: int | None = None,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> None:
        given = settings(width=width, strategy=strategy, batch=batch, temperature=temperature, seed=seed)
        self._native = _native.Search(_hooks.rules(domain, evaluator, proposer), given)

    def plan(
        self,
        state: S,
        *,
        time: float | None = None,
        budget: int | None = None,
        memory: int | None = None,
        horizon: int | None = None,
        at_least: float | None = None,
        first_proof: bool = False,
    ) -> Decision[G]:
        """Searches from `state`, with the limits of `Planner.plan`. A state counts as 256 bytes of the memory."""
        limits = {"time": time, "budget": budget, "memory": memory, "horizon": horizon}
        text, subgoals = self._native.plan(state, settings(**limits, at_least=at_least, first_proof=bool(first_proof)))
        return decode(text, subgoals.__getitem__)

    def plan_many(self, states: Iterable[S], *, together: int = 256, **limits: Any) -> list[Decision[G]]:
        """Searches from each of `states` in a new graph, with the limits of `plan` for each.

        The searches share each call of the evaluator, which gets up to `together` states, or one search's batch.
        """
        inspect.signature(self.plan).bind(None, **limits)
        answers = self._native.plan_many(list(states), max(together, 1), settings(**limits))
        return [decode(text, subgoals.__getitem__) for text, subgoals in answers]

    def forget(self) -> None:
        """Drops the search graph, as is needed after the evaluator has changed."""
        self._native.forget()
