"""A stand-in for PlanSys2's planner node. It needs `plansys2_msgs`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from time import monotonic
from typing import Any

from plansys2_msgs import msg, srv
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.lifecycle import LifecycleNode

from .._native import InputError
from .._planning import Planner
from .._tasks import Scene, Skills
from .._worker import Request, Worker
from ._requests import is_number
from ._timetable import timetable
from ._waiting import result_of

__all__ = ["PlannerNode"]

# The seconds that PlanSys2's clients wait for a plan by default.
TIMEOUT = 15.0

# The share of that time in which a search must end, so that its plan still arrives.
SHARE = 0.9


class PlannerNode(LifecycleNode):
    """The lifecycle node `planner`, with those of PlanSys2's planner services that the installed release defines.

    Each request brings its own domain and problem, and gets a planner of its own with `options`, and with the `limits`
    of the moment. It answers in every state of the lifecycle. `others` go to rclpy's `Node`.
    """

    def __init__(self, options: Mapping[str, Any], limits: Callable[[], Mapping[str, Any]], **others: Any) -> None:
        # The lifecycle manager looks for this name, so a launch file's name for the process must not replace it.
        super().__init__("planner", cli_args=["--ros-args", "-r", "__node:=planner"], **others)
        self._options, self._limits = options, limits
        self._workers: set[Worker] = set()
        words = "The seconds that clients wait for a plan."
        descriptor = ParameterDescriptor(description=words, dynamic_typing=True, read_only=True)
        self._timeout: Any = self.declare_parameter("plan_solver_timeout", TIMEOUT, descriptor).value
        if not (is_number(self._timeout) and self._timeout > 0):
            raise InputError(f"the parameter `plan_solver_timeout` is {self._timeout!r}, expected seconds above 0")
        services: dict[str, tuple[str, Callable[..., Any]]] = {
            "GetPlan": ("planner/get_plan", self._on_get_plan),
            "GetPlanArray": ("planner/get_plan_array", self._on_get_plan_array),
            "ValidateDomain": ("planner/validate_domain", self._on_validate_domain),
        }
        for kind, (name, callback) in services.items():
            if hasattr(srv, kind):
                self.create_service(getattr(srv, kind), name, callback, callback_group=ReentrantCallbackGroup())

    def cancel(self) -> bool:
        """Has each search end with the plan that it has, and tells whether there was any."""
        return any([worker.cancel() for worker in list(self._workers)])

    def destroy_node(self) -> None:
        self.cancel()
        super().destroy_node()

    async def _plan(self, request: Any) -> Any:
        deadline, plan = monotonic() + SHARE * self._timeout, msg.Plan()
        if hasattr(plan, "stamp"):
            plan.stamp = self.get_clock().now().to_msg()
        worker = Worker(partial(Planner, Skills.from_pddl(request.domain), **self._options))
        job = worker.submit(Request(scene=Scene.from_pddl(request.problem), limits=self._limits(), deadline=deadline))
        self._workers.add(worker)
        answer = await result_of(job.last, self)
        self._workers.remove(worker)
        if answer.latest is None:
            raise InputError(answer.error)
        for warning in answer.latest.decision.warnings:
            self.get_logger().warning(warning)
        steps = timetable(answer.latest.decision)
        plan.items = [msg.PlanItem(time=start, action=action, duration=seconds) for start, action, seconds in steps]
        return plan

    async def _on_get_plan(self, request: Any, response: Any) -> Any:
        try:
            response.plan, response.success = await self._plan(request), True
        except InputError as error:
            response.error_info = str(error)
        return response

    async def _on_get_plan_array(self, request: Any, response: Any) -> Any:
        try:
            response.plan_array.plan_array, response.success = [await self._plan(request)], True
        except InputError as error:
            response.error_info = str(error)
        return response

    def _on_validate_domain(self, request: Any, response: Any) -> Any:
        try:
            Skills.from_pddl(request.domain)
            response.success = True
        except InputError as error:
            response.error_info = str(error)
        return response
