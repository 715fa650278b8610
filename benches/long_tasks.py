"""Times `plan` with no model on long tasks, at a size and at ten times that, for docs/results.md.

Usage: long_tasks.py SUBGOAL_BINARY
"""

import json
import math
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

REPEATS = 3
FILL = 0.6


def task(domain: str, problem: str) -> str:
    return f"(define (domain long) {domain})\n(define (problem long) (:domain long) {problem})"


def names(count: int) -> str:
    return " ".join(f"o{it}" for it in range(count))


def each(count: int, *predicates: str) -> str:
    return " ".join(f"({predicate} o{it})" for it in range(count) for predicate in predicates)


def wiping(things: int) -> str:
    return task(
        """(:predicates (dirty ?x) (clean ?x))
        (:action wipe :parameters (?x) :precondition (dirty ?x) :effect (and (not (dirty ?x)) (clean ?x)))""",
        f"(:objects {names(things)}) (:init {each(things, 'dirty')}) (:goal (forall (?x) (clean ?x)))",
    )


def stowing(things: int, risk: str = "") -> str:
    return task(
        f"""(:predicates (loose ?x) (held ?x) (stowed ?x) (free) (broken))
        (:action pick :parameters (?x) :precondition (and (free) (loose ?x))
          :effect (and (not (free)) (not (loose ?x)) (held ?x)))
        (:action put-back :parameters (?x) :precondition (held ?x) :effect (and (not (held ?x)) (free) (loose ?x)))
        (:action stow :parameters (?x) :precondition (held ?x)
          :effect (and (not (held ?x)) (free) (stowed ?x) {risk}))""",
        f"""(:objects {names(things)}) (:init (free) {each(things, "loose")}) (:goal (forall (?x) (stowed ?x)))
        (:constraints (always (not (broken))))""",
    )


def risky_stowing(things: int) -> str:
    return stowing(things, "(probabilistic 0.0001 (broken))")


def counting(target: int) -> str:
    return task(
        """(:functions (count))
        (:action up :effect (increase (count) 1)) (:action down :effect (decrease (count) 1))""",
        f"(:init (= (count) 0)) (:goal (= (count) {target}))",
    )


def corridor(cells: int) -> str:
    doors = " ".join(f"(door o{it} o{it + 1}) (door o{it + 1} o{it})" for it in range(cells - 1))
    return task(
        """(:predicates (at ?x) (door ?x ?y))
        (:action go :parameters (?x ?y) :precondition (and (at ?x) (door ?x ?y))
          :effect (and (not (at ?x)) (at ?y)))""",
        f"(:objects {names(cells)}) (:init (at o0) {doors}) (:goal (at o{cells - 1}))",
    )


def packing(boxes: int) -> str:
    rng = random.Random(boxes)
    sizes = [(rng.uniform(1, 3), rng.uniform(1, 3)) for _ in range(boxes)]
    scale = math.sqrt(FILL / sum(width * depth for width, depth in sizes))
    numbers = " ".join(
        f"(= (width o{it}) {scale * width:.4f}) (= (depth o{it}) {scale * depth:.4f}) (= (x o{it}) -1) (= (y o{it}) -1)"
        for it, (width, depth) in enumerate(sizes)
    )
    return task(
        """(:predicates (loose ?b) (packed ?b)) (:functions (x ?b) (y ?b) (width ?b) (depth ?b))
        (:action place :parameters (?b) :control (?x ?y - number)
          :precondition (and (loose ?b) (>= ?x 0) (<= (+ ?x (width ?b)) 1) (>= ?y 0) (<= (+ ?y (depth ?b)) 1)
            (forall (?o) (imply (packed ?o) (or (<= (+ ?x (width ?b)) (x ?o)) (>= ?x (+ (x ?o) (width ?o)))
                                                (<= (+ ?y (depth ?b)) (y ?o)) (>= ?y (+ (y ?o) (depth ?o)))))))
          :effect (and (not (loose ?b)) (packed ?b) (assign (x ?b) ?x) (assign (y ?b) ?y)))""",
        f"(:objects {names(boxes)}) (:init {each(boxes, 'loose')} {numbers}) (:goal (forall (?b) (packed ?b)))",
    )


def plan(file: Path, *flags: str) -> tuple[float, str]:
    """The seconds of the whole process, and what it found."""
    started = time.perf_counter()
    command = [sys.argv[1], "plan", str(file), "--threads", "1", "--json", *flags]
    output = subprocess.run(command, capture_output=True, check=True).stdout
    seconds, answer = time.perf_counter() - started, json.loads(output)
    return seconds, f"{len(answer['plan'])} steps, {answer['stop']}" if answer["plan_complete"] else "no whole plan"


def main() -> None:
    rows: list[tuple[Callable[[int], str], int]] = [(wiping, 400), (stowing, 400), (risky_stowing, 400)]
    rows += [(counting, 1000), (corridor, 200), (packing, 10)]
    with tempfile.TemporaryDirectory() as folder:
        file, page = Path(folder, "task.pddl"), Path(folder, "page.html")
        for write, size in rows:
            results = []
            for count in (size, 10 * size):
                file.write_text(write(count))
                results.append(min(plan(file) for _ in range(REPEATS)))
            (short, small), (long, large) = results
            print(
                f"{write.__name__}: {size} in {short:.3f} s ({small}), {10 * size} in {long:.3f} s ({large}):",
                f"{long / short:.1f} times",
                flush=True,
            )
        file.write_text(stowing(400))
        plan(file, "--report", str(page))
        print(f"The page for stowing 400 things has {page.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
