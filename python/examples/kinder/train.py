"""Rebuilds the policy, and the value network of one family of tasks.

python train.py ClutteredStorage2D WORK; python run.py ClutteredStorage2D-b3 --models WORK

Run it again after a stop, and it goes on from the recordings and the checkpoints in WORK.
"""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path
from typing import Any

from acting import LOOP, SEARCH, policy_name
from route import demonstrator
from world import Clutter

import subgoal

# The policy sees only waypoints, so the smaller tasks teach it all that it needs.
DEMONSTRATED = {
    "policy": {"ClutteredStorage2D-b3": 30, "ClutteredRetrieval2D-o10": 30},
    "policy-buttons": {"StickButton2D-b5": 30},
}

# The episodes of each task that a family's value network learns from, in each round.
LOGGED = {
    "ClutteredStorage2D": {"ClutteredStorage2D-b3": 10, "ClutteredStorage2D-b7": 60},
    "ClutteredRetrieval2D": {"ClutteredRetrieval2D-o10": 40, "ClutteredRetrieval2D-o25": 40},
    "StickButton2D": {"StickButton2D-b5": 50},
}

# For each round: the expansions of its expert iteration, and its gradient steps.
ROUNDS = {
    "ClutteredStorage2D": [(120_000, 4000), (300_000, 9000)],
    "ClutteredRetrieval2D": [(120_000, 4000)],
    "StickButton2D": [(20_000, 1500)],
}


def standstills(skills: set[str]) -> list[subgoal.Demonstration]:
    """What to do with no way left to go. Recordings seldom have that, since a subgoal with no path is not achieved."""
    shown = []
    for skill, flags in itertools.product(sorted(skills), itertools.product((0, 1), repeat=3)):
        seen, demonstration = subgoal.Observation(skill, [0, 0, 0, 0, 0, *flags]), subgoal.Demonstration()
        action, is_done = demonstrator(seen)
        demonstration.add(seen, action, done=is_done)
        shown += [demonstration] * 10
    return shown


def train_policy(name: str, work: Path) -> subgoal.FlowPolicy:
    shown = standstills({"pick", "put", "press"} if name == "policy-buttons" else {"pick", "put"})
    for task, episodes in DEMONSTRATED[name].items():
        shown += subgoal.record_demonstrations(Clutter(task), episodes=episodes, out=work / "demonstrations")
    return subgoal.train_policy(shown, chunk=2, steps=8000, threads=1, out=work / name)


def train_value(family: str, policy: subgoal.FlowPolicy, work: Path) -> subgoal.Model:
    """The heuristic plays the first round's real episodes, and the latest network those of any later one.

    They teach the risk. Expert iteration in the quick model, from the same scenes, teaches the steps to go.
    """
    log: list[dict[str, Any]] = []
    skills = Clutter(family).skills
    options: dict[str, Any] = LOOP | {"strategy": "greedy", "width": 8, "budget": 1500, "replans": 2}
    for number, (budget, steps) in enumerate(ROUNDS[family]):
        agent = subgoal.Agent(skills, policy, **options)
        for task, episodes in LOGGED[family].items():
            log += agent.record(Clutter(task), episodes=episodes, seed=number, explore=0, out=work / "episodes")
        out, earlier = work / f"{family}-round-{number}", options.get("model")
        if not (out / "manifest.json").exists():
            subgoal.train_value(
                skills,
                log,
                model=earlier,
                risk="learned",
                strategy="greedy",
                budget=budget,
                steps=steps,
                threads=1,
                out=out,
            )
        options |= SEARCH | {"model": out}
    return subgoal.Model.load(options["model"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("family", choices=LOGGED)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()

    kept = arguments.work / policy_name(arguments.family)
    policy = (
        subgoal.FlowPolicy.load(kept) if (kept / "manifest.json").exists() else train_policy(kept.name, arguments.work)
    )
    train_value(arguments.family, policy, arguments.work).save(arguments.work / arguments.family)


if __name__ == "__main__":
    main()
