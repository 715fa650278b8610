"""Draws four moments of an episode of each larger task, as the environment renders them.

python picture.py episodes.png
"""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path

import numpy as np
from acting import LOOP, SEARCH
from matplotlib import pyplot
from model import SKILLS
from numpy.typing import NDArray
from run import MODELS
from world import FLOORS, Clutter, ClutterWorld, environment

import subgoal

SHOWN = ["ClutteredStorage2D-b7", "ClutteredRetrieval2D-o25"]
MOMENTS = 4


class Photographed(ClutterWorld):
    """It keeps a picture of the start, and of each step in which a thing is taken or left."""

    def __init__(self, scenario: Clutter, case: subgoal.Case) -> None:
        super().__init__(environment(scenario.name), FLOORS[scenario.family], case)
        self.steps = itertools.count(1)
        self.pictures = [(0, self.env.unwrapped.render())]

    def act(self, action: NDArray[np.float32]) -> subgoal.WorldStatus:
        was_held, step = self.layout.held, next(self.steps)
        status = super().act(action)
        if self.layout.held != was_held:
            self.pictures.append((step, self.env.unwrapped.render()))
        return status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out

    policy, (case,) = subgoal.FlowPolicy.load(MODELS / "policy"), subgoal.cases("test", 1, seed=1)
    figure, rows = pyplot.subplots(len(SHOWN), MOMENTS, figsize=(11, 5), height_ratios=[3, 5], layout="constrained")
    for scenario, row in zip(map(Clutter, SHOWN), rows, strict=True):
        world, model = Photographed(scenario, case), MODELS / scenario.family
        agent = subgoal.Agent(SKILLS, policy, model=model, time=5, **SEARCH, **LOOP)
        agent.run(world, seed=case.agent_seed)
        for axes, moment in zip(row, np.linspace(0, len(world.pictures) - 1, MOMENTS), strict=True):
            step, picture = world.pictures[round(moment)]
            axes.imshow(picture)
            axes.set_title(f"step {step}" if step else scenario.name, fontsize=10)
            axes.set(xticks=[], yticks=[])
    figure.savefig(out, dpi=90)


if __name__ == "__main__":
    main()
