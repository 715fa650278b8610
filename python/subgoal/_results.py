"""How an agent did in a scenario's test worlds."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from ._rates import Rate


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How one episode went.

    Attributes:
        episode: Its number in the series.
        success: What the world's `succeeded()` says, or else whether the agent saw the goal.
        ending: As `Run.stop`.
        cause: Why it was lost, with letters for the objects and the numbers.
        predicted: As `Run.predicted`, restated by how the episodes before it went, or None
            with a planner of your own.
        subgoals, steps, searches, expansions: How many of each there were. The steps are control steps.
        latency: The seconds of the first search.
    """

    episode: int
    success: bool
    ending: str
    cause: str | None = None
    predicted: float | None
    subgoals: int
    steps: int
    searches: int
    expansions: int
    search_seconds: float
    acting_seconds: float
    latency: float


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """How true the predicted probabilities were.

    Attributes:
        predicted: Their mean.
        error: The expected calibration error, over ten bins of equal width.
        brier: The Brier score.
        constant_brier: That of always guessing the observed rate.
    """

    predicted: float
    error: float
    brier: float
    constant_brier: float


@dataclass(frozen=True, kw_only=True)
class Results:
    """A series of episodes: its rate of success, and the counts of its endings and causes. It prints as a summary."""

    rate: Rate
    calibration: Calibration | None
    endings: Counter[str]
    causes: Counter[str]
    episodes: list[Outcome] = field(repr=False)
    _summary: str = field(repr=False)

    @classmethod
    def _of(cls, episodes: list[Outcome], calibration: dict[str, float] | None, summary: str) -> Results:
        return cls(
            rate=Rate.of(it.success for it in episodes),
            calibration=None if calibration is None else Calibration(**calibration),
            endings=Counter(it.ending for it in episodes),
            causes=Counter(it.cause or it.ending for it in episodes if not it.success),
            episodes=episodes,
            _summary=summary,
        )

    def __str__(self) -> str:
        return self._summary
