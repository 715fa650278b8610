"""The node's parameters, which are the task's files and the settings of a search."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from .._native import InputError
from .._planning import Planner
from .._tasks import Scene, Skills
from ._requests import unknown

TEXTS = {
    "domain": "The file of the skills. Default: those that the model has learned.",
    "problem": "The file of the first scene. Default: none, and the first request brings one.",
    "model": "The folder of a value network.",
    "device": "Where that network runs. Default: cpu.",
}

OPTIONS = {
    "width": "The subgoals that one expansion keeps. Default: auto.",
    "strategy": "How a round picks its leaves: puct, layers or greedy.",
    "batch": "The leaves that one round selects.",
    "temperature": "Above 0, the kept subgoals are drawn, and are not the top ones.",
    "cut": "Takes a hidden fact for true from this probability on, and else for false.",
    "seed": "The seed of every random draw.",
    "threads": "Default: one for each core.",
}

# Only these can be changed while the node runs.
LIMITS = {
    "time": "The most seconds of one search. Default: 10, or no limit with a budget.",
    "budget": "The most expansions of one search. Default: 1,000,000, or no limit with a time.",
    "memory": "The most MiB for the search graph. Default: 2,048.",
    "horizon": "The most steps to the goal, for the first request. Each later one must give its own.",
    "at_least": "Asks for the cheapest policy with this probability of the goal, and not for the safest.",
    "first_proof": "Stops at the proof of the value, and spends nothing more on a cheaper policy.",
}

PARAMETERS = TEXTS | OPTIONS | LIMITS | {"plansys2": "Whether to serve PlanSys2. Default: if it is installed."}

# Those that rclpy reads, and the one of PlanSys2's node.
OTHERS = ("use_sim_time", "start_type_description_service", "plan_solver_timeout")

NO_TASK = (
    "(define (domain none) (:predicates (done)) (:action do :effect (done))) (define (problem none) (:goal (done)))"
)


def check(name: str, value: Any) -> None:
    """Refuses a bad value. The library is the judge of a setting, so each is tried on a task of one step."""
    kind = str if name in TEXTS else bool if name in ("first_proof", "plansys2") else None
    if value is None:
        return
    if kind is not None and not isinstance(value, kind):
        raise InputError(f"the parameter `{name}` is {value!r}, expected {'text' if kind is str else 'true or false'}")
    if name in OPTIONS or name in LIMITS:
        options, limits = ({name: value}, {}) if name in OPTIONS else ({}, {name: value})
        try:
            Planner(Skills.from_pddl(NO_TASK), Scene.from_pddl(NO_TASK), **options).plan(**limits)
        except InputError as error:
            raise InputError(f"bad parameter `{name}`: {error}") from None


def on_set(parameters: Sequence[Parameter[Any]]) -> SetParametersResult:
    try:
        for parameter in parameters:
            check(parameter.name, parameter.value)
    except InputError as error:
        return SetParametersResult(successful=False, reason=str(error))
    return SetParametersResult(successful=True)


def declare(node: Node) -> None:
    """Declares the parameters of a node that was made to declare whatever it is given, and refuses any others."""
    for name, parameter in node.get_parameters_by_prefix("").items():
        if name in PARAMETERS:
            check(name, parameter.value)
            node.undeclare_parameter(name)
        elif name not in OTHERS:
            raise unknown("parameter", name, PARAMETERS)
    for name, words in PARAMETERS.items():
        # Any type is let through, so that `time:=2` is as good as `time:=2.0`, and `width` may be `auto`.
        descriptor = ParameterDescriptor(description=words, dynamic_typing=True, read_only=name not in LIMITS)
        node.declare_parameter(name, None, descriptor)
    node.add_on_set_parameters_callback(on_set)


def given(node: Node, names: dict[str, str]) -> dict[str, Any]:
    """Those of the parameters that have a value. An empty text is none, as a launch file's default often is."""
    values = {name: node.get_parameter_or(name).value for name in names}
    return {name: value for name, value in values.items() if value not in (None, "")}
