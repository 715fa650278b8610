"""A Panda puts a cube on a plate, from the simulator's state or from its wrist camera.

pip install pybullet "subgoal[hub]"; python run.py pixels --episodes 100
"""

from __future__ import annotations

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike
from table import SIGHTS, SKILLS, scenario_for

import subgoal


@dataclass(frozen=True)
class Foreign:
    """A policy that tells the loop only its chunks and its done signal, as a remote one does. They run whole."""

    policy: subgoal.FlowPolicy

    def draw(self, observation: subgoal.Observation, count: int, seed: int) -> ArrayLike:
        return self.policy.draw(observation, count, seed)

    def done(self, observation: subgoal.Observation) -> float:
        return self.policy.done(observation)


def agent_for(arguments: argparse.Namespace) -> subgoal.Agent:
    policy = subgoal.FlowPolicy.load(arguments.models / arguments.sight)
    options = subgoal.Acting(chunk=arguments.chunk, gate=not arguments.no_gate)
    if not arguments.foreign:
        return subgoal.Agent(SKILLS, policy, **options)
    monitor = subgoal.LearnedMonitor.load(arguments.models / f"{arguments.sight}-monitor")
    return subgoal.Agent(SKILLS, Foreign(policy), monitor=monitor, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sight", choices=SIGHTS)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--disturb", action="store_true", help="the cube and the plate slide now and then")
    parser.add_argument("--chunk", type=int, help="the most actions to run from a chunk (default: as trained)")
    parser.add_argument("--no-gate", action="store_true")
    parser.add_argument("--foreign", action="store_true", help="treat the policy as another's, with a separate monitor")
    parser.add_argument("--models", type=Path, default=Path(__file__).with_name("models"), help="from train.py")
    arguments = parser.parse_args()
    try:
        agent, scenario = agent_for(arguments), scenario_for(arguments.sight)
        results = agent.evaluate(scenario, episodes=arguments.episodes, seed=arguments.seed, disturb=arguments.disturb)
    except subgoal.InputError as error:
        parser.error(str(error))
    rate, steps = results.rate, sum(episode.steps for episode in results.episodes) / arguments.episodes
    print(json.dumps({"episodes": rate.count, "successes": rate.hits, "interval": rate.interval, "mean_steps": steps}))


if __name__ == "__main__":
    main()
