"""The samplers: grasps, places in the goal's region, places anywhere else, and ways to touch a button.

Each gives up to `count` rows of control values at which the robot fits. Whether it can get there is left to the model.
Every row ends with the arm's length and with the room that the motion is to keep, which is at least `least`.
"""

from __future__ import annotations

from math import cos, exp, log, pi, sin

import numpy as np
from numba import njit
from paths import STEP, offset
from plane import (
    NO_LOAD,
    Robot,
    Vector,
    carried,
    clearance,
    depth_inside,
    load_of,
    on_arm,
    rectangle,
    separation,
    suction_zone,
    wrapped,
)

# In metres: the least and the most room that a motion is asked to keep.
LEAST_ROOM, MOST_ROOM = 0.002, 0.02

# The draws that are made for each row that is asked for.
TRIES = 150


@njit(cache=True)
def draw_arm(robot: Robot) -> float:
    return np.random.uniform(robot.radius, robot.reach)


@njit(cache=True)
def draw_room(least: float) -> float:
    return exp(np.random.uniform(log(min(least, MOST_ROOM)), log(MOST_ROOM)))


@njit(cache=True)
def grasping(robot: Robot, thing: Vector, angle: float, shift: float, arm: float) -> Vector:
    """The configuration that faces `thing` at `angle` to its own, and `shift` to the left of its centre.

    The arm's line is followed until the gripper is half way between touching the thing and being too far to hold it.
    """
    c, s, depth = cos(thing[2] + angle), sin(thing[2] + angle), robot.gripper_depth
    config = np.array([0.0, 0.0, thing[2] + angle, arm])
    near, far = 0.0, thing[3] + thing[4] + robot.gripper_span
    for _ in range(14):
        back = (near + far) / 2
        config[0], config[1] = thing[0] - (arm + back) * c - shift * s, thing[1] - (arm + back) * s + shift * c
        if separation(on_arm(config, 0.0, arm + 1.25 * depth, robot.gripper_span), rectangle(thing)) > 0:
            far = back
        else:
            near = back
    return config


@njit(cache=True)
def placing(load: Vector, x: float, y: float, theta: float, arm: float) -> Vector:
    """The configuration that puts the load at a pose."""
    c, s, ahead = cos(theta - load[2]), sin(theta - load[2]), arm + load[0]
    return np.array([x - c * ahead + s * load[1], y - s * ahead - c * load[1], theta - load[2], arm])


@njit(cache=True)
def is_on(config: Vector, floor: Vector) -> bool:
    return bool(depth_inside((config[0], config[1], 0.0, 0.0, 0.0), rectangle(floor)) >= 0)


@njit(cache=True)
def fits(robot: Robot, config: Vector, load: Vector, others: Vector, floor: Vector, room: float) -> bool:
    """Whether the robot stands on the floor, it and its load have room, and it could leave the load there."""
    if not is_on(config, floor) or clearance(robot, config, load, others) < room:
        return False
    left = np.array(carried(config, load)).reshape(1, 5)
    return clearance(robot, config, NO_LOAD, left) > LEAST_ROOM


@njit(cache=True)
def grasps(robot: Robot, thing: Vector, others: Vector, floor: Vector, least: float, count: int, seed: int) -> Vector:
    """Rows of `[angle, shift, arm, room]`. Three in four face a side squarely, the longer sides the more often."""
    np.random.seed(seed)
    rows, found = np.empty((count, 4)), 0
    for _ in range(TRIES * count):
        if np.random.random() < 0.75:
            faces_width = np.random.random() < thing[3] / (thing[3] + thing[4])
            angle = wrapped(pi * np.random.randint(2) + (pi / 2 if faces_width else 0.0))
        else:
            angle = np.random.uniform(-pi, pi)
        shift = np.random.uniform(-0.4, 0.4) * (abs(sin(angle)) * thing[3] + abs(cos(angle)) * thing[4])
        arm, room = draw_arm(robot), draw_room(least)
        config = grasping(robot, thing, angle, shift, arm)
        if (
            clearance(robot, config, NO_LOAD, others) >= room
            and fits(robot, config, load_of(config, thing), others, floor, 1e-4)
            and separation(suction_zone(robot, config), rectangle(thing)) < -LEAST_ROOM
        ):
            rows[found] = angle, shift, arm, room
            found += 1
            if found == count:
                break
    return rows[:found]


@njit(cache=True)
def stowings(
    robot: Robot, load: Vector, others: Vector, floor: Vector, region: Vector, least: float, count: int, seed: int
) -> Vector:
    """Rows of `[x, y, theta, arm, room]`, square to the region. Most are pushed on until they are about to touch."""
    np.random.seed(seed)
    rows, found = np.empty((count, 5)), 0
    c, s = cos(region[2]), sin(region[2])
    for _ in range(TRIES * count):
        turns, arm, room = np.random.randint(4), draw_arm(robot), draw_room(least)
        width, height = (load[3], load[4]) if turns % 2 == 0 else (load[4], load[3])
        spare_along, spare_across = (region[3] - width) / 2 - room, (region[4] - height) / 2 - room
        if min(spare_along, spare_across) < 0:
            continue
        along, across = spare_along * np.random.uniform(-1, 1), spare_across * np.random.uniform(-1, 1)
        x, y = region[0] + c * along - s * across, region[1] + s * along + c * across
        theta = region[2] + turns * pi / 2
        config = placing(load, x, y, theta, arm)
        if not fits(robot, config, load, others, floor, room):
            continue
        if np.random.random() < 0.75:
            direction = region[2] + pi / 2 * round((config[2] - region[2]) / (pi / 2))
            push = 0.01 * np.array([cos(direction), sin(direction), 0.0, 0.0])
            while depth_inside(carried(config + push, load), rectangle(region)) >= room and fits(
                robot, config + push, load, others, floor, room
            ):
                config += push
        x, y = carried(config, load)[:2]
        rows[found] = x, y, wrapped(theta), arm, room
        found += 1
        if found == count:
            break
    return rows[:found]


@njit(cache=True)
def parkings(
    robot: Robot, now: Vector, load: Vector, others: Vector, floor: Vector, least: float, count: int, seed: int
) -> Vector:
    """Rows of `[x, y, theta, arm, room]` around the robot. The first tries ask for more room around the load."""
    np.random.seed(seed)
    rows, found = np.empty((count, 5)), 0
    for _ in range(count):
        for attempt in range(TRIES):
            x, y = np.random.normal(now[0], 5 * robot.radius), np.random.normal(now[1], 5 * robot.radius)
            config, room = np.array([x, y, np.random.uniform(-pi, pi), draw_arm(robot)]), draw_room(least)
            if fits(robot, config, load, others, floor, room + robot.radius * max(0.0, 1 - 2 * attempt / TRIES)):
                x, y, theta = carried(config, load)[:3]
                rows[found] = x, y, wrapped(theta), config[3], room
                found += 1
                break
    return rows[:found]


@njit(cache=True)
def touching(robot: Robot, now: Vector, load: Vector, button: Vector) -> Vector:
    """A configuration that has the base, the gripper or some part of the load well within the button."""
    config = np.array([0.0, 0.0, wrapped(np.random.normal(now[2], 4 * np.random.random() ** 2)), draw_arm(robot)])
    part, side = np.random.randint(4 if load[3] > 0 else 2), np.random.uniform(-pi, pi)
    if part == 0:
        x, y = robot.radius * cos(side), robot.radius * sin(side)
    elif part == 1:
        x, y = on_arm(config, config[3], config[3], 0.0)[:2]
    else:
        x, y, turn, _, length = carried(config, load)
        along = length * min(0.5, max(-0.5, np.random.uniform(-0.6, 0.6)))
        x, y = x - along * sin(turn), y + along * cos(turn)
    off, side = 0.7 * button[2] * np.random.random(), np.random.uniform(-pi, pi)
    config[0], config[1] = button[0] + off * cos(side) - x, button[1] + off * sin(side) - y
    return config


@njit(cache=True)
def presses(
    robot: Robot,
    now: Vector,
    load: Vector,
    others: Vector,
    floor: Vector,
    button: Vector,
    least: float,
    count: int,
    seed: int,
) -> Vector:
    """Rows of `[x, y, theta, arm, room]` for the robot itself. Each is the nearest of many that were tried."""
    np.random.seed(seed)
    rows, steps = np.empty((count, 5)), np.full(count, np.inf)
    for attempt in range(4 * TRIES * count):
        config, room, row = touching(robot, now, load, button), draw_room(least), attempt % count
        away = np.abs(offset(now, config) / STEP).max()
        if away < steps[row] and is_on(config, floor) and clearance(robot, config, load, others) >= room:
            rows[row, :4], rows[row, 4], steps[row] = config, room, away
    found: Vector = rows[steps < np.inf]
    return found
