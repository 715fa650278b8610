"""A planner on a thread of its own, for callers that may never wait: a ROS node and a behaviour tree.

`Background` alone would not do. Making a planner grounds the skills, closing a search waits for its round, and a
stream of requests needs to know which of them an error is about.
"""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from ._background import Background, Latest
from ._decision import Call, Decision
from ._native import Error, InputError
from ._planning import Planner
from ._tasks import Scene

# What a scene takes over from the one before it, unless it has its own.
INHERITED = ("goal", "always", "metric")

# The least seconds between two looks at a search. Later looks are rarer, as its answers are.
FIRST_LOOK = 0.005

SKIPPED = "a later request took its place"


@dataclass(frozen=True, kw_only=True)
class Request:
    """A `scene` or `facts` to move to and search from. With neither, the search goes on where it is.

    Attributes:
        id: The caller's name for it.
        limits: Those of `Planner.start`.
        keeps_belief: Whether a scene with no `did` adds to the belief. Otherwise it brings its own.
        deadline: When the search ends at the latest, by `monotonic`. It takes the place of the default time.
        refusal: Why it could not be read. It still takes its turn, so that its error comes in order.
    """

    id: str | int | None = None
    scene: Scene | None = None
    facts: Sequence[str] | None = None
    numbers: Mapping[str, float] = field(default_factory=dict)
    did: str | None = None
    saw: bool | None = None
    limits: Mapping[str, Any] = field(default_factory=dict)
    keeps_belief: bool = False
    deadline: float | None = None
    refusal: str | None = None

    def covers(self, earlier: Request) -> bool:
        """Whether it leaves the planner in the same place with `earlier` before it as without."""
        if self.did is not None or earlier.did is not None:
            return False
        if self.scene is not None and earlier.scene is not None:
            return inherited(earlier.scene).keys() <= inherited(self.scene).keys()
        return self.facts is not None and earlier.facts is not None and earlier.numbers.keys() <= self.numbers.keys()


def inherited(scene: Scene) -> dict[str, str]:
    graph = scene.to_dict()["graph"]
    return {key: graph[key] for key in INHERITED if key in graph}


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A decision for a request, or an error.

    Attributes:
        is_current: Whether no later request has come.
        is_final: Whether it is the request's last answer. Each request has exactly one such.
        is_taken: Whether the planner has moved to the request's scene. Otherwise its belief is as it was.
    """

    id: str | int | None
    latest: Latest | None
    error: str | None
    is_current: bool
    is_final: bool
    is_taken: bool

    @property
    def is_skipped(self) -> bool:
        """Whether a later request made this one needless, so that its error is nobody's fault."""
        return self.error == SKIPPED


def why_no_plan(decision: Decision[Call]) -> str:
    """In words, why a decision has no plan that reaches the goal."""
    otherwise = f"the search found no way to the goal before it stopped ({decision.stop})"
    known = {"failed": "the scene is in the failure set", "dead-end": "the goal is out of reach"}
    return decision.cause or known.get(decision.status, otherwise)


@dataclass(eq=False)
class Job:
    """A request, with its first answer and its last."""

    request: Request
    first: Future[Answer] = field(default_factory=Future)
    last: Future[Answer] = field(default_factory=Future)
    is_cancelled: bool = False


class Worker:
    """Takes requests in order, and searches each until the next one comes. No method waits for the planner.

    It has a thread only while it has work. `listener` gets every answer, on that thread.
    """

    def __init__(self, make: Callable[[Scene], Planner], listener: Callable[[Answer], None] | None = None) -> None:
        self._make, self._listener = make, listener
        self._lock = threading.RLock()
        # The first is under way, and the others wait.
        self._jobs: deque[Job] = deque()
        self._search: Background | None = None
        # These two belong to the thread.
        self._planner: Planner | None = None
        self._refusal: str | None = None

    def submit(self, request: Request) -> Job:
        job = Job(request)
        with self._lock:
            self._jobs.append(job)
            if len(self._jobs) == 1:
                threading.Thread(target=self._work, name="subgoal", daemon=True).start()
            # A search is left to give its first answer, or a stream of scenes would never get one.
            elif self._search is not None and self._jobs[0].first.done():
                self._search.cancel()
        return job

    def cancel(self) -> bool:
        """Ends the search of each request so far with its best answer, and tells whether there was any.

        The planner still takes in their scenes. Grounding cannot be cut short, so an answer may come later.
        """
        with self._lock:
            for job in self._jobs:
                job.is_cancelled = True
            if self._search is not None:
                self._search.cancel()
            return any(not job.last.done() for job in self._jobs)

    def close(self) -> None:
        """Cancels, and tells the listener nothing more."""
        with self._lock:
            self._listener = None
            self.cancel()

    def _work(self) -> None:
        while True:
            self._serve(self._jobs[0])
            with self._lock:
                self._jobs.popleft()
                if not self._jobs:
                    return

    def _serve(self, job: Job) -> None:
        is_taken = False
        try:
            # Scenes may come faster than they are grounded, and the answers must not fall ever further behind.
            if len(self._jobs) > 1 and self._jobs[1].request.covers(job.request):
                self._tell(job, error=SKIPPED, is_taken=False)
                return
            planner = self._take(job.request)
            is_taken, self._refusal = True, None
            self._search_from(planner, job)
        except BaseException as error:  # A panic is no `Exception`, and nobody else would hear of it.
            cause = str(error) if isinstance(error, InputError | Error) else f"{type(error).__name__}: {error}"
            if not is_taken:
                self._refusal = cause
            self._tell(job, error=cause, is_taken=is_taken)

    def _take(self, request: Request) -> Planner:
        """Moves the planner to the request's scene. On bad input it stays where it was."""
        scene, planner = request.scene, self._planner
        if request.refusal is not None:
            raise InputError(request.refusal)
        if scene is None and request.facts is None and self._refusal is not None:
            raise InputError(self._refusal)
        if planner is None:
            if scene is None or request.did is not None:
                raise InputError("there is no scene yet: the first request must be a whole `scene`, with no `did`")
            planner = self._make(scene)
        elif scene is None:
            if request.facts is not None:
                planner.observe_facts(request.facts, request.numbers, did=request.did, saw=request.saw)
        elif request.did is not None or request.keeps_belief or (belief := planner.belief) is None:
            planner.observe(scene, did=request.did, saw=request.saw)
        else:
            # `observe` would keep what was sensed of the last scene.
            data = scene.to_dict()
            planner = self._make(Scene.of(data | {"graph": inherited(belief) | data["graph"]}))
        self._planner = planner
        return planner

    def _search_from(self, planner: Planner, job: Job) -> None:
        started, limits, told = monotonic(), dict(job.request.limits), None
        if (deadline := job.request.deadline) is not None:
            limits["time"] = max(0.0, min(limits.get("time", math.inf), deadline - started))
        with planner.start(**limits) as search:
            try:
                while True:
                    with self._lock:
                        self._search = search
                        if job.is_cancelled or (told is not None and len(self._jobs) > 1):
                            search.cancel()
                    latest = search.wait(max(FIRST_LOOK, (monotonic() - started) / 4))
                    if latest is None:
                        continue
                    if latest.is_final:
                        break
                    # Until it has begun a search has no subgoal, which would read as advice to stop.
                    if latest.json != told and (latest.decision.subgoal or latest.decision.expansions):
                        self._tell(job, latest=latest)
                        told = latest.json
            finally:
                with self._lock:
                    self._search = None
        self._tell(job, latest=latest)

    def _tell(self, job: Job, *, latest: Latest | None = None, error: str | None = None, is_taken: bool = True) -> None:
        # Under the lock, no request can come between the test for one and the listener.
        with self._lock:
            answer = Answer(
                id=job.request.id,
                latest=latest,
                error=error,
                is_current=self._jobs[-1] is job,
                is_final=latest is None or latest.is_final,
                is_taken=is_taken,
            )
            if self._listener is not None:
                self._listener(answer)
            if not job.first.done():
                job.first.set_result(answer)
            if answer.is_final:
                job.last.set_result(answer)
