"""Rebuilds the policy and the value network. Run it again after a stop, and it goes on.

python train.py WORK; python run.py --models WORK
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from run import SEARCH
from world import Clearing

import subgoal

DEMONSTRATED = 60

# The episodes of each round, and the share of their tries that explore. The first round has no model.
ROUNDS = [(250, 0.3), (150, 0.15)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    work, scenario = parser.parse_args().work, Clearing()
    if not (work / "policy/manifest.json").exists():
        shown = subgoal.record_demonstrations(scenario, episodes=DEMONSTRATED, out=work / "demonstrations")
        print(subgoal.train_policy(shown, out=work / "policy").report, flush=True)
    policy, model = subgoal.FlowPolicy.load(work / "policy"), None
    log: list[dict[str, Any]] = []
    for number, (episodes, explore) in enumerate(ROUNDS):
        agent = subgoal.Agent(scenario.skills, policy, model=model, **SEARCH)
        log += agent.record(scenario, episodes=episodes, seed=number, explore=explore, out=work / "episodes")
        model = work / ("value" if number + 1 == len(ROUNDS) else f"round-{number}")
        if not (model / "manifest.json").exists():
            print(subgoal.train_value(scenario.skills, log, risk="learned", out=model).report, flush=True)


if __name__ == "__main__":
    main()
