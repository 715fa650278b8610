"""A decision as the timed steps that PlanSys2's executor takes."""

from __future__ import annotations

from itertools import chain, repeat

from .._decision import Call, Decision
from .._native import InputError
from .._worker import why_no_plan

# The seconds between two steps, as in a plan file. The executor knows a step by its text and its start in milliseconds.
SEPARATION = 0.01

# The seconds of a step that takes no time. The executor orders starts and ends by their times, so the two must differ.
INSTANT = 0.001


def timetable(decision: Decision[Call]) -> list[tuple[float, str, float]]:
    """Each step's start, action and duration. It raises `InputError` with the cause if there is no such plan."""
    steps, start = [], 0.0
    if not decision.plan_complete and decision.status != "goal":
        raise InputError(why_no_plan(decision))
    if decision.tree:
        raise InputError("the problem has hidden facts, and a plan of PlanSys2 cannot branch on them")
    for call, duration in zip(decision.plan, chain(decision.durations, repeat(0.0)), strict=False):
        # A duration that the planner chose is the step's last control value.
        if call.control and not (decision.durations and call.control == (duration,)):
            raise InputError(f"{call} has control values, which PlanSys2 cannot read")
        seconds = max(duration, INSTANT)
        steps.append((start, str(Call(call.skill, call.arguments)), seconds))
        start = round(start + seconds + SEPARATION, 3)
    return steps
