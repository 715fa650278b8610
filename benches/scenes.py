"""Times the whole command on scenes of rising size, on one thread. It needs Linux."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROUNDS = 15


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    # None if it has no whole plan.
    length: int | None


def plan(binary: Path, domain: Path, scene: Path) -> Cost:
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        command: list[str | Path] = [binary, "plan", domain, scene, "--budget", "1000", "--threads", "1", "--json"]
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        assert status == 0, f"{scene} was refused"
        output.seek(0)
        answer = json.load(output)
    return Cost(seconds, usage.ru_maxrss / 1024, len(answer["plan"]) if answer["plan_complete"] else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path, help="with domain.pddl, and the scenes as JSON")
    options = parser.parse_args()
    first = None
    for scene in sorted(options.folder.glob("*.json"), key=lambda path: path.stat().st_size):
        costs = [plan(options.binary.resolve(), options.folder / "domain.pddl", scene) for _ in range(ROUNDS)]
        cost = sorted(costs, key=lambda it: it.seconds)[ROUNDS // 2]
        first = first or cost
        growth = f"{cost.seconds / first.seconds:.1f} and {cost.mebibytes / first.mebibytes:.1f} times the first"
        print(f"{scene.name}: a plan of {cost.length} in {cost.seconds:.3f} s and {cost.mebibytes:.0f} MiB, {growth}")


if __name__ == "__main__":
    main()
