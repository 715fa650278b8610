"""Times the command on input of a usual size and of ten times that, for docs/results.md. It needs Linux.

Usage: scale.py SUBGOAL_BINARY
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

TASKS = Path(__file__).resolve().parent.parent / "fixtures/tasks"
DOMAIN, SMALL = str(TASKS / "stacking.pddl"), str(TASKS / "stacking-3.json")
SEARCH = ["--budget", "100", "--threads", "1"]
REPEATS = 3


def write(name: str, text: str) -> str:
    Path(name).write_text(text)
    return name


def run(*arguments: str) -> tuple[float, float]:
    """The seconds and the peak MiB of one command. The file `requests` is its input."""
    with open("requests") as requests, open("output", "w") as output:
        started = time.perf_counter()
        process = subprocess.Popen([sys.argv[1], *arguments], stdin=requests, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"`{' '.join(arguments)}` failed: {Path('output').read_text()}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def scene(size: int) -> list[str]:
    """Each crate has a shelf of its own, and the goal stacks them in pairs."""
    crates = [{"id": f"c{it}", "type": "crate", "clear": True} for it in range(size // 2)]
    shelves = [{"id": f"s{it}", "type": "shelf"} for it in range(size // 2)]
    edges = [{"source": f"c{it}", "target": f"s{it}", "relation": "on"} for it in range(size // 2)]
    goal = " ".join(f"(on c{it} c{it + 1})" for it in range(0, size // 2 - 1, 2))
    graph = {"goal": f"(and {goal})", "facts": ["(hand-empty)"]}
    text = json.dumps({"graph": graph, "nodes": crates + shelves, "edges": edges})
    return ["plan", DOMAIN, write("scene.json", text), *SEARCH]


def outcomes(size: int) -> list[str]:
    """One throw lands in any of `size` places, and the goal is one step from each."""
    places = [f"p{it}" for it in range(size)]
    lands = " ".join(f"1/{size} (at {place})" for place in places)
    text = f"""(define (domain throw) (:constants {" ".join(places)}) (:predicates (at ?p) (thrown) (found))
      (:action throw :precondition (not (thrown)) :effect (and (thrown) (probabilistic {lands})))
      (:action fetch :parameters (?p) :precondition (at ?p) :effect (found)))
      (define (problem one) (:domain throw) (:init) (:goal (found)))"""
    return ["plan", write("throw.pddl", text), *SEARCH]


def requests(size: int) -> list[str]:
    write("requests", (json.dumps({"scene": json.loads(Path(SMALL).read_text())}) + "\n") * size)
    return ["serve", DOMAIN, SMALL, *SEARCH]


def collect(size: int) -> list[str]:
    return ["collect", DOMAIN, SMALL, "--episodes", str(size), "--out", "log.jsonl"]


def log(size: int) -> list[str]:
    run(*collect(size))
    return ["train", "value", "log.jsonl", "--domain", DOMAIN, "--steps", "100", "--out", "value"]


def demonstrations(size: int) -> list[str]:
    run("record", "demonstrations", "plug-insertion", "--episodes", str(size), "--out", "demos")
    return ["train", "policy", "demos", "--steps", "100", "--out", "policy"]


def cells(size: int) -> list[str]:
    task = f"{{ files = {json.dumps([DOMAIN, SMALL])} }}"
    text = f"episodes = 10\nseeds = {list(range(size))}\ntasks = [{task}]\n"
    return ["study", write("spec.toml", text), "--out", tempfile.mkdtemp(dir=".")]


CASES: list[tuple[str, int, Callable[[int], list[str]]]] = [
    ("`plan`: objects in a scene", 40, scene),
    ("`plan`: outcomes of one subgoal", 1000, outcomes),
    ("`serve`: requests", 1000, requests),
    ("`collect`: episodes", 1000, collect),
    ("`train value`: episodes in the log", 1000, log),
    ("`train policy`: episodes demonstrated", 200, demonstrations),
    ("`study`: cells", 100, cells),
]


def main() -> None:
    sys.argv[1] = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write("requests", "")
        print("| what grows | usual size | its cost | the cost at ten times that |")
        for name, size, prepare in CASES:
            costs = [min(run(*prepare(grown)) for _ in range(REPEATS)) for grown in (size, 10 * size)]
            cost = " | ".join(f"{seconds:.3g} s, {memory:.0f} MiB" for seconds, memory in costs)
            print(f"| {name} | {size:,} | {cost} |", flush=True)


if __name__ == "__main__":
    main()
