"""Studies and profiles."""

from __future__ import annotations

import json
import multiprocessing
import warnings
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._networks import Model
from ._planning import Width, scene_search, settings
from ._scenario import Scenario, ScenarioHooks, Split
from ._tasks import FilePath, to_json


class Study:
    """A study's spec, and the folder `out` that holds its results. Nothing is written until a cell is run.

    A task's `world` may be the name of one of `scenarios`.
    """

    def __init__(self, spec: FilePath, out: FilePath, *, scenarios: Iterable[Scenario] = ()) -> None:
        self._scenarios = [ScenarioHooks(scenario) for scenario in scenarios]
        self._spec, self._out = spec, out
        self._native = _native.Study(spec, out, self._scenarios)
        for warning in self._native.warnings():
            warnings.warn(warning, stacklevel=2)

    @property
    def cells(self) -> list[str]:
        """What each cell plays, in the order of their numbers."""
        return self._native.cells()

    def missing(self) -> list[int]:
        """The numbers of the cells that the folder lacks."""
        return self._native.missing()

    def run(
        self, cells: Iterable[int] | None = None, *, threads: int | None = None, processes: int | None = None
    ) -> None:
        """Plays `cells`, by default the missing ones, and stores each as it ends. Ctrl-C keeps those.

        By default as many run at once as there are cores. Scenarios share the GIL, so with them one runs at a time,
        unless so many `processes` play the cells. Those are spawned and get the scenarios pickled, so a script must
        guard its work by `if __name__ == "__main__"`.
        """
        settings(threads=threads, processes=processes)
        numbers = self.missing() if cells is None else list(cells)
        if processes is None:
            return self._native.run(numbers, threads or (1 if self._scenarios else 0))
        if threads is not None:
            raise _native.InputError("give `threads` or `processes`, not both; a cell runs on one thread")
        pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
        try:
            for job in as_completed([pool.submit(_play, self._spec, self._out, self._scenarios, it) for it in numbers]):
                job.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def report(self) -> list[str]:
        """Writes the tables and the report from the stored cells, and returns the findings in words."""
        return self._native.report()


def _play(spec: FilePath, out: FilePath, scenarios: list[ScenarioHooks], cell: int) -> None:
    _native.Study(spec, out, scenarios).run([cell], 1)


def run_study(
    spec: FilePath,
    out: FilePath,
    *,
    scenarios: Iterable[Scenario] = (),
    threads: int | None = None,
    processes: int | None = None,
) -> list[str]:
    """What `subgoal study` does: runs the missing cells by `Study.run`, and returns the report's findings."""
    study = Study(spec, out, scenarios=scenarios)
    study.run(threads=threads, processes=processes)
    return study.report()


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The `rows` and the `machine` of `subgoal profile --json`, and its plot as `svg`. It prints as the table."""

    rows: list[dict[str, Any]]
    machine: dict[str, Any]
    table: str = field(repr=False)
    svg: str = field(repr=False)

    def __str__(self) -> str:
        return self.table


def profile(
    scenario: Scenario,
    *,
    model: Model | FilePath | None = None,
    widths: Iterable[Width] | None = None,
    batches: Iterable[int] | None = None,
    searches: Iterable[int] = (1,),
    budget: int | None = None,
    time: float | None = None,
    repeats: int | None = None,
    split: Split = "seen",
    seed: int = 0,
    threads: int | None = None,
) -> Profile:
    """What `subgoal profile` does: times searches of the scenario's first scenes, by width, batch and number."""
    network, *_ = scene_search(model, None, None, None, "auto", None, seed)
    given = settings(budget=budget, time=time, seed=seed, threads=threads)
    rows = {
        "widths": None if widths is None else list(widths),
        "batches": None if batches is None else list(batches),
        "searches": list(searches),
        "repeats": repeats,
        "split": split,
    }
    data, table, svg = _native.profile(ScenarioHooks(scenario), network, given, to_json(rows))
    return Profile(**json.loads(data), table=table, svg=svg)
