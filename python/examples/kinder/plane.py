"""Distances in the plane, compiled with Numba.

A rectangle is `[x, y, theta, width, height]`, about its centre. The robot's configuration is `[x, y, theta, arm]`. A
load is the rectangle that it holds, in the gripper's frame, and has no width if it holds nothing.
"""

from __future__ import annotations

from math import cos, hypot, pi, sin
from typing import NamedTuple, TypeAlias

import numpy as np
from numba import njit
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Rectangle: TypeAlias = tuple[float, float, float, float, float]

NO_LOAD = np.zeros(5)

# In metres: clearances are exact up to this, and no larger one is told.
FAR = 0.15


class Robot(NamedTuple):
    """A round base with an arm, which is from `radius` to `reach` long, and at its end a flat suction gripper.

    The base must stay below the line `north`, where a table may begin that the arm reaches over.
    """

    radius: float
    reach: float
    gripper_depth: float
    gripper_span: float
    north: float


@njit(cache=True)
def wrapped(angle: float) -> float:
    return (angle + pi) % (2 * pi) - pi


@njit(cache=True)
def rectangle(row: Vector) -> Rectangle:
    return row[0], row[1], row[2], row[3], row[4]


@njit(cache=True)
def in_frame(x: float, y: float, frame: Rectangle) -> tuple[float, float]:
    c, s = cos(frame[2]), sin(frame[2])
    return c * (x - frame[0]) + s * (y - frame[1]), c * (y - frame[1]) - s * (x - frame[0])


@njit(cache=True)
def distance_to(x: float, y: float, to: Rectangle) -> float:
    along, across = in_frame(x, y, to)
    return hypot(max(abs(along) - to[3] / 2, 0.0), max(abs(across) - to[4] / 2, 0.0))


@njit(cache=True)
def overhang(inner: Rectangle, outer: Rectangle, sign: float) -> float:
    """How far the far side of `inner`, or with a sign of -1 its near side, lies beyond a side of `outer`."""
    along, across = in_frame(inner[0], inner[1], outer)
    c, s = abs(cos(inner[2] - outer[2])), abs(sin(inner[2] - outer[2]))
    return max(
        abs(along) + (sign * (c * inner[3] + s * inner[4]) - outer[3]) / 2,
        abs(across) + (sign * (s * inner[3] + c * inner[4]) - outer[4]) / 2,
    )


@njit(cache=True)
def depth_inside(inner: Rectangle, outer: Rectangle) -> float:
    """The room between `inner` and the sides of `outer`. It is negative if `inner` sticks out."""
    return -overhang(inner, outer, 1.0)


@njit(cache=True)
def separation(one: Rectangle, other: Rectangle) -> float:
    """The widest gap along a separating axis. It is at most the distance, and negative if they overlap."""
    return max(overhang(one, other, -1.0), overhang(other, one, -1.0))


@njit(cache=True)
def carried(config: Vector, load: Vector) -> Rectangle:
    """Where the load is."""
    c, s, ahead = cos(config[2]), sin(config[2]), config[3] + load[0]
    x, y = config[0] + c * ahead - s * load[1], config[1] + s * ahead + c * load[1]
    return x, y, config[2] + load[2], load[3], load[4]


@njit(cache=True)
def load_of(config: Vector, thing: Vector) -> Vector:
    along, across = in_frame(thing[0], thing[1], (config[0], config[1], config[2], 0.0, 0.0))
    return np.array([along - config[3], across, thing[2] - config[2], thing[3], thing[4]])


@njit(cache=True)
def on_arm(config: Vector, start: float, end: float, span: float) -> Rectangle:
    """The rectangle that covers the arm's line from `start` to `end`, measured from the middle of the base."""
    middle = (start + end) / 2
    return config[0] + middle * cos(config[2]), config[1] + middle * sin(config[2]), config[2], end - start, span


@njit(cache=True)
def suction_zone(robot: Robot, config: Vector) -> Rectangle:
    """With the vacuum on, all that touches it is held."""
    return on_arm(config, config[3] + robot.gripper_depth, config[3] + 2 * robot.gripper_depth, robot.gripper_span)


@njit(cache=True)
def clearance(robot: Robot, config: Vector, load: Vector, obstacles: Vector) -> float:
    """The least room around the robot and its load. With a load, the suction zone must stay clear as well."""
    is_loaded, depth = load[3] > 0, robot.gripper_depth
    arm = on_arm(config, 0.0, config[3], depth / 2)
    gripper = on_arm(config, config[3] - depth / 2, config[3] + (2 if is_loaded else 0.5) * depth, robot.gripper_span)
    held, extent = carried(config, load), extent_of(robot, config[3], load)
    least = min(FAR, robot.north - config[1] - robot.radius)
    for row in range(len(obstacles)):
        obstacle = rectangle(obstacles[row])
        bound = extent + least + (obstacle[3] + obstacle[4]) / 2
        if abs(obstacle[0] - config[0]) > bound or abs(obstacle[1] - config[1]) > bound:
            continue
        distance = distance_to(config[0], config[1], obstacle)
        if distance > extent + least:
            continue
        least = min(least, distance - robot.radius, separation(gripper, obstacle), separation(arm, obstacle))
        if is_loaded:
            least = min(least, separation(held, obstacle))
        if least <= 0:
            break
    return least


@njit(cache=True)
def extent_of(robot: Robot, arm: float, load: Vector) -> float:
    """No part of the robot or its load is further than this from the middle of the base."""
    return arm + max(robot.gripper_span / 2, abs(load[0]) + abs(load[1]) / 2 + (load[3] + load[4]) / 2)
