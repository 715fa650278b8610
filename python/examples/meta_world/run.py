"""Records Meta-World's scripted experts, trains on them, and runs the loop on goals that no training saw.

pip install metaworld; python run.py MODELS_DIR

Networks that the folder already holds are used again.
"""

from __future__ import annotations

import argparse
import itertools
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from tasks import TASKS, Knocked, Task, observe

import subgoal
from subgoal.gym import GymWorld

SKILLS = subgoal.Skills.read(Path(__file__).with_name("skills.pddl"))

# Each seed gives 50 goals. Tests use the seeds from 0 on.
DEMONSTRATED, DEMONSTRATED_KNOCKED = range(100, 102), range(102, 104)
LOGGED, LOGGED_KNOCKED, CALIBRATION = range(200, 201), range(201, 202), range(300, 301)

# The actions in a chunk, and those that are run from one. The experts react at every step, so chunks are short.
CHUNK, RUN = 8, 4

# The deviation of the noise on a recorded expert's actions, which takes it off its usual way and shows the way back.
NOISE = 0.25


def record(task: Task, world: GymWorld, rng: np.random.Generator) -> list[subgoal.Demonstration]:
    """The expert's episode if it succeeds, cut wherever the subgoal changes or a knock comes."""
    shown: list[tuple[int | None, Any, Any]] = []
    noise, status = NOISE * rng.random(), "open"
    while status == "open":
        action = np.clip(task.expert.get_action(world.observation), -1, 1)
        is_knocking = isinstance(world.env, Knocked) and world.env.is_knocking
        shown.append((None if is_knocking else task.progress(world.observation), world.observation, action))
        status = world.act(action + np.append(rng.normal(0, noise, 3), 0))
    demonstrations = []
    for stage, places in itertools.groupby(range(len(shown)), lambda place: shown[place][0]):
        if stage is None or status != "goal":
            continue
        own, demonstration = list(places), subgoal.Demonstration()
        after = itertools.takewhile(lambda step: (step[0] or 0) > stage, shown[own[-1] + 1 :][:CHUNK])  # noqa: B023
        for progress, observation, action in [*shown[own[0] : own[-1] + 1], *after]:
            demonstration.add(observe(observation, task.stages[stage].subgoal), action, done=progress != stage)
        demonstrations.append(demonstration)
    return demonstrations


def both(task: Task, calm: range, knocked: range) -> Iterable[GymWorld]:
    return itertools.chain(task.worlds(calm, knocked=False), task.worlds(knocked, knocked=True))


def log(task: Task, world: GymWorld, policy: subgoal.FlowPolicy, seed: int) -> list[dict[str, Any]]:
    """The policy's tries at one subgoal after another, as episodes. A setback is in no skill's effect, so the log is
    cut off before one and starts anew after it."""
    episodes: list[dict[str, Any]] = [{"scene": world.scene(), "steps": [], "end": "cutoff"}]
    status = "open"
    while status == "open":
        before = task.progress(world.observation)
        wanted = task.stages[before].subgoal
        while status == "open" and task.progress(world.observation) == before:
            seed += 1
            for action in policy.draw(world.observe(wanted), seed=seed)[0, :RUN]:
                if (status := world.act(action)) != "open" or task.progress(world.observation) != before:
                    break
        after = len(task.stages) if status == "goal" else task.progress(world.observation)
        if status == "cutoff":
            break
        if status == "failed":
            episodes[-1]["steps"].append({"subgoal": wanted})
            episodes[-1]["end"] = "failure"
        elif after == before + 1:
            episodes[-1]["steps"].append(
                {"subgoal": wanted, "scene": task.describe(world.observation, status == "goal")}
            )
            episodes[-1]["end"] = "goal" if status == "goal" else "cutoff"
        else:
            episodes.append({"scene": world.scene(), "steps": [], "end": "cutoff"})
    return [episode for episode in episodes if episode["steps"]]


def networks(task: Task, folder: Path) -> tuple[subgoal.FlowPolicy, subgoal.Model]:
    if not (folder / "policy/manifest.json").exists():
        rng = np.random.default_rng(0)
        shown = [it for world in both(task, DEMONSTRATED, DEMONSTRATED_KNOCKED) for it in record(task, world, rng)]
        subgoal.train_policy(shown, chunk=CHUNK, steps=6000, out=folder / "policy")
    policy = subgoal.FlowPolicy.load(folder / "policy")
    if not (folder / "value/manifest.json").exists():
        worlds = enumerate(both(task, LOGGED, LOGGED_KNOCKED))
        episodes = [it for number, world in worlds for it in log(task, world, policy, 1000 * number)]
        subgoal.train_value(SKILLS, episodes, risk="learned", steps=600, out=folder / "value")
    return policy, subgoal.Model.load(folder / "value")


def expert_succeeds(task: Task, world: GymWorld) -> bool:
    while world.act(task.expert.get_action(world.observation)) == "open":
        pass
    return world.success


def measure(task: Task, folder: Path, seeds: range) -> list[subgoal.Rate]:
    policy, model = networks(task, folder / task.name)
    settings: dict[str, Any] = {"model": model, "chunk": RUN, "interval": 2, "timeout": 120, "budget": 64}
    # The facts are thresholds, which a learned done signal crosses a step early or late.
    settings["done_by_scene"] = True
    agent = subgoal.Agent(SKILLS, policy, **settings)
    thresholds = agent.calibrate(itertools.islice(task.worlds(CALIBRATION, knocked=False), 25), false_alarms=0.02)
    fixed = subgoal.Agent(SKILLS, policy, replans=None, thresholds=thresholds, **settings)

    def loop(agent: subgoal.Agent, knocked: bool) -> subgoal.Rate:
        def succeeds(seed: int, world: GymWorld) -> bool:
            agent.run(world, seed=seed)
            return world.success

        return subgoal.Rate.of(itertools.starmap(succeeds, enumerate(task.worlds(seeds, knocked=knocked))))

    def expert(knocked: bool) -> subgoal.Rate:
        return subgoal.Rate.of(expert_succeeds(task, world) for world in task.worlds(seeds, knocked=knocked))

    return [expert(False), loop(agent, False), expert(True), loop(agent, True), loop(fixed, True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--task", choices=[task.name for task in TASKS], help="default: all")
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 2], metavar=("FIRST", "END"))
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="metaworld")
    print("| task | expert | our loop | expert, knocked | our loop, knocked | the same, with no replanning |")
    for task in TASKS:
        if arguments.task in (None, task.name):
            rates = measure(task, arguments.folder, range(*arguments.seeds))
            print("|", " | ".join(map(str, [task.name, *rates])), "|", flush=True)


if __name__ == "__main__":
    main()
