"""Studies."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

from . import _native
from ._tasks import FilePath


class Study:
    """A study's spec, and the folder `out` that holds its results. Nothing is written until a cell is run."""

    def __init__(self, spec: FilePath, out: FilePath) -> None:
        self._native = _native.Study(spec, out)
        for warning in self._native.warnings():
            warnings.warn(warning, stacklevel=2)

    @property
    def cells(self) -> list[str]:
        """What each cell plays, in the order of their numbers."""
        return self._native.cells()

    def missing(self) -> list[int]:
        """The numbers of the cells that the folder lacks."""
        return self._native.missing()

    def run(self, cells: Iterable[int] | None = None, *, threads: int | None = None) -> None:
        """Plays `cells`, by default the missing ones, and stores each as it ends. Ctrl-C keeps those."""
        self._native.run(self.missing() if cells is None else list(cells), threads or 0)

    def report(self) -> list[str]:
        """Writes the tables and the report from the stored cells, and returns the findings in words."""
        return self._native.report()


def run_study(spec: FilePath, out: FilePath, *, threads: int | None = None) -> list[str]:
    """What `subgoal study` does: runs the missing cells, writes the report, and returns the findings."""
    study = Study(spec, out)
    study.run(threads=threads)
    return study.report()
