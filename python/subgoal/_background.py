"""A search beside a control loop."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

from . import _native
from ._decision import Call, Decision, decode
from ._hooks import reading
from ._tasks import Scene, SceneLike

# The seconds between two looks at Ctrl-C.
SIGNAL_INTERVAL = 0.05


@dataclass(frozen=True, kw_only=True)
class Latest:
    """The best answer that a search in the background has so far.

    Attributes:
        decision: Its expansions and seconds are those of all the search of its scene.
        is_current: Whether it is for the scene handed over last, and not for an earlier one.
        is_final: Whether the search of its scene has ended, by a proof, a limit or a cancel.
        json: The decision as `subgoal plan --json` prints it.
    """

    decision: Decision[Call]
    is_current: bool
    is_final: bool
    json: str = field(repr=False)


class Background:
    """A planner's search on threads of its own, from `Planner.start`. Any thread may use it.

    `close`, or the end of a `with` block, gives the planner back all that it has found. An evaluator or a proposer is
    called on the search's own thread. An exception in one, or a bad scene, is raised by the next `latest` or `wait`.
    """

    def __init__(self, native: _native.Background, give_back: Callable[[], None], call: Callable[[str], Call]) -> None:
        self._native, self._call = native, call
        # This also runs at exit, before the interpreter goes away under a callback.
        self._give_back = weakref.finalize(self, give_back)

    def observe(self, scene: SceneLike, *, did: str | None = None, saw: bool | None = None) -> None:
        """Has the search move to `scene` as `Planner.observe` does, with its limits anew. It returns at once."""
        self._native.observe(Scene.of(scene)._native, did, reading(saw))

    def latest(self) -> Latest | None:
        """The best answer so far, or None before the first. It returns at once."""
        return self.wait(0)

    def wait(self, timeout: float | None = None) -> Latest | None:
        """The same, once the search of the last scene has ended or `timeout` seconds have passed."""
        deadline = monotonic() + (math.inf if timeout is None else timeout)
        while True:
            is_last = not self._native.is_searching() or monotonic() >= deadline
            found = self._native.wait(0 if is_last else min(SIGNAL_INTERVAL, deadline - monotonic()))
            if is_last:
                break
        if found is None:
            return None
        text, is_current, is_final = found
        return Latest(decision=decode(text, self._call), is_current=is_current, is_final=is_final, json=text)

    def cancel(self) -> None:
        """Ends the search of the last scene with its best answer so far. A later scene starts it again."""
        self._native.cancel()

    def close(self) -> None:
        """Ends the search, and frees the planner."""
        self._give_back()

    def __enter__(self) -> Background:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
