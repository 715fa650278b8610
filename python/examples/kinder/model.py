"""The skills, with their samplers and the quick model that stands in for the environment during a search.

The model takes a motion to end exactly where it should, if it finds a path. It knows nothing of the policy's errors.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import draws
import numpy as np
from layout import Layout, steady
from paths import Query, find_path
from plane import Vector, carried

import subgoal

# The draws after which the model gives up on a path.
PATH_TRIES = 400

# A motion keeps so many standard deviations of room.
DEVIATIONS = 3


def draw_controls(layout: Layout, skill: str, thing: int, count: int, seed: int) -> Vector:
    """`thing` is a button's number if the skill is `press`."""
    robot, floor, wanted = layout.robot, layout.floor, (draws.LEAST_ROOM + DEVIATIONS * layout.deviation, count, seed)
    if skill == "pick":
        return draws.grasps(robot, layout.handle(thing), layout.obstacles(but=thing), floor, *wanted)
    others = layout.obstacles(but=layout.held)
    if skill == "stow":
        return draws.stowings(robot, layout.load, others, floor, layout.region, *wanted)
    if skill == "press":
        return draws.presses(robot, layout.config, layout.load, others, floor, layout.buttons[thing], *wanted)
    return draws.parkings(robot, layout.config, layout.load, others, floor, *wanted)


def motion(layout: Layout, skill: str, thing: int, control: Sequence[float]) -> Query:
    """The motion that a subgoal asks for."""
    *target, room = control
    if skill == "pick":
        goal = draws.grasping(layout.robot, layout.handle(thing), *target)
    elif skill == "press":
        goal = np.array(target)
    else:
        goal = draws.placing(layout.load, *target)
    return Query(layout.robot, layout.load, layout.obstacles(but=layout.held), layout.config, goal, room)


def outcome(layout: Layout, skill: str, thing: int, control: Sequence[float]) -> Layout | None:
    """The layout after a subgoal, or None if no path is found for it."""
    query = motion(layout, skill, thing, control)
    if len(find_path(query, PATH_TRIES)) == 0:
        return None
    if skill == "pick":
        return replace(layout, config=query.goal, held=thing)
    things = layout.things.copy()
    if layout.held is not None:
        things[layout.held] = carried(query.goal, layout.load)
    if skill == "press":
        return replace(layout, config=query.goal, things=things, pressed=layout.pressed | {thing})
    return replace(layout, config=query.goal, things=things, held=None)


def compile_kernels(layout: Layout) -> None:
    """Has numba compile all that a search calls, so that no search's time goes on that."""
    holding = replace(layout, held=0)
    for skill in ("pick", "park", "press" if len(layout.buttons) else "stow"):
        draw_controls(holding, skill, 0, 1, 0)
    outcome(layout, "pick", 0, (0.0, 0.0, layout.robot.reach, draws.LEAST_ROOM))
    outcome(holding, "park", 0, (*layout.config, draws.LEAST_ROOM))
    layout.scene()


def sampler(scene: subgoal.Scene, call: subgoal.Call, count: int, seed: int) -> Vector:
    layout = Layout.of(scene)
    return draw_controls(layout, call.skill, layout.index(call.arguments[0]), count, seed)


def simulator(scene: subgoal.Scene, call: subgoal.Call, _seed: int) -> subgoal.Scene | None:
    layout = Layout.of(scene)
    after = outcome(layout, call.skill, layout.index(call.arguments[0]), call.control)
    if after is None:
        return None
    x, y, turn, arm = after.config
    numbers = {("x", "robot"): x, ("y", "robot"): y, ("theta", "robot"): steady(turn), ("arm", "robot"): arm}
    if layout.held is not None:
        name, (x, y, turn, *_) = layout.names[layout.held], after.things[layout.held]
        numbers |= {("x", name): x, ("y", name): y, ("theta", name): steady(turn)}
    return scene.replace(add=[*after.facts, *layout.lasting_facts], remove=scene.facts, numbers=numbers)


SKILLS, BUTTON_SKILLS = (
    subgoal.Skills.read(Path(__file__).with_name(name)).with_sampler(sampler).with_simulator(simulator, noisy=False)
    for name in ("skills.pddl", "buttons.pddl")
)
