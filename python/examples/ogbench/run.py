"""Plays OGBench's five official goals in turn. Success is the environment's own flag, within its own step limit.

pip install ogbench==1.2.2; python run.py puzzle-4x6 --episodes 100 --seed 0
"""

from __future__ import annotations

import argparse
import json
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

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


def play(scenario: Puzzle | Cubes, agent: subgoal.Agent, case: subgoal.Case, report: Path | None) -> dict[str, Any]:
    world = scenario.world(case)
    run = agent.run(world, seed=case.agent_seed, report=report)
    return {
        "episode": case.episode,
        "goal": 1 + case.episode % OFFICIAL_GOALS,
        "success": bool(world.success),
        "stop": "step-limit" if run.stop == "failed" else run.stop,
        "steps": run.steps,
        "replans": run.replans,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--episodes", type=int, default=100, help="in all, over the five goals (default: 100)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start", type=int, default=0, help="the first episode's number, to go on after a stop")
    parser.add_argument("--models", type=Path, default=MODELS, help="from train.py (default: the shipped ones)")
    parser.add_argument("--disturb", action="store_true", help="one press in ten lands on a neighbouring button")
    parser.add_argument("--no-replan", action="store_true", help="run the first plan to its end")
    parser.add_argument("--report", type=Path, help="write a replay of the first episode to this HTML file")
    arguments = parser.parse_args()
    if arguments.episodes < 1 or min(arguments.seed, arguments.start) < 0:
        parser.error("--episodes is 1 or more, and --seed and --start are 0 or more")
    if arguments.disturb and not arguments.task.startswith("puzzle"):
        parser.error("--disturb is for the puzzles")
    warnings.filterwarnings("ignore", module="gymnasium|glfw")

    scenario = scenario_of(arguments.task)
    episodes: list[dict[str, Any]] = []
    try:
        agent = agent_for(scenario, arguments.models, replan=not arguments.no_replan)
    except subgoal.InputError as error:
        parser.error(str(error))
    numbers = range(arguments.start, arguments.start + arguments.episodes)
    for case in subgoal.cases("test", numbers, seed=arguments.seed, disturb=arguments.disturb):
        episodes.append(play(scenario, agent, case, None if episodes else arguments.report))
        print(json.dumps(episodes[-1]), flush=True)

    rate = subgoal.Rate.of(episode["success"] for episode in episodes)
    won = Counter(episode["goal"] for episode in episodes if episode["success"])
    print(f"{arguments.task}: {rate}", file=sys.stderr)
    summary = {
        "episodes": rate.count,
        "successes": rate.hits,
        "interval": rate.interval,
        "successes_by_goal": [won[goal] for goal in range(1, OFFICIAL_GOALS + 1)],
        "losses": Counter(episode["stop"] for episode in episodes if not episode["success"]),
        "mean_steps": sum(episode["steps"] for episode in episodes) / rate.count,
        "mean_replans": sum(episode["replans"] for episode in episodes) / rate.count,
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
