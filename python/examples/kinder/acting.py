"""How subgoals are chosen and carried out, and how planners are compared."""

from __future__ import annotations

from typing import Any

# The policy follows waypoints, so it looks again after each step. A subgoal that times out brings a new search.
LOOP: dict[str, Any] = {"interval": 1, "chunk": 1, "retries": 0, "timeout": 200, "replans": 4}

# A search ends as soon as it has a whole plan that is likely to work. Every move here can be undone.
SEARCH: dict[str, Any] = {"strategy": "greedy", "batch": 2, "at_least": 0.5}

# Planners are compared by the episodes that they win within so much planning. Each is five times the one before.
PLANNING_SECONDS = (0.04, 0.2, 1, 5)


def loop_for(family: str, noise: float) -> dict[str, Any]:
    """Noise brings more surprises, and so do buttons that are pressed in passing."""
    if family == "StickButton2D":
        return LOOP | {"replans": 20, "retries": None}
    return LOOP | {"replans": 20} if noise else LOOP


def policy_name(family: str) -> str:
    """The cluttered families have the same skills, and share a policy."""
    return "policy-buttons" if family == "StickButton2D" else "policy"


def is_won_within(episode: dict[str, Any], seconds: float) -> bool:
    return bool(episode["success"] and episode["search_seconds"] <= seconds)
