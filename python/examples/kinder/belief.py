"""A filter on noisy layouts.

Nothing moves but the robot and what it holds, so each number is the mean of its readings. A step moves the robot
exactly as told or, if it would collide, not at all. The filter keeps the likeliest histories of that, since a few
readings do not show a small step.
"""

from __future__ import annotations

from dataclasses import replace
from math import pi, sqrt

import numpy as np
from layout import Layout
from plane import Robot, Vector, carried, load_of, separation, suction_zone

# The histories that are kept, and the prior probability that a step is refused after one that was not, or was.
HISTORIES, REFUSED, REFUSED_AGAIN = 16, 0.03, 0.6


def gap(reading: Vector, mean: Vector) -> Vector:
    """For rectangles or configurations, whose third number is an angle."""
    difference = reading - mean
    difference[..., 2] = (difference[..., 2] + pi) % (2 * pi) - pi
    return difference


class Belief:
    """`layout` is the mean. Every number of a reading has a normal error whose deviation is `noise`."""

    def __init__(self, reading: Layout, noise: float) -> None:
        self.noise, self.readings, self.layout = noise, 1, replace(reading, deviation=noise)
        self.configs, self.chances, self.refusals = reading.config[None], np.ones(1), np.full(1, REFUSED)
        # For each thing that the vacuum may have caught: its places if it stayed and if it came, and the log odds.
        self.caught: dict[int, tuple[Vector, float]] = {}

    def update(self, move: Vector, reading: Layout, sucks: bool) -> Layout:
        """Takes in a step, and the reading after it. `sucks` is whether the vacuum is then on."""
        before, self.readings = self.layout, self.readings + 1
        config = self.follow_robot(move, reading.config)
        things = self.mean(before.things, reading.things)
        for thing, (places, odds) in self.caught.items():
            places[1] = carried(config, load_of(before.config, places[1]))
            stayed, came = self.surprise(gap(reading.things[thing], places))
            self.caught[thing] = places, odds = self.mean(places, reading.things[thing]), odds + stayed - came
            things[thing] = places[int(odds > 0)]
        build = np.array(before.robot)
        self.layout = replace(
            reading,
            robot=Robot(*(build + (reading.robot - build) / self.readings)),
            config=config,
            region=self.mean(before.region, reading.region),
            walls=self.mean(before.walls, reading.walls),
            things=things,
            buttons=before.buttons + (reading.buttons - before.buttons) / self.readings,
            deviation=self.noise / sqrt(self.readings),
        )
        self.caught = self.within_reach() | self.caught if sucks else {}
        odds_of = {thing: odds for thing, (_, odds) in self.caught.items() if odds > 0}
        self.layout = replace(self.layout, held=max(odds_of, key=odds_of.__getitem__, default=None))
        return self.layout

    def mean(self, before: Vector, reading: Vector) -> Vector:
        return before + gap(reading, before) / self.readings

    def surprise(self, gaps: Vector) -> Vector:
        """Minus the log likelihood of each row, but for a constant."""
        surprises: Vector = (gaps**2).sum(axis=-1) / (2 * self.noise**2)
        return surprises

    def follow_robot(self, move: Vector, reading: Vector) -> Vector:
        moved, robot = self.configs + move, self.layout.robot
        moved[:, 3] = moved[:, 3].clip(robot.radius, robot.reach) if move[3] else moved[:, 3]
        configs = np.concatenate([moved, self.configs])
        chances = np.concatenate([self.chances * (1 - self.refusals), self.chances * self.refusals])
        surprises = self.surprise(gap(reading, configs))
        chances *= np.exp(surprises.min() - surprises)
        # Histories that end in the same place become one.
        _, places = np.unique(np.round(configs / self.layout.deviation), axis=0, return_inverse=True)
        shares = (places.ravel() == np.arange(places.max() + 1)[:, None]) * (chances + np.finfo(float).tiny)
        shares = shares[np.argsort(-shares.sum(axis=1))[:HISTORIES]]
        self.chances, shares = shares.sum(axis=1) / shares.sum(), shares / shares.sum(axis=1, keepdims=True)
        self.configs = self.mean(shares @ configs, reading)
        self.refusals = shares @ np.repeat([REFUSED, REFUSED_AGAIN], len(moved))
        likeliest: Vector = self.configs[0]
        return likeliest

    def within_reach(self) -> dict[int, tuple[Vector, float]]:
        """The things that may touch the suction zone. Both its place and theirs are in doubt."""
        layout = self.layout
        zone = suction_zone(layout.robot, layout.config)
        depths = [-separation(zone, tuple(thing)) / layout.deviation for thing in layout.things]
        return {it: (np.array([layout.things[it]] * 2), min(depth, 4)) for it, depth in enumerate(depths) if depth > -6}
