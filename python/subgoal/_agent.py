"""The plan-act-replan loop."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass, field
from typing import Any, Literal

from . import _hooks, _native
from ._decision import known_fields
from ._networks import Contrastive, FlowPolicy, Model
from ._parts import Domain, Evaluator, Floats, Observation, Policy, Proposer, SampledDomain, World
from ._planning import Width, scene_search, settings
from ._tasks import FilePath, Skills, to_json

MOST_DRAWS = 1024


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """The readings above which the gate and the triggers fire. Each is off until it is given or calibrated.

    Attributes:
        gap: For the monitor's gap; the chunk is drawn again.
        disagreement: For the difference among drawn chunks; the agent replans, as for the next two.
        spread: For the evaluator's spread after a subgoal.
        drop: For a fall in the value after a subgoal.
    """

    gap: float = math.inf
    disagreement: float = math.inf
    spread: float = math.inf
    drop: float = math.inf


@dataclass(frozen=True, kw_only=True)
class Run:
    """A finished episode, with the fields of one of the `runs` of `subgoal run --json`.

    Attributes:
        predicted: The probability that the first search gave the goal.
        stop: `goal`, `failed`, `no-plan`, `stuck`, `replan-limit` or `plan-ended`.
        steps: The control steps taken.
        events: What happened, in order.
        stats: The remaining fields: the calls and seconds of each part.
    """

    success: bool
    predicted: float
    stop: str
    replans: int
    steps: int
    events: list[dict[str, Any]] = field(repr=False)
    stats: dict[str, Any] = field(repr=False)


class Agent:
    """Plans, has a policy carry each subgoal out, and plans again when something goes wrong.

    All callbacks run on the calling thread, and an exception in one arrives as itself.

    Args:
        task: Skills, for a world that reports scene graphs, or a domain of your own.
        policy: A `FlowPolicy`, or any `Policy`.
        model, evaluator, proposer, width, batch: As for `Planner` or `Search`.
        budget, time: The limits of each search.
        replans: The most searches after the first. With None, the first plan runs to its end.
        retries: The further tries at a subgoal that changed nothing, before it is given up.
        chunk: The most actions to run from one chunk. Default: all.
        interval: The control steps between looks at the monitor and the done signal.
        timeout: The control steps for one try.
        done_by_scene: A try ends once the scene is the predicted one, even if the policy has a done signal.
        monitor: `monitor(now, then, chunk, step)` says how far `chunk[step]`, drawn for the observation `then`, is
            from what `now` calls for. Default: a flow policy's own.
        thresholds: See `calibrate`.
        verifier: `"simulate"`, or a `Contrastive`. It chooses among `draws` chunks.
        draws: The chunks drawn at a time. Default: 8 with a verifier, else 4 from a flow policy and 1 from another.
        variants: The most equally good subgoals that the verifier chooses among.
        rephrase: Gives other wordings of a prompt, which the verifier chooses among too.
        delay: The control steps for which the world moves on while a chunk is computed.
        switching: How a late chunk takes over. Default: `rtc` if the policy can bridge the delay, else `naive`.
    """

    def __init__(
        self,
        task: Skills | Domain[Any, Any] | SampledDomain[Any, Any],
        policy: Policy,
        *,
        model: Model | FilePath | None = None,
        evaluator: Evaluator | None = None,
        proposer: Proposer | None = None,
        width: Width = "auto",
        batch: int | None = None,
        budget: int | None = None,
        time: float | None = None,
        replans: int | None = 20,
        retries: int = 2,
        chunk: int | None = None,
        interval: int = 4,
        timeout: int = 240,
        done_by_scene: bool = False,
        monitor: Callable[[Observation, Observation, Floats, int], float] | None = None,
        thresholds: Thresholds | None = None,
        verifier: Contrastive | Literal["simulate"] | None = None,
        draws: int | None = None,
        variants: int = 1,
        rephrase: Callable[[str], Iterable[str]] | None = None,
        delay: int = 0,
        switching: Literal["rtc", "naive"] | None = None,
    ) -> None:
        if not (verifier is None or verifier == "simulate" or isinstance(verifier, Contrastive)):
            raise _native.InputError(f"a verifier is 'simulate' or a Contrastive, not {verifier!r}")
        if verifier is None and (variants != 1 or rephrase is not None):
            raise _native.InputError("`variants` and `rephrase` need a `verifier`")
        if model is not None and not isinstance(task, Skills):
            raise TypeError("a `model` reads scene graphs; give your own domain an `evaluator`")
        self.thresholds = thresholds or Thresholds()
        self._has_scene_graphs = isinstance(task, Skills)
        network, hook, options = scene_search(model, evaluator, proposer, width, batch, 0)
        flow = policy._native if isinstance(policy, FlowPolicy) else None
        if draws is None:
            draws = 8 if verifier else 4 if flow else 1
        if not 1 <= draws <= MOST_DRAWS:
            raise _native.InputError(f"`draws` is from 1 to {MOST_DRAWS}, not {draws}")
        can_bridge = flow.delay() >= delay if flow else hasattr(policy, "draw_after") or delay == 0
        if switching == "rtc" and not can_bridge:
            raise _native.InputError(f"the policy cannot go on from a prefix of {delay} actions; switch naively")
        parts = {
            "policy": flow or _hooks.PolicyHooks(policy),
            "monitor": flow if monitor is None else _hooks.monitor_hook(monitor),
            "verifier": verifier._native if isinstance(verifier, Contrastive) else None,
            "rephrase": rephrase and (lambda prompt: list(rephrase(prompt))),
        }
        acting = {
            "replans": replans,
            "retries": retries,
            "variants": variants,
            "chunk": chunk,
            "interval": interval,
            "timeout": timeout,
            "draws": draws,
            "done_by_scene": done_by_scene or not hasattr(policy, "done"),
            "simulates": verifier == "simulate",
            "delay": delay,
            "switching": switching or ("rtc" if can_bridge else "naive"),
        }
        rules = task._native if isinstance(task, Skills) else _hooks.rules(task, evaluator, proposer)
        given = settings(**options, budget=budget, time=time)
        self._native = _native.Agent(rules, network, hook, given, parts, to_json(acting))

    def _play(self, world: World, seed: int, thresholds: Thresholds) -> _native.Run:
        return self._native.run(_hooks.WorldHooks(world, self._has_scene_graphs), seed, astuple(thresholds))

    def run(self, world: World, *, seed: int = 0) -> Run:
        """Runs one episode. The policy's draws follow from `seed`."""
        data = json.loads(self._play(world, seed, self.thresholds).json())
        own = known_fields(Run, data)
        return Run(**own, stats={name: value for name, value in data.items() if name not in own})

    def calibrate(self, worlds: Iterable[World], *, false_alarms: float = 0.05) -> Thresholds:
        """Plays an episode in each of some undisturbed worlds, and sets `thresholds` from those that succeed.

        A reading from another such episode then passes its threshold with a probability of `false_alarms` at most.
        """
        runs = [self._play(world, seed, Thresholds()) for seed, world in enumerate(worlds)]
        gap, disagreement, spread, drop = _native.calibrate(runs, false_alarms)
        self.thresholds = Thresholds(gap=gap, disagreement=disagreement, spread=spread, drop=drop)
        return self.thresholds
