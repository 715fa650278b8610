"""How subgoals are carried out, whichever planner chose them."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from layout import Layout
from model import outcome
from world import ClutterWorld

import subgoal

# The policy follows waypoints, so it looks again after each step. A subgoal that times out brings a new search.
LOOP: dict[str, Any] = {"interval": 1, "chunk": 1, "retries": 0, "timeout": 200, "replans": 4}

# A search ends as soon as it has a whole plan that is likely to work.
SEARCH: dict[str, Any] = {"batch": 2, "at_least": 0.5}

# Planners are compared by the episodes that they win within so much planning. Each is five times the one before.
PLANNING_SECONDS = (0.04, 0.2, 1, 5)


class Played(NamedTuple):
    """How an episode ended, as in `subgoal.Run`, and the time of all its searches."""

    stop: str
    steps: int
    replans: int
    planning_seconds: float


def is_won_within(episode: dict[str, Any], seconds: float) -> bool:
    return bool(episode["success"] and episode["planning_seconds"] <= seconds)


def is_feasible(layout: Layout, wanted: subgoal.Subgoal) -> bool:
    """Whether the model still finds a way for a step of a plan."""
    thing = layout.names.index(wanted.arguments[0])
    is_ready = layout.held == (None if wanted.skill == "pick" else thing)
    return is_ready and outcome(layout, wanted.skill, thing, wanted.control) is not None


def play_plans(
    world: ClutterWorld, policy: subgoal.FlowPolicy, plan: Callable[[Layout], list[subgoal.Subgoal] | None], seed: int
) -> Played:
    """What `subgoal.Agent` does under `LOOP`, for another planner."""
    rng, steps, seconds = np.random.default_rng(seed), 0, 0.0
    for replans in range(LOOP["replans"] + 1):
        start = perf_counter()
        subgoals = plan(world.layout)
        seconds += perf_counter() - start
        if subgoals is None:
            return Played("no-plan", steps, replans, seconds)
        for wanted in subgoals:
            if not is_feasible(world.layout, wanted):
                break
            for _ in range(LOOP["timeout"]):
                seen = world.look(wanted)
                if policy.done(seen) > 0.5:
                    break
                steps += 1
                status = world.act(policy.draw(seen, seed=int(rng.integers(2**32)))[0, 0])
                if status != "open":
                    return Played(status, steps, replans, seconds)
    return Played("replan-limit", steps, replans, seconds)
