"""Studies and profiles."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._networks import Model
from ._planning import Width, scene_search, settings
from ._scenario import Scenario, ScenarioHooks, Split
from ._tasks import FilePath, to_json

# The expansions of a profile's search where neither a budget nor a time is given.
PROFILE_BUDGET = 1000


class Study:
    """A study's spec, and the folder `out` that holds its results. Nothing is written until a cell is run.

    A task's `world` may be the name of one of `scenarios`.
    """

    def __init__(self, spec: FilePath, out: FilePath, *, scenarios: Iterable[Scenario] = ()) -> None:
        self._scenarios = [ScenarioHooks(scenario) for scenario in scenarios]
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

    def run(self, cells: Iterable[int] | None = None, *, threads: int | None = None) -> None:
        """Plays `cells`, by default the missing ones, and stores each as it ends. Ctrl-C keeps those.

        By default as many run at once as there are cores. With scenarios, which share the GIL, one runs at a time.
        """
        default = 1 if self._scenarios else 0
        self._native.run(self.missing() if cells is None else list(cells), threads or default)

    def report(self) -> list[str]:
        """Writes the tables and the report from the stored cells, and returns the findings in words."""
        return self._native.report()


def run_study(
    spec: FilePath, out: FilePath, *, scenarios: Iterable[Scenario] = (), threads: int | None = None
) -> list[str]:
    """What `subgoal study` does: runs the missing cells, writes the report, and returns the findings."""
    study = Study(spec, out, scenarios=scenarios)
    study.run(threads=threads)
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
    widths: Iterable[Width] = (1, 2, 4, 8, 16),
    batches: Iterable[int] | None = None,
    budget: int | None = None,
    time: float | None = None,
    repeats: int | None = None,
    split: Split = "seen",
    seed: int = 0,
    threads: int | None = None,
) -> Profile:
    """What `subgoal profile` does: times searches of the scenario's first scenes, at each width and batch."""
    network, _, options = scene_search(model, None, None, "auto", None, seed)
    if budget is None and time is None:
        budget = PROFILE_BUDGET
    given = settings(**options, budget=budget, time=time, threads=threads)
    rows = {
        "widths": list(widths),
        "batches": [options["batch"]] if batches is None else list(batches),
        "repeats": repeats,
        "split": split,
        "seed": seed,
    }
    if not rows["widths"] or not rows["batches"]:
        raise _native.InputError("a profile needs at least one of `widths` and of `batches`")
    data, table, svg = _native.profile(ScenarioHooks(scenario), network, given, to_json(rows))
    return Profile(**json.loads(data), table=table, svg=svg)
