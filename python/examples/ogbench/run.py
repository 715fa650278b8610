"""Plays OGBench's five official goals in turn. Success is the environment's own flag, within its own step limit.

pip install ogbench==1.2.2; python run.py puzzle-4x6 --episodes 100 --seed 0
"""

from __future__ import annotations

import argparse
import json
import sys
import warnings
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from arm import OFFICIAL_GOALS
from cubes import COUNTS, Cubes
from puzzle import Puzzle

import subgoal

MODELS = Path(__file__).with_name("models")
TASKS = ["puzzle-3x3", "puzzle-4x4", "puzzle-4x5", "puzzle-4x6", *(f"cube-{size}" for size in COUNTS)]

# The expansions of one search. A puzzle's stops at its first proof, and a cube task's takes far fewer.
BUDGETS = {"puzzle": 400_000, "cubes": 2000}


def scenario_of(task: str) -> Puzzle | Cubes:
    family, size = task.split("-")
    return Puzzle(*map(int, size.split("x"))) if family == "puzzle" else Cubes(size)


def agent_for(scenario: Puzzle | Cubes, models: Path, *, replan: bool = True) -> subgoal.Agent:
    """The environment's step limit is the only one that should end an episode, so replans are not rationed."""
    policy = subgoal.FlowPolicy.load(models / scenario.family / "policy")
    return subgoal.Agent(
        scenario.skills,
        policy,
        budget=BUDGETS[scenario.family],
        chunk=2,
        interval=1,
        timeout=100,
        replans=100 if replan else None,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--episodes", type=int, default=100, help="in all, over the five goals (default: 100)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a folder that keeps each episode, to go on after a stop")
    parser.add_argument("--models", type=Path, default=MODELS, help="from train.py (default: the shipped ones)")
    parser.add_argument("--disturb", action="store_true", help="one press in ten lands on a neighbouring button")
    parser.add_argument("--no-replan", action="store_true", help="run the first plan to its end")
    parser.add_argument("--report", type=Path, help="write a replay of the first episode to this HTML file")
    arguments = parser.parse_args()
    if arguments.episodes < 1:
        parser.error("--episodes is 1 or more")
    if arguments.disturb and not arguments.task.startswith("puzzle"):
        parser.error("--disturb is for the puzzles")
    warnings.filterwarnings("ignore", module="gymnasium|glfw")

    scenario, series = scenario_of(arguments.task), {"seed": arguments.seed, "disturb": arguments.disturb}
    try:
        agent = agent_for(scenario, arguments.models, replan=not arguments.no_replan)
        for first in subgoal.cases("test", 1 if arguments.report else 0, **series):
            agent.run(scenario.world(first), seed=first.agent_seed, report=arguments.report)
        results = agent.evaluate(
            scenario,
            episodes=arguments.episodes,
            out=arguments.out,
            progress=lambda episode: print(json.dumps(asdict(episode)), flush=True),
            **series,
        )
    except subgoal.InputError as error:
        parser.error(str(error))
    print(results, file=sys.stderr)
    won = Counter(episode.episode % OFFICIAL_GOALS for episode in results.episodes if episode.success)
    summary = {
        "episodes": results.rate.count,
        "successes": results.rate.hits,
        "interval": results.rate.interval,
        "successes_by_goal": [won[goal] for goal in range(OFFICIAL_GOALS)],
        "endings": results.endings,
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
