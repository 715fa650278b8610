"""Plays a task of KinDER. An episode is won when the environment terminates, within 1,000 control steps.

pip install kindergarden==0.2.5 numba; python run.py ClutteredStorage2D-b3 --episodes 100 --seed 0
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from acting import LOOP, PLANNING_SECONDS, SEARCH, Played, is_won_within
from model import SKILLS, compile_kernels
from world import Clutter, ClutterWorld

import subgoal

MODELS = Path(__file__).with_name("models")
TASKS = ["ClutteredStorage2D-b3", "ClutteredStorage2D-b7", "ClutteredRetrieval2D-o10", "ClutteredRetrieval2D-o25"]


def play(agent: subgoal.Agent, report: Path | None, world: ClutterWorld, case: subgoal.Case) -> Played:
    run = agent.run(world, seed=case.agent_seed, report=report if case.episode == 0 else None)
    return Played(run.stop, run.steps, run.replans, run.stats["search"]["seconds"])


def player_for(scenario: Clutter, arguments: argparse.Namespace) -> Callable[[ClutterWorld, subgoal.Case], Played]:
    policy = subgoal.FlowPolicy.load(arguments.models / "policy")
    if arguments.planner == "bilevel":
        import bilevel

        return partial(bilevel.play, policy, bilevel.TUNED[scenario.name], arguments.time)
    model = arguments.models / scenario.family if arguments.planner == "learned" else None
    agent = subgoal.Agent(SKILLS, policy, model=model, width=arguments.width, time=arguments.time, **SEARCH, **LOOP)
    return partial(play, agent, arguments.report)


def summary_of(episodes: list[dict[str, Any]]) -> dict[str, Any]:
    rate = subgoal.Rate.of(episode["success"] for episode in episodes)
    return {
        "episodes": rate.count,
        "successes": rate.hits,
        "interval": rate.interval,
        "losses": Counter(episode["stop"] for episode in episodes if not episode["success"]),
        "successes_within_planning_seconds": {
            seconds: sum(is_won_within(episode, seconds) for episode in episodes) for seconds in PLANNING_SECONDS
        },
        "median_planning_seconds": statistics.median(episode["planning_seconds"] for episode in episodes),
    }


def width(text: str) -> int | str:
    return text if text == "auto" else int(text)


def parser() -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("task", choices=TASKS)
    flags.add_argument("--episodes", type=int, default=100)
    flags.add_argument("--seed", type=int, default=0)
    flags.add_argument("--start", type=int, default=0, help="the first episode's number, to go on after a stop")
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
    if arguments.episodes < 1 or min(arguments.seed, arguments.start) < 0:
        flags.error("--episodes is 1 or more, and --seed and --start are 0 or more")
    if not arguments.time > 0:
        flags.error("--time is above 0")
    if arguments.report and arguments.planner == "bilevel":
        flags.error("--report shows a search of our own, so it does not go with --planner bilevel")

    scenario = Clutter(arguments.task)
    episodes: list[dict[str, Any]] = []
    try:
        player = player_for(scenario, arguments)
    except subgoal.InputError as error:
        flags.error(str(error))
    for case in subgoal.cases(
        "test", range(arguments.start, arguments.start + arguments.episodes), seed=arguments.seed
    ):
        world = scenario.world(case)
        if not episodes:
            compile_kernels(world.layout)
        played = player(world, case)
        stop = "step-limit" if played.stop == "failed" else played.stop
        episodes.append({"episode": case.episode, "success": world.success, **played._replace(stop=stop)._asdict()})
        print(json.dumps(episodes[-1]), flush=True)

    print(f"{arguments.task}: {subgoal.Rate.of(episode['success'] for episode in episodes)}", file=sys.stderr)
    print(json.dumps(summary_of(episodes)))


if __name__ == "__main__":
    main()
