"""Rates with their intervals, as a study's report gives them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from . import _native


@dataclass(frozen=True, kw_only=True)
class Rate:
    """How often something happened, with Wilson's 95% interval. It prints as `94.0% (87.5 to 97.2) of 100`."""

    hits: int
    count: int
    interval: tuple[float, float]

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> Rate:
        """The rate of true among `outcomes`."""
        listed = [bool(outcome) for outcome in outcomes]
        low, high = _native.rate_interval(listed)
        return cls(hits=sum(listed), count=len(listed), interval=(low, high))

    def __str__(self) -> str:
        if self.count == 0:
            return "unknown, of 0"
        low, high = self.interval
        return f"{self.hits / self.count:.1%} ({100 * low:.1f} to {100 * high:.1f}) of {self.count}"


@dataclass(frozen=True, kw_only=True)
class Difference:
    """How much more often one method succeeds than another in the same episodes, with Agresti and Min's 95% interval.

    It prints in points, as `+4.5 (+1.6 to +7.3)`.
    """

    mean: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, first: Iterable[bool], second: Iterable[bool]) -> Difference:
        """The rate of `first` less that of `second`, which list the same episodes in the same order."""
        ones, others = [bool(it) for it in first], [bool(it) for it in second]
        if len(ones) != len(others):
            raise _native.InputError(f"a paired difference needs the same episodes, not {len(ones)} and {len(others)}")
        low, high = _native.paired_interval(list(zip(ones, others, strict=True)))
        return cls(mean=(sum(ones) - sum(others)) / max(len(ones), 1), interval=(low, high))

    def __str__(self) -> str:
        low, high = self.interval
        return f"{100 * self.mean:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"
