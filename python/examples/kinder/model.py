"""The skills, with their samplers and the quick model that stands in for the environment during a search.

The model takes a motion to end exactly where it should, if it finds a path. It knows nothing of the policy's errors.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import draws
from layout import Layout, steady
from paths import Query, find_path
from plane import Vector, carried

import subgoal

# The draws after which the model gives up on a path.
PATH_TRIES = 400


def draw_controls(layout: Layout, skill: str, thing: int, count: int, seed: int) -> Vector:
    robot, others, floor = layout.robot, layout.obstacles(but=thing), layout.floor
    if skill == "pick":
        return draws.grasps(robot, layout.things[thing], others, floor, count, seed)
    if skill == "stow":
        return draws.stowings(robot, layout.load, others, floor, layout.region, count, seed)
    return draws.parkings(robot, layout.config, layout.load, others, floor, count, seed)


def motion(layout: Layout, skill: str, thing: int, control: Sequence[float]) -> Query:
    """The motion that a subgoal asks for."""
    *target, room = control
    if skill == "pick":
        goal = draws.grasping(layout.robot, layout.things[thing], *target)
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
    things[thing] = carried(query.goal, layout.load)
    return replace(layout, config=query.goal, things=things, held=None)


def compile_kernels(layout: Layout) -> None:
    """Has numba compile all that a search calls, so that no search's time goes on that."""
    holding = replace(layout, held=layout.wanted[0])
    for skill in ("pick", "stow", "park"):
        draw_controls(holding, skill, layout.wanted[0], 1, 0)
    outcome(layout, "pick", layout.wanted[0], (0.0, 0.0, layout.robot.reach, draws.LEAST_ROOM))
    outcome(holding, "park", layout.wanted[0], (*layout.config, draws.LEAST_ROOM))
    layout.scene()


def sampler(scene: subgoal.Scene, call: subgoal.Call, count: int, seed: int) -> Vector:
    layout = Layout.of(scene)
    return draw_controls(layout, call.skill, layout.names.index(call.arguments[0]), count, seed)


def simulator(scene: subgoal.Scene, call: subgoal.Call, _seed: int) -> subgoal.Scene | None:
    layout, name = Layout.of(scene), call.arguments[0]
    thing = layout.names.index(name)
    after = outcome(layout, call.skill, thing, call.control)
    if after is None:
        return None
    (x, y, turn, arm), (thing_x, thing_y, thing_turn, *_) = after.config, after.things[thing]
    numbers = {("x", "robot"): x, ("y", "robot"): y, ("theta", "robot"): steady(turn), ("arm", "robot"): arm}
    numbers |= {("x", name): thing_x, ("y", name): thing_y, ("theta", name): steady(thing_turn)}
    wanted = [("wanted", layout.names[it]) for it in layout.wanted]
    return scene.replace(add=[*after.facts, *wanted], remove=scene.facts, numbers=numbers)


SKILLS = (
    subgoal.Skills.read(Path(__file__).with_name("skills.pddl"))
    .with_sampler(sampler)
    .with_simulator(simulator, noisy=False)
)
