"""Rebuilds a policy from the scripted demonstrator, on tasks that are drawn at random and never the official ones.

python train.py puzzle WORK; python run.py puzzle-4x6 --models WORK

Run it again after a stop, and it goes on from the recordings and the checkpoint in WORK.
"""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path

from run import scenario_of

import subgoal

# For each family: the task that is recorded, its episodes, and the gradient steps.
RECIPES = {"puzzle": ("puzzle-4x6", 60, 6000), "cubes": ("cube-octuple", 120, 20_000)}

# The actions in a chunk. The demonstrators react at every step, so chunks are short.
CHUNK = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("family", choices=RECIPES)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="gymnasium|glfw")

    task, episodes, steps = RECIPES[arguments.family]
    folder = arguments.work / arguments.family
    shown = subgoal.record_demonstrations(scenario_of(task), episodes=episodes, out=folder / "demonstrations")
    policy = subgoal.train_policy(shown, chunk=CHUNK, steps=steps, threads=1, out=folder / "policy")
    print(policy.report)


if __name__ == "__main__":
    main()
