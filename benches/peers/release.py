"""Times the command beside an earlier release of it, on one thread. It needs Linux."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROUNDS = 15
# The earlier release may take a minute for a large scene, so it gets one run.
RELEASE_ROUNDS = 1


@dataclass
class Cost:
    seconds: float
    mebibytes: float
    expansions: int
    search_seconds: float
    # None if it has no whole plan.
    length: int | None


def plan(binary: Path, *arguments: str | Path) -> Cost | None:
    """The cost of the whole process, or None if it refuses the task."""
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        command = [binary, "plan", *arguments, "--threads", "1", "--json"]
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status != 0:
            return None
        output.seek(0)
        answer = json.load(output)
    length = len(answer["plan"]) if answer["plan_complete"] else None
    return Cost(seconds, usage.ru_maxrss / 1024, answer["expansions"], answer["seconds"], length)


def median(costs: list[Cost | None]) -> Cost | None:
    answered = sorted((cost for cost in costs if cost), key=lambda cost: cost.seconds)
    return answered[len(answered) // 2] if answered else None


def compare_networks(binaries: list[Path], models: list[Path], task: list[Path]) -> None:
    times: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for own, binary, model in zip(times, binaries, models, strict=True):
            cost = plan(binary, *task, "--model", model, "--budget", "1024")
            assert cost, f"{binary} refused the task"
            own.append(1e6 * cost.search_seconds / cost.expansions)
    ours, theirs = map(statistics.median, times)
    print(f"An expansion with the network: {ours:.0f} µs; the release takes {theirs / ours:.2f} times as long")


def compare_scenes(binaries: list[Path], folder: Path) -> None:
    first = None
    for scene in sorted(folder.glob("*.json"), key=lambda path: path.stat().st_size):
        task: list[str | Path] = [folder / "domain.pddl", scene, "--budget", "1000"]
        ours = median([plan(binaries[0], *task) for _ in range(ROUNDS)])
        theirs = median([plan(binaries[1], *task) for _ in range(RELEASE_ROUNDS)])
        assert ours, f"{scene} was refused"
        first = first or ours
        growth = f"{ours.seconds / first.seconds:.1f} and {ours.mebibytes / first.mebibytes:.1f} times the first"
        peer = f"takes {theirs.seconds / ours.seconds:.0f} times as long" if theirs else "refuses it"
        cost = f"{ours.seconds:.3f} s and {ours.mebibytes:.0f} MiB"
        print(f"{scene.name}: a plan of {ours.length} in {cost}, {growth}; the release {peer}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, nargs=2, help="today's command, and the release's")
    parser.add_argument("--task", type=Path, nargs="+", required=True)
    parser.add_argument("--models", type=Path, nargs=2, required=True, help="the network that each has trained")
    parser.add_argument("--scenes", type=Path, help="a folder with domain.pddl and scenes of rising size, as JSON")
    options = parser.parse_args()
    binaries = [binary.resolve() for binary in options.binaries]
    compare_networks(binaries, options.models, options.task)
    if options.scenes:
        compare_scenes(binaries, options.scenes)


if __name__ == "__main__":
    main()
