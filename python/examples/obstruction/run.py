"""Plays KinDER's Obstruction3D-o4. An episode is won if the environment terminates, with no collision, in 400 steps.

pip install kindergarden==0.2.5; python run.py --episodes 100 --seed 0
"""

from __future__ import annotations

import argparse
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from world import Clearing

import subgoal

HERE = Path(__file__).parent
SEARCH: dict[str, Any] = {"width": 16, "budget": 256, "batch": 4}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a folder that keeps each episode, to go on after a stop")
    parser.add_argument("--models", type=Path, default=HERE / "models", help="from train.py")
    parser.add_argument("--study", type=Path, metavar="OUT", help="run study.toml into this folder instead")
    arguments, scenario = parser.parse_args(), Clearing()
    try:
        if arguments.study:
            study = subgoal.run_study(
                HERE / "study.toml", arguments.study, scenarios=[scenario], processes=os.cpu_count()
            )
            print("", *study, sep="\n")
            return
        policy = subgoal.FlowPolicy.load(arguments.models / "policy")
        agent = subgoal.Agent(scenario.skills, policy, model=arguments.models / "value", **SEARCH)
        results = agent.evaluate(scenario, episodes=arguments.episodes, seed=arguments.seed, out=arguments.out)
    except subgoal.InputError as error:
        parser.error(str(error))
    summary = {"episodes": results.rate.count, "successes": results.rate.hits, "interval": results.rate.interval}
    calibration = results.calibration and asdict(results.calibration)
    # pybullet leaves its warnings with no end of line.
    print("\n" + json.dumps(summary | {"endings": results.endings, "calibration": calibration}))


if __name__ == "__main__":
    main()
