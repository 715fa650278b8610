"""A behaviour that plans, and hands each subgoal to a behaviour of yours. It needs the extra `subgoal[py-trees]`."""

from __future__ import annotations

import inspect
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from py_trees.behaviour import Behaviour
from py_trees.common import Access, Status
from py_trees.composites import Composite

from ._decision import Call, Decision
from ._hooks import reading
from ._native import InputError
from ._planning import Planner, settings
from ._tasks import Scene, SceneLike, Skills
from ._worker import Job, Request, Worker, why_no_plan

__all__ = ["Achieve"]

LIMITS = inspect.signature(Planner.start).parameters.keys() - {"self"}


@dataclass
class _Try:
    """One run of a child."""

    subgoal: Call
    # Whether the next scene will show how it went.
    is_visible: bool
    saw: Any = None
    has_failed: bool = False
    message: str = ""

    @property
    def is_evidence(self) -> bool:
        """To hear of a failed try that shows nothing, the planner would believe in its hidden effects."""
        return not self.has_failed or self.is_visible or self.saw is not None


class _Patience:
    """Counts each subgoal's tries that left the plan no shorter. A plan that is the shortest yet forgives them all."""

    def __init__(self) -> None:
        self._fruitless: Counter[Hashable] = Counter()
        self._steps = self._fewest_steps = math.inf

    def note(self, tried: _Try | None, scene: Scene, decision: Decision[Call]) -> int:
        """Takes the scene and the decision after a try. Returns that subgoal's fruitless tries, if this was one."""
        before, self._steps = self._steps, len(decision.plan) if decision.plan_complete else math.inf
        if self._steps < self._fewest_steps:
            self._fewest_steps = self._steps
            self._fruitless.clear()
        if tried is None or self._steps < before:
            return 0
        # With no whole plan to measure by, a success is fruitless only as often as it leads to the same facts.
        place = None if decision.plan_complete or tried.has_failed else scene.facts
        key = tried.subgoal.skill, tried.subgoal.arguments, place
        self._fruitless[key] += 1
        return self._fruitless[key]


class Achieve(Composite):
    """Plans, runs the child for the subgoal's skill, and plans again, until the scene's goal holds.

    It plans on another thread, so no tick waits for it. A child reads the blackboard's `subgoal`, which is a `Call`.
    If its skill observes, it writes True or False to `saw`. A halt is a pause, which keeps what has been learned of
    hidden facts. After SUCCESS or FAILURE, the next tick starts anew.

    Args:
        scene: Gives the scene now, or None to be asked again at the next tick. It is called in the first tick and
            after each try, and must not block.
        behaviours: The child for each skill, by the skill's name. One child may serve several.
        retries: How often one subgoal may be tried again, with no progress to show for it.
        presume: Where it is best to stop unsure of the goal, the probability from which that is a SUCCESS.
        namespace: Where `subgoal` and `saw` are on the blackboard.
        options: Those of `Planner`, and the limits of `Planner.plan` for each search. A `horizon` counts down.

    Attributes:
        decision: The last answer of the planner.
    """

    def __init__(
        self,
        name: str,
        skills: Skills,
        scene: Callable[[], SceneLike | None],
        behaviours: Mapping[str, Behaviour],
        *,
        retries: int = 20,
        presume: float = 0.95,
        namespace: str | None = None,
        **options: Any,
    ) -> None:
        self._behaviours = {skill.lower(): child for skill, child in behaviours.items()}
        names = {skill for skill, _ in skills._native.controls()}
        if unknown := sorted(self._behaviours.keys() - names):
            raise InputError(f"there is no skill `{unknown[0]}`; the skills are {', '.join(sorted(names))}")
        if missing := sorted(names - self._behaviours.keys()):
            raise InputError(f"the skill `{missing[0]}` has no behaviour")
        if not isinstance(retries, int) or retries < 0:
            raise InputError(f"`retries` is {retries!r}, expected a whole number, 0 or more")
        if not 0 <= presume <= 1:
            raise InputError(f"`presume` is {presume}, expected a probability")
        self._limits = {key: options.pop(key) for key in LIMITS & options.keys()}
        settings(**self._limits)
        inspect.signature(Planner).bind(skills, None, **options)

        super().__init__(name, list(dict.fromkeys(self._behaviours.values())))
        self._make = partial(Planner, skills, **options)
        self._scene, self._retries, self._presume = scene, retries, presume
        self._board = self.attach_blackboard_client(namespace=namespace)
        for key in ("subgoal", "saw"):
            self._board.register_key(key, Access.WRITE)
        self.decision: Decision[Call] | None = None
        self._start_anew()

    def forget(self) -> None:
        """Halts, and drops what has been learned of hidden facts, as is needed before another task."""
        self.stop(Status.INVALID)
        self._start_anew()

    def _start_anew(self) -> None:
        self._worker = Worker(self._make)
        self._steps = 0
        self._job: Job | None = None
        self._running: _Try | None = None
        # The try that has ended: before the planner is told of it, and while it plans after it.
        self._untold: _Try | None = None
        self._told: _Try | None = None

    def initialise(self) -> None:
        self._patience = _Patience()
        for child in self.children:
            if child.status != Status.INVALID:
                child.stop(Status.INVALID)

    def tick(self) -> Iterator[Behaviour]:
        if self.status != Status.RUNNING:
            self.initialise()
        status = Status.RUNNING
        if self._job is not None and self._job.last.done():
            status = self._decide(self._job)
        if self._running is not None:
            yield from self._tick_child(self._running)
        if status == Status.RUNNING and self._running is None and self._job is None:
            status = self._ask()
        if status == Status.RUNNING:
            self.status = status
        else:
            self.stop(status)
        yield self

    def terminate(self, new_status: Status) -> None:
        self._worker.cancel()
        self._job = self._running = None
        if new_status != Status.INVALID:
            self._start_anew()
        elif self.status == Status.RUNNING:
            self.feedback_message = "halted"

    def shutdown(self) -> None:
        self._worker.cancel()

    def _say(self, status: Status, message: str) -> Status:
        self.feedback_message = message
        return status

    def _ask(self) -> Status:
        """Hands the scene to the planner, with the try that led to it."""
        if (seen := self._scene()) is None:
            return self._say(Status.RUNNING, "waiting for a scene")
        self._told, self._untold = self._untold, None
        limits = dict(self._limits)
        if limits.get("horizon") is not None:
            limits["horizon"] = max(0, limits["horizon"] - self._steps)
        try:
            scene, did, saw = Scene.of(seen), None, None
            if self._told is not None and self._told.is_evidence:
                did, saw = self._told.subgoal, reading(self._told.saw)
        except InputError as error:
            return self._say(Status.FAILURE, str(error))
        self._job = self._worker.submit(Request(scene=scene, did=did, saw=saw, limits=limits, keeps_belief=True))
        return self._say(Status.RUNNING, "planning")

    def _decide(self, job: Job) -> Status:
        """Ends by the planner's answer, or starts the child for its subgoal."""
        answer, tried, self._job = job.last.result(), self._told, None
        if answer.latest is None:
            return self._say(Status.FAILURE, str(answer.error))
        self.decision = decision = answer.latest.decision
        if decision.subgoal is None:
            return self._end(decision)
        assert job.request.scene is not None
        fruitless = self._patience.note(tried, job.request.scene, decision)
        if tried is not None and fruitless > self._retries:
            cause = f"gave up on {tried.subgoal}: {fruitless} of its tries brought the goal no nearer"
            return self._say(Status.FAILURE, f"{cause}: {tried.message}" if tried.message else cause)
        outcomes = decision.tree[0]["outcomes"] if decision.tree else []
        is_visible = any(outcome.get(key) for outcome in outcomes for key in ("add", "remove", "numbers"))
        self._running, self._steps = _Try(decision.subgoal, is_visible), self._steps + 1
        self.current_child = self._behaviours[decision.subgoal.skill.lower()]
        kind = "P(goal)" if decision.calibrated else "score"
        return self._say(Status.RUNNING, f"{decision.subgoal}, {kind} = {decision.value:.3f}")

    def _end(self, decision: Decision[Call]) -> Status:
        if decision.status == "goal":
            return self._say(Status.SUCCESS, "the goal holds")
        if not decision.plan_complete:
            return self._say(Status.FAILURE, why_no_plan(decision))
        message = f"it is best to stop, and the goal holds with probability {decision.value:.3f}"
        return self._say(Status.SUCCESS if decision.value >= self._presume else Status.FAILURE, message)

    def _tick_child(self, running: _Try) -> Iterator[Behaviour]:
        child = self._behaviours[running.subgoal.skill.lower()]
        # These are set for each tick, since another `Achieve` may be running beside this one.
        self._board.subgoal, self._board.saw = running.subgoal, running.saw
        yield from child.tick()
        running.saw = self._board.saw
        if child.status != Status.RUNNING:
            running.has_failed = child.status != Status.SUCCESS
            running.message = (child.tip() or child).feedback_message if running.has_failed else ""
            self._untold, self._running, self.current_child = running, None, None
