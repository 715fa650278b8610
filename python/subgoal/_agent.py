"""The plan-act-replan loop."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

from . import _hooks, _native
from ._archive import Archive
from ._decision import known_fields
from ._geometry import Sampler, Simulator, native_skills
from ._networks import Contrastive, CorrectionHead, FlowPolicy, LearnedMonitor, Model, native_policy
from ._parameters import definition_digest
from ._parts import (
    Corrector,
    Domain,
    Evaluator,
    Floats,
    Observation,
    Policy,
    Proposer,
    RiskFunction,
    SampledDomain,
    World,
)
from ._planning import DEFAULTS, Strategy, Width, scene_search, settings
from ._results import Outcome, Results
from ._scenario import Purpose, Scenario, ScenarioHooks, Split, cases, own_parts
from ._tasks import FilePath, Skills, to_json
from ._training import read_episodes, write_episodes

if TYPE_CHECKING:
    from typing_extensions import Unpack

MOST_DRAWS = 1024


class Acting(TypedDict, total=False):
    """The options of the loop. docs/execution.md gives their meanings and defaults."""

    replan: bool
    replans: int | None  # None turns `replan` off.
    retries: int | None
    remember: int
    tolerance: float
    explore: float
    timeout: int
    interval: int
    done_by_scene: bool
    gate: bool
    alarms: int | None
    chunk: int | None
    follow_through: bool
    samples: int
    draws: int | None  # It is the default of `samples` too.
    variants: int
    delay: int
    switching: Literal["naive", "rtc", "paint", "a2c2"] | None
    control_rate: float | None
    search_rate: float | None
    plan_ahead: bool | None


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """The readings above which the gate and the triggers fire. One that is not given is off.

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
        predicted: The probability of the goal, from the first search, for the agent as it acts. It is NaN with a
            planner of your own.
        stop: `goal`, `failed`, `cutoff`, `no-plan`, `stuck`, `replan-limit`, `alarm-limit`, `plan-ended` or
            `presumed`.
        steps: The control steps taken.
        events: What happened, in order.
        warnings: What is odd about the skills and the scenes, and how it was read.
        stats: The remaining fields: the calls and seconds of each part.
    """

    success: bool
    predicted: float
    stop: str
    replans: int
    steps: int
    events: list[dict[str, Any]] = field(repr=False)
    stats: dict[str, Any] = field(repr=False)
    warnings: list[str] = field(default_factory=list)

    @property
    def cause(self) -> str:
        """Why it ended, in words. The last of `events` has the `subgoal` and the `objects` too."""
        return str(self.events[-1]["cause"])


class Agent:
    """Plans, has a policy carry each subgoal out, and plans again when something goes wrong.

    Callbacks run on the calling thread, and an exception in one arrives as itself.

    Args:
        task: Skills, for a world that reports scene graphs, or a domain of your own.
        policy: A `FlowPolicy`, or any `Policy`.
        model, evaluator, risk, proposer, width, strategy, batch: As for `Planner` or `Search`.
        experience: A file from `save_experience`, to go on from. On scene graphs, each `run` teaches the agent how far
            its skills' risks have drifted, and its next plans and predictions allow for that.
        frozen: Keeps it from learning so.
        sampler, simulator, noisy: As for `Planner`.
        budget, time, simulations, at_least: The limits of each search, as for `Planner.plan`.
        cut: As for `Planner`. The agent still learns from what it senses.
        planner: `planner(scene, seed)` gives a list of subgoals, or None, in place of the search. The plan is followed
            as far as the skills allow it, with the same checks, retries and replans.
        threads: The searches then run on so many threads of their own, with their callbacks. Default: every core helps
            the calling thread.
        monitor: A `LearnedMonitor`, or `monitor(now, then, chunk, step)`, which says how far `chunk[step]`, drawn for
            the observation `then`, is from what `now` calls for. Default: a flow policy's own.
        corrector: A `CorrectionHead`, or `corrector(now, then, chunk, step)`, which gives the action to take in place
            of `chunk[step]`. It makes `switching` `"a2c2"`.
        thresholds: Default: those stored with a flow policy or a monitor, or else all off. See `calibrate`.
        verifier: `"simulate"`, or a `Contrastive`. It chooses among `draws` chunks.
        rephrase: Gives other wordings of a prompt, which the verifier chooses among too.
        acting: The options of the loop, as `Acting` lists them.
    """

    def __init__(
        self,
        task: Skills | Domain[Any, Any] | SampledDomain[Any, Any],
        policy: Policy,
        *,
        model: Model | FilePath | None = None,
        evaluator: Evaluator | None = None,
        risk: RiskFunction | None = None,
        experience: FilePath | None = None,
        frozen: bool = False,
        proposer: Proposer | None = None,
        sampler: Sampler | None = None,
        simulator: Simulator | None = None,
        noisy: bool = True,
        width: Width = "auto",
        strategy: Strategy | None = None,
        batch: int | None = None,
        budget: int | None = None,
        time: float | None = None,
        simulations: int | None = None,
        at_least: float | None = None,
        cut: float | None = None,
        planner: _hooks.OwnPlanner | None = None,
        threads: int | None = None,
        monitor: LearnedMonitor | Callable[[Observation, Observation, Floats, int], float] | None = None,
        corrector: CorrectionHead | Corrector | None = None,
        thresholds: Thresholds | None = None,
        verifier: Contrastive | Literal["simulate"] | None = None,
        rephrase: Callable[[str], Iterable[str]] | None = None,
        **acting: Unpack[Acting],
    ) -> None:
        if not (verifier is None or verifier == "simulate" or isinstance(verifier, Contrastive)):
            raise _native.InputError(f"a verifier is 'simulate' or a Contrastive, not {verifier!r}")
        if verifier is None and (acting.get("variants", 1) != 1 or rephrase is not None):
            raise _native.InputError("`variants` and `rephrase` need a `verifier`")
        if model is not None and not isinstance(task, Skills):
            raise TypeError("a `model` reads scene graphs; give your own domain an `evaluator`")
        if (sampler or simulator) and not isinstance(task, Skills):
            raise TypeError("a `sampler` and a `simulator` go with skills; your own domain has `proposer` and `sample`")
        if risk is not None and not isinstance(task, Skills):
            raise TypeError("a `risk` reads scene graphs; your own domain's `evaluator` can give `risks`")
        if planner is not None and not isinstance(task, Skills):
            raise TypeError("a `planner` names subgoals of skills, and this agent has a domain of its own")
        self.task = task
        self._parts = [
            it
            for it in (policy, planner, evaluator, risk, proposer, sampler, simulator, monitor, corrector)
            if it is not None
        ]
        network, hook, options = scene_search(model, evaluator, risk, proposer, width, batch, 0)
        options |= {"strategy": strategy, "frozen": bool(frozen)}
        parts = {
            "policy": native_policy(policy),
            "monitor": _native_monitor(monitor),
            "corrector": _native_corrector(corrector),
            "verifier": verifier._native if isinstance(verifier, Contrastive) else None,
            "rephrase": rephrase and (lambda prompt: list(rephrase(prompt))),
        }
        rules = (
            native_skills(task, sampler, simulator, noisy)
            if isinstance(task, Skills)
            else _hooks.rules(task, evaluator, proposer)
        )
        given = settings(
            **options, budget=budget, time=time, simulations=simulations, at_least=at_least, cut=cut, threads=threads
        )
        own = None if planner is None else _hooks.planner_hook(planner)
        self._native = _native.Agent(rules, network, hook, own, given, parts, native_acting(acting, policy, verifier))
        if experience is not None:
            self._native = self._native.with_experience(experience)

        # Readings from a monitor or an evaluator of the user's are on scales of their own.
        foreign = {"gap": math.inf} if callable(monitor) else {}
        if evaluator or risk:
            foreign |= {"spread": math.inf, "drop": math.inf}
        self.thresholds = thresholds or replace(_thresholds(self._native.stored_thresholds()), **foreign)
        self._keeper = policy if isinstance(policy, FlowPolicy) and not (foreign or monitor) else None

    @property
    def mismatches(self) -> list[str]:
        """A sentence for each skill whose tries show that the world no longer matches the model."""
        return self._native.mismatches()

    def save_experience(self, file: FilePath) -> None:
        """Writes what its runs have taught it. That holds for this model alone."""
        self._native.save_experience(file)

    def _ready(self) -> _native.Agent:
        return self._native.with_thresholds(astuple(self.thresholds), False)

    def _log(
        self, scenarios: Sequence[Scenario], purpose: Purpose, seed: int, numbers: range, explore: float
    ) -> list[tuple[str, float]]:
        """Each episode's line of a log, and its prediction. The scenarios take turns."""
        trial = _native.Trial(self._ready(), [ScenarioHooks(it, self._parts) for it in scenarios], seed)
        return trial.play(purpose, numbers.start, numbers.stop, explore)

    def run(
        self,
        world: World,
        *,
        seed: int = 0,
        log: list[dict[str, Any]] | None = None,
        report: FilePath | None = None,
        on_event: _hooks.OnEvent | None = None,
    ) -> Run:
        """Runs one episode. The policy's draws follow from `seed`.

        Args:
            log: A list that the episode is added to, as `train_value` takes it.
            report: An HTML file to write, with a replay and the graph of each search.
            on_event: Gets each of `Run.events`, with its `text`, before the world's next step.
        """
        page = None if report is None else (report, getattr(world, "steps_per_second", DEFAULTS["steps_per_second"]))
        hooks = _hooks.WorldHooks(world, isinstance(self.task, Skills), on_event)
        played = self._ready().run(hooks, seed, log is not None, page, hooks.events)
        hooks.pass_events_on()
        if log is not None:
            version, episode = json.loads(played.episode())
            log.append({"version": version, **episode})
        data = json.loads(played.json())
        if data["predicted"] is None:
            data["predicted"] = math.nan
        own = known_fields(Run, data)
        return Run(**own, stats={name: value for name, value in data.items() if name not in own})

    def evaluate(
        self,
        scenario: Scenario,
        *,
        episodes: int,
        seed: int = 0,
        split: Split = "seen",
        disturb: bool = False,
        out: FilePath | None = None,
        progress: Callable[[Outcome], object] | None = None,
    ) -> Results:
        """Plays the first `episodes` of the scenario's test worlds, which are those that a study meets.

        Args:
            out: A folder in which each episode is stored at once. Those that it already has are not played again. One
                from other worlds, networks or settings is refused, and so is one from before a change to the source
                file or the parameters of the scenario or of a part of your own.
            progress: Gets each episode as it ends, or is read back.
        """
        settings(episodes=episodes, seed=seed)
        outcomes = []

        def report(number: int, text: str) -> None:
            outcomes.append(Outcome(episode=number, **known_fields(Outcome, json.loads(text))))
            if progress is not None:
                progress(outcomes[-1])

        trial = _native.Trial(self._ready(), [ScenarioHooks(scenario, self._parts)], seed)
        return Results._of(outcomes, **json.loads(trial.evaluate(episodes, split, disturb, out, report)))

    def record(
        self,
        scenario: Scenario,
        *,
        episodes: int,
        seed: int = 0,
        explore: float = DEFAULTS["explore"],
        out: FilePath | None = None,
    ) -> list[dict[str, Any]]:
        """Plays `episodes` of the scenario's training worlds, and returns their log for `train_value`.

        A share `explore` of the tries take a subgoal that the model is unsure of, or with no model a random one. With
        `out`, the episodes are stored in that folder as they come, and those that it already has are not played again.
        Those of the same seed from other worlds or another agent are refused.
        """
        settings(episodes=episodes, seed=seed)

        def play(numbers: range) -> list[dict[str, Any]]:
            return [json.loads(line) for line, _ in self._log([scenario], "log", seed, numbers, explore)]

        if out is None:
            return play(range(episodes))
        agent = _native.Trial(self._ready(), [ScenarioHooks(scenario)], seed).key()
        key = [agent, str(explore), *map(definition_digest, own_parts(self._parts))]
        return Archive(out, scenario, seed, ".jsonl", read_episodes, write_episodes, key).fill(episodes, play)

    def rollouts(self, scenario: Scenario, *, episodes: int, seed: int = 0) -> list[_native.Rollouts]:
        """Plays `episodes` of the scenario's training worlds, and returns the policy's draws for `train_verifier`.

        Each chunk of a draw is run to the end of its try in a `fork` of the world. The first one then runs for real.
        """
        settings(episodes=episodes, seed=seed)
        draws = []
        for case in cases("log", episodes, seed=seed):
            world = _hooks.WorldHooks(scenario.world(case), isinstance(self.task, Skills))
            draws += self._ready().rollouts(world, case.agent_seed)
        return draws

    def calibrate(
        self, worlds: Iterable[World] | Scenario, *, false_alarms: float = DEFAULTS["false_alarms"]
    ) -> Thresholds:
        """Plays an episode in each of some undisturbed worlds, and sets `thresholds` from those that succeed.

        A reading from another such episode then passes its threshold with a probability of `false_alarms` at most.
        Of a scenario, it plays 48 worlds. A flow policy keeps the thresholds too, and `save` stores them with it,
        unless the agent has a monitor or an evaluator of its own, or the gate got no threshold.
        """
        if hasattr(worlds, "world"):
            series = cases("calibration", DEFAULTS["calibration_episodes"])
            starts = ((cast(Scenario, worlds).world(case), case.agent_seed) for case in series)
        else:
            starts = ((world, seed) for seed, world in enumerate(worlds))
        quiet, has_graphs = self._native.with_thresholds(astuple(Thresholds()), True), isinstance(self.task, Skills)
        runs = [quiet.run(_hooks.WorldHooks(world, has_graphs), seed, False, None, None) for world, seed in starts]
        self.thresholds = _thresholds(_native.calibrate(runs, false_alarms))
        if math.isinf(self.thresholds.gap) and false_alarms > 0:
            self.thresholds = replace(self.thresholds, gap=self._native.first_threshold())
        if self._keeper and math.isfinite(self.thresholds.gap):
            calibrated = self._native.store_thresholds(self._keeper._native, astuple(self.thresholds), false_alarms)
            object.__setattr__(self._keeper, "_native", calibrated)
        return self.thresholds


def _native_monitor(
    monitor: LearnedMonitor | Callable[[Observation, Observation, Floats, int], float] | None,
) -> object:
    if isinstance(monitor, LearnedMonitor):
        return monitor._native
    return None if monitor is None else _hooks.monitor_hook(monitor)


def _native_corrector(corrector: CorrectionHead | Corrector | None) -> object:
    if isinstance(corrector, CorrectionHead):
        return corrector._native
    return None if corrector is None else _hooks.corrector_hook(corrector)


def _thresholds(numbers: list[float]) -> Thresholds:
    gap, disagreement, spread, drop = numbers
    return Thresholds(gap=gap, disagreement=disagreement, spread=spread, drop=drop)


def native_acting(acting: Acting, policy: Policy, verifier: object) -> str:
    """The options as the native module takes them. Only those that Python spells otherwise are named here."""
    if unknown := acting.keys() - Acting.__annotations__.keys():
        raise TypeError(f"Agent got an unexpected keyword argument {min(unknown)!r}")
    given = {name: value for name, value in acting.items() if value is not None}
    if acting.get("replans", 0) is None:
        given["replan"] = False
    if not given.get("delay"):
        given.pop("delay", None)
        if given.get("switching") != "a2c2":
            given.pop("switching", None)
    draws = acting.get("draws")
    if draws is not None and not 1 <= draws <= MOST_DRAWS:
        raise _native.InputError(f"`draws` is from 1 to {MOST_DRAWS}, not {draws}")
    if draws is not None:
        given.setdefault("samples", draws)
    elif not isinstance(policy, FlowPolicy):
        given.setdefault("samples", 1)
    if verifier is None:
        given.pop("draws", None)
        given.pop("variants", None)
    else:
        given["verify"] = "simulate" if verifier == "simulate" else "contrastive"
    return to_json(given)
