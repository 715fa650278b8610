"""Learns PPDDL domains from 200 careless episodes of small problems, and has a referee play larger ones.

python benches/skills/careless_logs.py target/release/subgoal SHARED WORK

SHARED has `tools/referee.py`, `tools/chores.py` and `corpus/`. In a careless episode half of the tries are the
planner's, 45% are any that is applicable, and 5% are any at all, which change nothing if they are not applicable. Half
of the failures have no last scene. A subgoal that the referee refuses loses its episode. WORK keeps the logs, and each
domain's results.
"""

import argparse
import contextlib
import hashlib
import importlib
import json
import random
import re
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

EPISODES, LONGEST, HORIZON, BUDGET = 200, 60, 600, "3000"

# Each domain of the corpus with its file, its small problems and its larger ones.
CORPUS = {
    "triangle-tire": ("ippc2008/triangle-tireworld", "domain.pddl", "p0[12].pddl", "p0[345].pddl"),
    "cosanostra": ("asnets/cosanostra", "cosanostra.pddl", "problems/*-n[123].pddl", "problems/*-n[579].pddl"),
    "exploding-blocks": ("asnets/ex-bw", "domain.pddl", "train/*-n04-*", "train/*-n06-s0[012]-*"),
    "blocks": ("asnets/prob-bw-redux", "prob-bw.pddl", "problems/*_n[45]_*", "problems/*_n8_es[123].pddl"),
    "tireworld": ("ippc2006/tireworld", "domain.pddl", "p0[1-4].pddl", "p1[345].pddl"),
    "elevators": ("ippc2006/elevators", "domain.pddl", "p0[1-6].pddl", "p1[012].pddl"),
    "rescue": ("ippc2008/search-and-rescue", "domain.pddl", "p0[123]-*", "p0[456]-*"),
}
CHORES = "potting", "sorting", "shelving"


class World:
    """One problem, as the referee plays it."""

    def __init__(self, referee: Any, domain: Path, problem: Path) -> None:
        self.referee, self.domain, self.problem = referee, domain, problem
        forms = referee.read([domain, problem])
        self.task = referee.Task(forms)
        parts = [part for form in forms for part in form[2:]]
        lists = (part[1:] for part in parts if part[0] in (":objects", ":constants"))
        kinds = {name: kind for words in lists for name, kind in referee.typed(words)}
        self.nodes = [{"id": name, "type": kind} for name, kind in kinds.items()]
        self.calls = [
            referee.show([name, *binding.values()])
            for name, schemas in self.task.actions.items()
            for variables, _, _ in schemas
            for binding in self.task.bindings(variables, {})
        ]

    @contextlib.contextmanager
    def planner(self, binary: Path, domain: Path) -> Iterator[Any]:
        command: list[str | Path] = [binary, "serve", domain, self.problem, "--budget", BUDGET, "--threads", "1"]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, text=True, **pipes) as process:
            yield process

    def ask(self, planner: Any, state: Any) -> Any:
        print(json.dumps(self.referee.request(state)), file=planner.stdin, flush=True)
        return json.loads(planner.stdout.readline() or "{}")

    def after(self, call: str, state: Any, rng: random.Random) -> Any:
        """The next state, or None if `call` is not applicable."""
        try:
            return next(iter(self.task.successors(*self.task.applicable(call, state), state, rng)))
        except SystemExit:
            return None

    def scene(self, state: Any) -> dict[str, Any]:
        def text(form: Any) -> str:
            return form if isinstance(form, str) else f"({' '.join(map(text, form))})"

        graph = self.referee.request(state | self.task.fixed) | {"goal": text(self.task.goal)}
        graph |= {"always": text(self.task.safe[1][1])} if self.task.safe[1:] else {}
        return {"graph": graph, "nodes": self.nodes}

    def careless_episode(self, planner: Any, rng: random.Random) -> dict[str, Any]:
        state, end = self.task.start, "cutoff"
        steps: list[dict[str, Any]] = []
        while len(steps) < LONGEST and end == "cutoff":
            if (planned := self.ask(planner, state).get("subgoal")) is None:
                end = "dead-end"
                break
            draw, calls = rng.random(), rng.sample(self.calls, len(self.calls))
            applicable = (it for it in calls if self.after(it, state, rng) is not None)
            call = planned if draw < 0.5 else next(applicable) if draw < 0.95 else calls[0]
            state = self.after(call, state, rng) or state
            steps.append({"subgoal": call, "scene": self.scene(state)})
            end = {True: "goal", False: "failure", None: "cutoff"}[self.task.verdict(state)]
        if end == "failure" and rng.random() < 0.5:
            del steps[-1]["scene"]
        return {"version": 2, "scene": self.scene(self.task.start), "steps": steps, "end": end}

    def play(self, binary: Path, domain: Path, episodes: int, seed: int) -> tuple[int, float]:
        """The episodes that are won with `domain`, and the value that it states at the start."""
        wins = 0
        with self.planner(binary, domain) as planner:
            stated = self.ask(planner, self.task.start).get("value", 0.0)
            for episode in range(episodes):
                with contextlib.suppress(SystemExit, BrokenPipeError):
                    rng = random.Random(f"{seed} {episode}")
                    wins += self.referee.episode(self.task, planner, rng, HORIZON) is not None
        return wins, stated


def worlds(name: str, shared: Path, work: Path, seed: int) -> tuple[list[World], list[World]]:
    sys.path.insert(0, str(shared / "tools"))
    referee, chores = importlib.import_module("referee"), importlib.import_module("chores")
    if name in CORPUS:
        folder, domain, *patterns = CORPUS[name]
        root = shared / "corpus" / folder

        def alone(file: Path) -> World:
            """Some problems come with their domain."""
            (work / f"{name}-{file.name}").write_text("(define (problem" + file.read_text().split("(problem")[1])
            return World(referee, root / domain, work / f"{name}-{file.name}")

        small, large = ([alone(it) for it in sorted(root.glob(own))] for own in patterns)
        return small, large

    def chore(things: int, number: int) -> World:
        domain, problem = re.split(r"(?=\(define \(problem)", chores.task(name, things, 1000 * seed + number))
        files = work / f"{name}-true.pddl", work / f"{name}-{number}.pddl"
        for file, text in zip(files, (domain, problem), strict=True):
            file.write_text(text)
        return World(referee, *files)

    return [chore(2 + it % 3, it) for it in range(40)], [chore(10, 100 + it) for it in range(3)]


def write_log(log: Path, small: list[World], binary: Path, seed: int) -> None:
    rng, lines = random.Random(seed), []
    for place, world in enumerate(small):
        with world.planner(binary, world.domain) as planner:
            lines += [json.dumps(world.careless_episode(planner, rng)) for _ in range(place, EPISODES, len(small))]
    log.write_text("\n".join(lines) + "\n")


def with_misses(log: Path, share: float, seed: int) -> Path:
    rng, out = random.Random(seed), log.with_suffix(f".{share}.jsonl")
    episodes = [json.loads(line) for line in log.read_text().splitlines()]
    for scene in (it["scene"] for episode in episodes for it in [episode, *episode["steps"]] if "scene" in it):
        scene["graph"]["facts"] = [it for it in scene["graph"]["facts"] if rng.random() >= share]
    out.write_text("".join(json.dumps(it) + "\n" for it in episodes))
    return out


def digest(domain: Path) -> str:
    return hashlib.sha256(" ".join(re.sub(";.*", "", domain.read_text()).split()).encode()).hexdigest()[:12]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("binary", "shared", "work"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--missed", type=float, default=0.01, help="the share of facts that the second log misses")
    parser.add_argument("--episodes", type=int, default=100, help="for each larger problem")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--domains", nargs="+", default=[*CHORES, *CORPUS])
    options = parser.parse_args()
    binary, seed, work = options.binary, options.seed, options.work / f"seed-{options.seed}"
    work.mkdir(parents=True, exist_ok=True)
    for name in options.domains:
        (small, large), log = worlds(name, options.shared, work, seed), work / f"{name}.jsonl"
        if not log.exists():
            write_log(log, small, binary, seed)
        domains = {"true": large[0].domain}
        for label, own in {"learned": log, "with misses": with_misses(log, options.missed, seed)}.items():
            domains[label] = own.with_suffix(".pddl")
            subprocess.run([binary, "train", "skills", own, "--out", domains[label]], check=True, capture_output=True)
        for label, domain in domains.items():
            stored = work / f"{name}-{options.episodes}-{digest(domain)}.json"
            if not stored.exists():
                stored.write_text(json.dumps([it.play(binary, domain, options.episodes, seed) for it in large]))
            wins, stated = zip(*json.loads(stored.read_text()), strict=True)
            played = options.episodes * len(large)
            print(f"{name}, {label}: won {sum(wins)} of {played}, stated {statistics.fmean(stated):.3f}", flush=True)


if __name__ == "__main__":
    main()
