"""A study's cells, and the episodes that improve a model, as Ray tasks. It needs the extra `subgoal[ray]`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import ray
import ray.cloudpickle

from . import _native
from ._improving import Assignment, Improving, improve_by, listed, play
from ._networks import FlowPolicy, Model
from ._parts import Policy
from ._scenario import Scenario
from ._study import Study
from ._tasks import FilePath

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["improve", "run_study"]

# The episodes of one task.
EPISODES_PER_TASK = 10

# A network's files, by name.
Files: TypeAlias = dict[str, bytes]


@contextlib.contextmanager
def _connected(address: str | None, workers: int | None) -> Iterator[None]:
    """Connects to Ray unless this process is connected, and leaves it as it was."""
    is_ours = not ray.is_initialized()
    if address is not None and not is_ours:
        raise _native.InputError("this process is connected to a Ray already; leave `address` out to use that one")
    cluster = address or os.environ.get("RAY_ADDRESS") or "local"
    if is_ours and cluster != "local":
        ray.init(address=cluster)
    elif is_ours:
        ray.init(address="local", num_cpus=workers, include_dashboard=False)
    try:
        yield
    finally:
        if is_ours:
            ray.shutdown()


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
        address: A cluster's address. Default: the Ray that this process is connected to, the one at `RAY_ADDRESS`, or
            else a local one.
        workers: The cores of a local Ray that is started here. Default: all.
    """
    spec = Path(os.path.abspath(spec))
    study = Study(spec, out, scenarios=scenarios)
    if missing := study.missing():
        pickled = ray.cloudpickle.dumps(study._scenarios)  # type: ignore[no-untyped-call]
        with _connected(address, workers):
            inputs = study._native.inputs()
            files = ray.put(tuple((Path(os.path.abspath(path)), path.read_bytes()) for path in inputs))
            remote = ray.remote(_play).options(num_cpus=1, max_retries=3)
            pending = {remote.remote(spec, files, pickled, cell): cell for cell in missing}
            try:
                while pending:
                    [ready], _ = ray.wait(list(pending))
                    study._native.store(pending.pop(ready), ray.get(ready))
            finally:
                for task in pending:
                    ray.cancel(task, force=True)
    return study.report()


def _files(network: Model | FlowPolicy) -> Files:
    with tempfile.TemporaryDirectory(prefix="subgoal-") as folder:
        network.save(folder)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@contextlib.contextmanager
def _folder_of(files: Files) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="subgoal-") as folder:
        for name, contents in files.items():
            Path(folder, name).write_bytes(contents)
        yield folder


def _play_episodes(
    parts: tuple[Sequence[Scenario], Policy | Files, Mapping[str, Any]],
    model_files: Files | None,
    assignment: Assignment,
) -> list[tuple[str, float]]:
    scenarios, policy, options = parts
    if isinstance(policy, dict):
        with _folder_of(policy) as folder:
            policy = FlowPolicy.load(folder)
    model = None
    if model_files is not None:
        with _folder_of(model_files) as folder:
            model = Model.load(folder)
    return play(scenarios, policy, options, model, assignment)


def improve(
    scenario: Scenario | Sequence[Scenario],
    policy: Policy,
    *,
    rounds: int,
    episodes: int,
    out: FilePath,
    address: str | None = None,
    workers: int | None = None,
    **options: Unpack[Improving],
) -> Model:
    """`subgoal.improve`, with its episodes played on Ray. Training stays in this process, and the result is the same.

    The scenario, the agent's options and any policy but a `FlowPolicy` are pickled. `address` and `workers` are as for
    `run_study`.
    """
    with _connected(address, workers):
        portable = _files(policy) if isinstance(policy, FlowPolicy) else policy
        parts = ray.put((listed(scenario), portable, options.get("agent", {})))
        remote = ray.remote(_play_episodes).options(num_cpus=1, max_retries=3)

        def player(model: Model | None, whole: Assignment) -> list[tuple[str, float]]:
            files = ray.put(None if model is None else _files(model))
            starts = range(whole.start, whole.stop, EPISODES_PER_TASK)
            shares = [
                dataclasses.replace(whole, start=it, stop=min(it + EPISODES_PER_TASK, whole.stop)) for it in starts
            ]
            tasks = [remote.remote(parts, files, share) for share in shares]
            try:
                return [line for task in tasks for line in ray.get(task)]
            except BaseException:
                for task in tasks:
                    ray.cancel(task, force=True)
                raise

        return improve_by(player, listed(scenario), rounds, episodes, out, options)
