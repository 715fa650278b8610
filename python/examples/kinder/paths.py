"""Paths around obstacles, by RRT-Connect."""

from __future__ import annotations

from math import cos, hypot, pi, sin
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from plane import Robot, Vector, clearance, extent_of, wrapped

# In metres: the most that a tree grows at once, and the least that a motion moves between two checks.
GROWTH, FINEST = 0.25, 0.004

# Near an end that has less room than is asked for, the room that is needed grows by this for each metre from it.
RELIEF = 0.05

# The most that one control step changes each number of a configuration.
STEP = np.array([0.05, 0.05, pi / 16, 0.1])


class Query(NamedTuple):
    """A motion to find, which keeps `room` on all sides as far as its ends allow."""

    robot: Robot
    load: Vector
    obstacles: Vector
    start: Vector
    goal: Vector
    room: float


@njit(cache=True)
def offset(start: Vector, end: Vector) -> Vector:
    difference = end - start
    difference[2] = wrapped(difference[2])
    return difference


@njit(cache=True)
def sweep(one: Vector, other: Vector, extent: float) -> float:
    """The furthest that a point within `extent` of the base moves between two configurations."""
    turn = abs(other[2] - one[2])
    if turn > pi:
        turn = abs(wrapped(turn))
    return float(hypot(other[0] - one[0], other[1] - one[1]) + extent * turn + abs(other[3] - one[3]))


@njit(cache=True)
def free_share(query: Query, rooms: tuple[float, float], start: Vector, end: Vector) -> float:
    """How much of a straight motion keeps its room. `rooms` are those that the query's two ends have."""
    extent = extent_of(query.robot, max(start[3], end[3]), query.load)
    length, way, config = max(sweep(start, end, extent), 1e-9), offset(start, end), start.copy()
    free, share = 0.0, 0.0
    while True:
        for axis in range(4):
            config[axis] = start[axis] + share * way[axis]
        near_start = 0.7 * rooms[0] + RELIEF * sweep(config, query.start, extent)
        near_goal = 0.7 * rooms[1] + RELIEF * sweep(config, query.goal, extent)
        spare = clearance(query.robot, config, query.load, query.obstacles) - min(query.room, near_start, near_goal)
        if spare < 0:
            return free
        if share == 1:
            return 1.0
        free, share = share, min(1.0, share + max(spare, FINEST) / length)


@njit(cache=True)
def rooms_at_ends(query: Query) -> tuple[float, float]:
    robot, load, obstacles = query.robot, query.load, query.obstacles
    return clearance(robot, query.start, load, obstacles), clearance(robot, query.goal, load, obstacles)


class Tree(NamedTuple):
    """Configurations, the number of each one's parent, and in `size[0]` how many are in use."""

    configs: Vector
    parents: NDArray[np.int64]
    size: NDArray[np.int64]


@njit(cache=True)
def extend(query: Query, rooms: tuple[float, float], tree: Tree, parent: int, target: Vector) -> float:
    """Grows the tree from `parent` towards `target` for as long as that is free, and returns the share that was."""
    start = tree.configs[parent]
    share = free_share(query, rooms, start, target)
    if share > 0:
        # A configuration that is hard against an obstacle would be a poor one to go on from.
        tree.configs[tree.size[0]] = start + (share if share == 1 else 0.7 * share) * offset(start, target)
        tree.parents[tree.size[0]] = parent
        tree.size[0] += 1
    return share


@njit(cache=True)
def planted(query: Query, rooms: tuple[float, float], root: Vector, capacity: int) -> Tree:
    """A tree that has drawn in the arm and backed out, which is the way out of most tight places."""
    tree = Tree(np.empty((capacity, 4)), np.full(capacity, -1), np.ones(1, np.int64))
    tree.configs[0] = root
    extend(query, rooms, tree, 0, np.array([root[0], root[1], root[2], query.robot.radius]))
    back = -query.robot.radius * np.array([cos(root[2]), sin(root[2]), 0.0, 0.0])
    for _ in range(3):
        extend(query, rooms, tree, tree.size[0] - 1, tree.configs[tree.size[0] - 1] + back)
    return tree


@njit(cache=True)
def nearest(tree: Tree, target: Vector, extent: float) -> int:
    best, least = 0, np.inf
    for node in range(tree.size[0]):
        if abs(tree.configs[node, 0] - target[0]) + abs(tree.configs[node, 1] - target[1]) < 1.42 * least:
            distance = sweep(tree.configs[node], target, extent)
            if distance < least:
                best, least = node, distance
    return best


@njit(cache=True)
def branch(tree: Tree, node: int) -> Vector:
    """The configurations from `node` back to the root."""
    nodes = [node]
    while tree.parents[nodes[-1]] >= 0:
        nodes.append(tree.parents[nodes[-1]])
    configs: Vector = tree.configs[np.array(nodes)]
    return configs


@njit(cache=True)
def draw_target(query: Query, tree: Tree) -> Vector:
    """A configuration near one of the tree's, at any scale from a few centimetres to the whole room."""
    target: Vector = tree.configs[np.random.randint(tree.size[0])].copy()
    scale = 0.03 * 50 ** np.random.random()
    target[0] += np.random.normal(0, scale)
    target[1] += np.random.normal(0, scale)
    target[2] += np.random.normal(0, 3 * scale * np.random.random())
    target[3] = max(query.robot.radius, target[3] - scale * np.random.random())
    return target


@njit(cache=True)
def find_path(query: Query, tries: int) -> Vector:
    """The corners of a path with its two ends, or no rows if `tries` draws find none. The same query gives the same."""
    rooms = rooms_at_ends(query)
    if min(rooms) <= 0:
        return np.empty((0, 4))
    np.random.seed(0)
    trees = planted(query, rooms, query.start, tries + 8), planted(query, rooms, query.goal, tries + 8)
    extent = extent_of(query.robot, query.robot.radius, query.load)
    for attempt in range(tries):
        side = attempt % 2
        tree, other = trees[side], trees[1 - side]
        if attempt > 0:
            target = draw_target(query, tree)
            parent = nearest(tree, target, extent)
            start = tree.configs[parent]
            share = min(1.0, GROWTH / max(sweep(start, target, extent), 1e-9))
            if extend(query, rooms, tree, parent, start + share * offset(start, target)) == 0:
                continue
        newest = tree.size[0] - 1
        meeting = nearest(other, tree.configs[newest], extent)
        if extend(query, rooms, other, meeting, tree.configs[newest]) == 1:
            path = np.concatenate((branch(tree, newest)[::-1], branch(other, meeting)))
            return path if side == 0 else path[::-1].copy()
    return np.empty((0, 4))


@njit(cache=True)
def steps_along(path: Vector) -> float:
    """About how many control steps a path takes. Each corner costs one."""
    return sum([1 + np.abs(offset(path[it], path[it + 1]) / STEP).max() for it in range(len(path) - 1)])


@njit(cache=True)
def shortened(query: Query, path: Vector, tries: int) -> Vector:
    """The path with short cuts between random points of it."""
    rooms = rooms_at_ends(query)
    for _ in range(tries):
        if len(path) < 3:
            break
        first = np.random.randint(len(path) - 2)
        last = np.random.randint(first + 2, len(path))
        before, after = path[: first + 1].copy(), path[last:].copy()
        if first > 0 and np.random.random() < 0.5:
            before[-1] += np.random.random() * offset(path[first], path[first - 1])
        elif np.random.random() < 0.5:
            inner = path[first] + np.random.random() * offset(path[first], path[first + 1])
            before = np.concatenate((before, inner.reshape(1, 4)))
        if np.random.random() < 0.5:
            inner = path[last] + np.random.random() * offset(path[last], path[last - 1])
            after = np.concatenate((inner.reshape(1, 4), after))
        cut = np.concatenate((before, after))
        if steps_along(cut) < steps_along(path) and free_share(query, rooms, before[-1], after[0]) == 1:
            path = cut
    return path
