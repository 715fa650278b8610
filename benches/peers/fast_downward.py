"""Times `subgoal plan` beside Fast Downward's lama-first, each as a whole process on one core."""

import argparse
import importlib.util
import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

SECONDS = 10
PEER_SECONDS = 300
# Where there is no plan, the peer searches for as long as it is let.
PEER_SECONDS_WITH_NO_PLAN = 60


@dataclass
class Attempt:
    seconds: float
    # None if it found no plan.
    length: int | None
    # Whether it found a plan, or proved that there is none.
    answered: bool


def timed(command: list[str | Path], folder: str) -> tuple[float, bytes]:
    started = time.perf_counter()
    output = subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout
    return time.perf_counter() - started, output


def compare(binary: Path, domain: Path, problem: Path) -> tuple[Attempt, Attempt]:
    package = importlib.util.find_spec("up_fast_downward")
    assert package and package.origin, "install up-fast-downward"
    driver = Path(package.origin).parent / "downward" / "fast-downward.py"
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--threads", "1", "--time", str(SECONDS), "--json"]
        seconds, output = timed([binary, "plan", domain, problem, *flags], folder)
        answer = json.loads(output)
        ours = Attempt(seconds, len(answer["plan"]) if answer["plan_complete"] else None, answer["stop"] == "proved")
        has_no_plan = ours.answered and ours.length is None
        limit = PEER_SECONDS_WITH_NO_PLAN if has_no_plan else PEER_SECONDS
        flags = ["--overall-time-limit", str(limit), "--alias", "lama-first"]
        seconds, output = timed([sys.executable, driver, *flags, domain, problem], folder)
        plan = Path(folder, "sas_plan")
        steps = [line for line in plan.read_text().splitlines() if line.startswith("(")] if plan.exists() else None
        theirs = Attempt(seconds, None if steps is None else len(steps), steps is not None or b"unsolvable" in output)
    print(f"{problem.parent.name}/{problem.name}: subgoal {ours}, Fast Downward {theirs}", flush=True)
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path, help="holds each domain as NAME.pddl, and its problems in NAME_test/")
    parser.add_argument("--jobs", type=int, default=1, help="tasks at a time; leave a core for each")
    options = parser.parse_args()
    domains = sorted(options.folder.resolve().glob("*.pddl"))
    tasks = [(it, problem) for it in domains for problem in sorted(it.parent.glob(f"{it.stem}_test/*.pddl"))]
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda task: compare(options.binary.resolve(), *task), tasks))
    for name, attempts in zip(["subgoal", "Fast Downward"], zip(*results, strict=True), strict=True):
        times = [attempt.seconds for attempt in attempts]
        plans, answers = sum(it.length is not None for it in attempts), sum(it.answered for it in attempts)
        print(f"{name}: {answers} of {len(tasks)} answered, {plans} with a plan; the slowest {max(times):.2f} s")
    speed = [theirs.seconds / ours.seconds for ours, theirs in results if theirs.answered]
    print(f"Times as fast: least {min(speed):.1f}, median {statistics.median(speed):.1f}")
    lengths = [ours.length / theirs.length for ours, theirs in results if ours.length and theirs.length]
    print(f"Plan length over theirs: mean {statistics.mean(lengths):.2f}, most {max(lengths):.2f}")


if __name__ == "__main__":
    main()
