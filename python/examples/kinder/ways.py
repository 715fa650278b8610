"""A guess at what is in the way: the things that a disc meets on the route with the fewest of them."""

from __future__ import annotations

import heapq
from math import hypot

import numpy as np
from numba import njit
from numpy.typing import NDArray
from plane import Vector, distance_to, rectangle

# In metres: the side of the grid's cells, and how much wider than the base the disc is.
CELL, SLACK = 0.05, 0.025

# A thing in the way costs as much as a detour of this many cells.
TOLL = 100.0

# A set of things is the bits of one number, and the highest bit in use stands for the walls.
MOST_THINGS = 62
WALL = 1 << MOST_THINGS


@njit(cache=True)
def covers(things: Vector, floor: Vector, start: Vector, radius: float) -> NDArray[np.int64]:
    """For each cell, the things that the disc would touch there. It is narrower near `start`, where it does fit."""
    grid = np.zeros((int(floor[3] / CELL) + 1, int(floor[4] / CELL) + 1), np.int64)
    for number in range(len(things)):
        thing = rectangle(things[number])
        bound = radius + SLACK + hypot(thing[3], thing[4]) / 2
        for i in range(max(0, int((thing[0] - bound) / CELL)), min(len(grid), int((thing[0] + bound) / CELL) + 1)):
            low, high = int((thing[1] - bound) / CELL), int((thing[1] + bound) / CELL) + 1
            for j in range(max(0, low), min(grid.shape[1], high)):
                near = radius - CELL + hypot(i * CELL - start[0], j * CELL - start[1]) / 2
                if distance_to(i * CELL, j * CELL, thing) < min(radius + SLACK, near):
                    grid[i, j] |= 1 << number
    border = round(radius / CELL)
    grid[:border] = grid[-border:] = WALL
    grid[:, :border] = grid[:, -border:] = WALL
    return grid


@njit(cache=True)
def route(grid: NDArray[np.int64], start: tuple[int, int], met: int, goal: Vector, near: float) -> tuple[int, int, int]:
    """The last cell of a cheap route to within `near` of `goal`, and the things met by then. Those in `met` are free.

    It is A* with one set of things for each cell, so it may miss the smallest set.
    """
    costs = np.full(grid.shape, np.inf)
    queue = [(0.0, 0.0, start[0], start[1], met)]
    while queue:
        _, cost, i, j, things = heapq.heappop(queue)
        if cost > costs[i, j]:
            continue
        if hypot(i * CELL - goal[0], j * CELL - goal[1]) <= near:
            return i, j, things
        for a, b in ((i + 1, j), (i - 1, j), (i, j + 1), (i, j - 1)):
            if grid[a, b] == WALL:
                continue
            onward, new = cost + 1, grid[a, b] & ~things
            while new:
                onward, new = onward + TOLL, new & (new - 1)
            if onward < costs[a, b]:
                costs[a, b] = onward
                left = abs(a - goal[0] / CELL) + abs(b - goal[1] / CELL)
                heapq.heappush(queue, (onward + left, onward, a, b, things | grid[a, b]))
    return start[0], start[1], met


@njit(cache=True)
def in_the_way(things: Vector, floor: Vector, start: Vector, radius: float, stops: Vector, near: float) -> int:
    """The things between `start` and each of `stops` in turn, as bits. The floor has a corner at the origin."""
    grid = covers(things, floor, start, radius)
    i, j, met = round(start[0] / CELL), round(start[1] / CELL), 0
    for stop in stops:
        i, j, met = route(grid, (i, j), met, stop, near)
    return met
