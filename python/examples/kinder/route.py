"""The waypoints of one subgoal, what the policy sees of them, and the demonstrator that it learns from."""

from __future__ import annotations

import numpy as np
from layout import Layout
from model import PATH_TRIES, motion
from paths import STEP, find_path, offset, shortened, sweep
from plane import Vector, extent_of

import subgoal

# A path is sought once for each subgoal, and not thousands of times as in a search, so it can have more draws.
TRIES, SHORT_CUTS = 10 * PATH_TRIES, 300

# The policy is shown the way to a point that is at most this many control steps ahead.
AHEAD = 2.0

# In metres: how near a corner of the path counts as there.
NEAR = 0.003

# After this many steps in a row that moved nothing, a new path is sought. That happens only so often for one subgoal.
STALLS, DETOURS = 3, 3


class Route:
    """The path for a subgoal, and how far the robot has come along it."""

    def __init__(self, layout: Layout, wanted: subgoal.Subgoal) -> None:
        self.wanted, self.thing = wanted, layout.index(wanted.arguments[0])
        self.last_config, self.stalls, self.detours = layout.config, 0, 0
        self.corners = self.find_corners(layout)

    def find_corners(self, layout: Layout) -> list[Vector]:
        """With as much room as the subgoal asks for, or else half of it. There are none if no path is found."""
        query = motion(layout, self.wanted.skill, self.thing, self.wanted.control)
        for eased in (query, query._replace(room=query.room / 2)):
            if len(path := find_path(eased, TRIES)) > 0:
                return list(shortened(eased, path, SHORT_CUTS)[1:])
        return []

    def is_at(self, layout: Layout, corner: Vector) -> bool:
        return bool(sweep(layout.config, corner, extent_of(layout.robot, corner[3], layout.load)) < NEAR)

    def is_through(self, layout: Layout) -> bool:
        if self.wanted.skill == "press":
            return self.thing in layout.pressed
        return (layout.held is not None) == (self.wanted.skill == "pick")

    def advance(self, layout: Layout) -> None:
        """Takes note of a control step. KinDER ignores one that would collide."""
        stands = np.abs(layout.config - self.last_config).max() <= layout.deviation / 2
        self.stalls = self.stalls + 1 if stands else 0
        self.last_config = layout.config
        if self.stalls == STALLS and not self.is_through(layout):
            self.stalls, self.detours = 0, self.detours + 1
            self.corners = self.find_corners(layout) if self.detours <= DETOURS else []
        while len(self.corners) > 1 and self.is_at(layout, self.corners[0]):
            del self.corners[0]

    def look(self, layout: Layout) -> subgoal.Observation:
        """The way to the next waypoint in steps, and whether the robot is at the last, holds, and has no path."""
        way = np.zeros(4)
        if self.corners and not self.is_through(layout):
            way = offset(layout.config, self.corners[0]) / STEP
            way /= max(1.0, np.abs(way).max() / AHEAD)
        has_arrived = len(self.corners) == 1 and self.is_at(layout, self.corners[0])
        if self.wanted.skill == "press":
            has_arrived = has_arrived or self.is_through(layout)
        features = [*way, np.abs(way).max(), has_arrived, layout.held is not None, not self.corners]
        return subgoal.Observation(self.wanted.skill if self.wanted.skill in ("pick", "press") else "put", features)


def demonstrator(seen: subgoal.Observation) -> tuple[Vector, bool]:
    """The action, as shares of the largest step and then the vacuum, and whether there is nothing left to do."""
    features = np.asarray(seen.features, dtype=np.float64)
    way, (steps, has_arrived, is_holding, has_no_path) = features[:4], features[4:]
    if seen.skill == "press":
        return np.append(way / max(1.0, steps), is_holding), bool(has_no_path or has_arrived)
    is_picking = seen.skill == "pick"
    sucks = is_picking if has_arrived else bool(is_holding)
    return np.append(way / max(1.0, steps), sucks), bool(has_no_path) or bool(is_holding) == is_picking
