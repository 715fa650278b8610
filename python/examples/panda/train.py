"""Rebuilds the networks, from state and from pixels. Run it again after a stop, and it goes on.

python train.py WORK; python run.py pixels --models WORK
"""

from __future__ import annotations

import argparse
from pathlib import Path

from table import SIGHTS, scenario_for

import subgoal

# Most give two demonstrations.
EPISODES = 170


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sights", nargs="+", choices=SIGHTS, default=SIGHTS)
    arguments = parser.parse_args()
    for sight in arguments.sights:
        out = arguments.work / f"demonstrations-{sight}"
        shown = subgoal.record_demonstrations(scenario_for(sight), episodes=EPISODES, out=out)
        print(sight, subgoal.train_policy(shown, out=arguments.work / sight).report, flush=True)
        print(sight, subgoal.train_monitor(shown, out=arguments.work / f"{sight}-monitor").report, flush=True)


if __name__ == "__main__":
    main()
