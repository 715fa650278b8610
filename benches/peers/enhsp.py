"""Times `subgoal plan` beside ENHSP on numeric tasks, as whole processes, and has unified-planning check its plans."""

import argparse
import importlib.resources
import json
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from unified_planning.engines import SequentialPlanValidator
from unified_planning.io import PDDLReader

SECONDS = 10


@dataclass
class Attempt:
    seconds: float
    # None if it found no plan in time.
    plan: list[str] | None

    def __str__(self) -> str:
        return "no plan" if self.plan is None else f"{len(self.plan)} steps in {self.seconds:.3f} s"


def timed(command: list[str | Path], most: float) -> tuple[float, bytes]:
    started = time.perf_counter()
    try:
        output = subprocess.run(command, capture_output=True, check=False, timeout=most).stdout
    except subprocess.TimeoutExpired:
        output = b""
    return time.perf_counter() - started, output


def ours(binary: Path, domain: Path, problem: Path) -> Attempt:
    flags = ["--threads", "1", "--time", str(SECONDS), "--json"]
    seconds, output = timed([binary, "plan", domain, problem, *flags], 2 * SECONDS)
    answer = json.loads(output or b"{}")
    return Attempt(seconds, answer["plan"] if answer.get("plan_complete") else None)


def theirs(domain: Path, problem: Path, configuration: str) -> Attempt:
    jar = str(importlib.resources.files("up_enhsp") / "ENHSP" / "enhsp.jar")
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder, "plan")
        flags: list[str | Path] = ["-o", domain, "-f", problem, "-sp", plan, "-planner", configuration]
        seconds, output = timed(["java", "-jar", jar, *flags], SECONDS)
        return Attempt(seconds, plan.read_text().splitlines() if b"Problem Solved" in output else None)


def verdict(domain: Path, problem: Path, plan: list[str]) -> str:
    reader = PDDLReader()
    try:
        task = reader.parse_problem(str(domain), str(problem))
    except Exception:
        return "unchecked, as unified-planning cannot read the task"
    validator = SequentialPlanValidator()
    validator.skip_checks = True
    return str(validator.validate(task, reader.parse_plan_string(task, "\n".join(plan))).status.name.lower())


def tasks(folder: Path) -> list[tuple[Path, Path]]:
    """The problems of the domains that have numbers, and nothing that takes time."""
    found = []
    for domain in sorted(folder.glob("*/domain.pddl")):
        text = domain.read_text().lower()
        if "(:functions" in text and not any(word in text for word in [":durative-action", "(:process", "(:task"]):
            found += [(domain, problem) for problem in sorted(domain.parent.glob("*.pddl")) if problem != domain]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    shipped = str(importlib.resources.files("unified_planning") / "test" / "pddl")
    parser.add_argument(
        "folder", type=Path, nargs="?", default=shipped, help="holds NAME/domain.pddl with its problems"
    )
    options = parser.parse_args()
    results = []
    for domain, problem in tasks(options.folder):
        own = ours(options.binary, domain, problem)
        # The peer gets the better of its two satisficing configurations.
        attempts = [theirs(domain, problem, configuration) for configuration in ["sat-hmrp", "sat-hadd"]]
        peer = min(attempts, key=lambda attempt: (attempt.plan is None, attempt.seconds))
        checked = "" if own.plan is None else f" ({verdict(domain, problem, own.plan)})"
        print(f"{problem.parent.name}/{problem.name}: subgoal {own}{checked}; ENHSP {peer}", flush=True)
        results.append((own, peer))
    for name, column in zip(["subgoal", "ENHSP"], zip(*results, strict=True), strict=True):
        print(f"{name}: {sum(attempt.plan is not None for attempt in column)} of {len(results)} solved")
    speed = [peer.seconds / own.seconds for own, peer in results if own.plan is not None and peer.plan is not None]
    print(f"Times as fast, where both solve: least {min(speed):.1f}, median {statistics.median(speed):.1f}")


if __name__ == "__main__":
    main()
