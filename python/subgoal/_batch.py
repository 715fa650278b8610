"""What an evaluator or a risk function gets on a scene graph."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ._decision import Call, split_call
from ._parts import Floats
from ._tasks import Scene

if TYPE_CHECKING:
    from ._native import _Batch


class States(list[frozenset[str]]):
    """A batch of n states, each as the set of its changeable facts. It also has them as whole scenes, and as arrays.

    Attributes:
        objects: The names of the m objects, in the order that the arrays have them.
        skills: The names of the skills.
    """

    def __init__(self, native: _Batch) -> None:
        super().__init__(map(frozenset, native.facts()))
        self._native = native
        self.objects, self.skills = native.objects(), native.skills()

    @cached_property
    def scenes(self) -> list[Scene]:
        """Each state with its objects, attributes, numbers and goal."""
        return [Scene(self._native.scene(place)) for place in range(len(self))]

    def numbers(self, name: str) -> Floats:
        """An attribute or a function of one object, as [n, m, its length]. It is NaN where an object lacks it."""
        data, length = self._native.numbers(name)
        return np.frombuffer(data).astype(np.float32).reshape(len(self), len(self.objects), length)

    def holds(self, predicate: str) -> NDArray[np.bool_]:
        """Where a predicate likely holds, as [n], with a further axis of m for each of its objects."""
        return self.chances(predicate) > 0.5

    def chances(self, predicate: str) -> Floats:
        """The same as probabilities, which are 0 or 1 unless a fact is hidden."""
        data, arity = self._native.holds(predicate)
        rows = np.frombuffer(data).reshape(-1, 2 + arity)
        found = np.zeros((len(self), *[len(self.objects)] * arity), np.float32)
        found[tuple(rows[:, 1:].astype(np.intp).T)] = rows[:, 0]
        return found


class Subgoals(list[list[Call]]):
    """Each state's subgoals. In the arrays, k is the most that any has, and a shorter list repeats its last."""

    def __init__(self, native: _Batch) -> None:
        super().__init__([split_call(text, controls) for text, controls in own] for own in native.subgoals())
        self._native = native

    @cached_property
    def _table(self) -> list[list[Call]]:
        return [own + own[-1:] * (max(map(len, self)) - len(own)) for own in self]

    @cached_property
    def skills(self) -> NDArray[np.int64]:
        """[n, k]: places among `States.skills`."""
        places = {name: place for place, name in enumerate(self._native.skills())}
        return np.array([[places[it.skill] for it in own] for own in self._table], np.int64)

    @cached_property
    def arguments(self) -> NDArray[np.int64]:
        """[n, k, the most arguments]: places among `States.objects`, or -1."""
        places = {name: place for place, name in enumerate(self._native.objects())}
        return _padded([[[places[name] for name in it.arguments] for it in own] for own in self._table], -1).astype(
            np.int64
        )

    @cached_property
    def controls(self) -> Floats:
        """[n, k, the most controls]: their values, or NaN."""
        return _padded([[list(it.control) for it in own] for own in self._table], np.nan)


def _padded(table: list[list[list[float]]], filler: float) -> Floats:
    most = max(len(it) for row in table for it in row)
    return np.array([[it + [filler] * (most - len(it)) for it in row] for row in table], np.float32)
