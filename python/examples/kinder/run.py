"""Plays a task of KinDER. An episode is won when the environment terminates, within 1,000 control steps.

pip install kindergarden==0.2.5 numba; python run.py ClutteredStorage2D-b3 --episodes 100 --seed 0
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from acting import PLANNING_SECONDS, SEARCH, is_won_within, loop_for, policy_name
from model import compile_kernels
from world import Clutter

import subgoal

MODELS = Path(__file__).with_name("models")
CLUTTERED = ["ClutteredStorage2D-b3", "ClutteredStorage2D-b7", "ClutteredRetrieval2D-o10", "ClutteredRetrieval2D-o25"]
TASKS = [*CLUTTERED, "StickButton2D-b5", "StickButton2D-b10"]

# With more, single readings no longer tell whether the vacuum is on or a button is pressed.
MOST_NOISE = 0.1


def agent_for(scenario: Clutter, arguments: argparse.Namespace) -> subgoal.Agent:
    policy = subgoal.FlowPolicy.load(arguments.models / policy_name(scenario.family))
    loop = loop_for(scenario.family, scenario.noise)
    if arguments.planner == "bilevel":
        import bilevel

        planner = partial(bilevel.plan, bilevel.TUNED[scenario.name], arguments.time)
        return subgoal.Agent(scenario.skills, policy, planner=planner, time=arguments.time, **loop)
    model = arguments.models / scenario.family if arguments.planner == "learned" else None
    return subgoal.Agent(
        scenario.skills, policy, model=model, width=arguments.width, time=arguments.time, **SEARCH, **loop
    )


def summary_of(results: subgoal.Results) -> dict[str, Any]:
    episodes = [asdict(episode) for episode in results.episodes]
    return {
        "episodes": results.rate.count,
        "successes": results.rate.hits,
        "interval": results.rate.interval,
        "endings": results.endings,
        "successes_within_planning_seconds": {
            seconds: sum(is_won_within(episode, seconds) for episode in episodes) for seconds in PLANNING_SECONDS
        },
        "median_planning_seconds": statistics.median(episode.search_seconds for episode in results.episodes),
    }


def width(text: str) -> int | str:
    return text if text == "auto" else int(text)


def parser() -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("task", choices=TASKS)
    flags.add_argument("--episodes", type=int, default=100)
    flags.add_argument("--seed", type=int, default=0)
    flags.add_argument(
        "--noise", type=float, default=0.0, help="the deviation of every number that is seen (default: 0)"
    )
    flags.add_argument("--out", type=Path, help="a folder that keeps each episode, to go on after a stop")
    flags.add_argument("--models", type=Path, default=MODELS, help="from train.py (default: the shipped ones)")
    flags.add_argument(
        "--planner",
        choices=["learned", "heuristic", "bilevel"],
        default="learned",
        help="the search with its value network or without it, or bilevel-planning==0.1.4",
    )
    flags.add_argument("--time", type=float, default=5.0, help="the most seconds of one search (default: 5)")
    flags.add_argument("--width", type=width, default="auto", help="the subgoals drawn for each state (default: auto)")
    flags.add_argument("--report", type=Path, help="write a replay of episode 0 to this HTML file")
    return flags


def main() -> None:
    flags = parser()
    arguments = flags.parse_args()
    if arguments.episodes < 1 or not arguments.time > 0 or not 0 <= arguments.noise <= MOST_NOISE:
        flags.error(f"--episodes is 1 or more, --time is above 0, and --noise is from 0 to {MOST_NOISE}")

    scenario = Clutter(arguments.task, arguments.noise)
    try:
        agent, [first] = agent_for(scenario, arguments), subgoal.cases("test", 1, seed=arguments.seed)
        compile_kernels(scenario.world(first).layout)
        if arguments.report:
            agent.run(scenario.world(first), seed=first.agent_seed, report=arguments.report)
        results = agent.evaluate(
            scenario,
            episodes=arguments.episodes,
            seed=arguments.seed,
            out=arguments.out,
            progress=lambda episode: print(json.dumps(asdict(episode)), flush=True),
        )
    except subgoal.InputError as error:
        flags.error(str(error))
    print(results, file=sys.stderr)
    print(json.dumps(summary_of(results)))


if __name__ == "__main__":
    main()
