"""A study's cells as Ray tasks. It needs the extra `subgoal[ray]`."""

from __future__ import annotations

import functools
import os
import pickle
import tempfile
from collections.abc import Iterable
from pathlib import Path

import ray
import ray.cloudpickle

from . import _native
from ._scenario import Scenario
from ._study import Study
from ._tasks import FilePath

__all__ = ["run_study"]


@functools.lru_cache(maxsize=1)
def _open(
    spec: Path, files: tuple[tuple[Path, bytes], ...], scenarios: bytes
) -> tuple[_native.Study, tempfile.TemporaryDirectory[str]]:
    """A worker's own copy of the study, with the files laid out as the driver has them. It lasts from cell to cell."""
    scratch = tempfile.TemporaryDirectory(prefix="subgoal-")

    def copy_of(path: Path) -> Path:
        return Path(scratch.name, "inputs", path.relative_to(path.anchor))

    for path, contents in files:
        copy_of(path).parent.mkdir(parents=True, exist_ok=True)
        copy_of(path).write_bytes(contents)
    return _native.Study(copy_of(spec), Path(scratch.name, "out"), pickle.loads(scenarios)), scratch


def _play(spec: Path, files: tuple[tuple[Path, bytes], ...], scenarios: bytes, cell: int) -> bytes:
    study, scratch = _open(spec, files, scenarios)
    study.run([cell], 1)
    return Path(scratch.name, "out", study.cell_file(cell)).read_bytes()


def run_study(
    spec: FilePath,
    out: FilePath,
    *,
    scenarios: Iterable[Scenario] = (),
    address: str | None = None,
    workers: int | None = None,
) -> list[str]:
    """Runs a study's missing cells on Ray, writes the report, and returns the findings.

    Each cell is a task on one core, and is stored in `out` as it comes back, so the folder resumes like any other. Ray
    runs a cell again if its worker dies. The nodes need this package, but no shared disk: the spec, and the tasks and
    networks that it names by relative paths, travel with the tasks.

    Args:
        scenarios: As for `Study`. They are pickled, so the nodes must be able to import what they import.
        address: A cluster's address. Default: the Ray that this process is connected to, or else a local one.
        workers: The cores of a local Ray that is started here. Default: all.
    """
    spec = Path(os.path.abspath(spec))
    study = Study(spec, out, scenarios=scenarios)
    if missing := study.missing():
        pickled = ray.cloudpickle.dumps(study._scenarios)  # type: ignore[no-untyped-call]
        is_ours = not ray.is_initialized()
        if address is not None:
            ray.init(address=address, num_cpus=workers)
        elif is_ours:
            ray.init(address="local", num_cpus=workers, include_dashboard=False)
        pending = {}
        try:
            inputs = study._native.inputs()
            files = ray.put(tuple((Path(os.path.abspath(path)), path.read_bytes()) for path in inputs))
            play = ray.remote(_play).options(num_cpus=1, max_retries=3)
            pending = {play.remote(spec, files, pickled, cell): cell for cell in missing}
            while pending:
                [ready], _ = ray.wait(list(pending))
                study._native.store(pending.pop(ready), ray.get(ready))
        finally:
            for task in pending:
                ray.cancel(task, force=True)
            if is_ours:
                ray.shutdown()
    return study.report()
