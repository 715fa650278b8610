"""The node that takes requests on a topic, and publishes the best subgoal so far."""

from __future__ import annotations

import importlib.util
import json
from typing import TYPE_CHECKING, Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import String
from std_srvs.srv import Trigger

from .._native import InputError
from .._networks import Model
from .._planning import Planner
from .._tasks import Scene, Skills, read_task
from .._worker import Answer, Job, Request, Worker
from . import _parameters
from ._parameters import LIMITS, OPTIONS, PARAMETERS, given
from ._requests import read_request, write_answer
from ._waiting import result_of

if TYPE_CHECKING:
    from .plansys2 import PlannerNode

__all__ = ["DECISION_QOS", "REQUEST_QOS", "SubgoalNode"]

# No request may be dropped, since the belief rests on each `did` and `saw`.
REQUEST_QOS = QoSProfile(history=HistoryPolicy.KEEP_ALL, reliability=ReliabilityPolicy.RELIABLE)

# One who subscribes late gets the last answer, and no older one.
DECISION_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.RELIABLE, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class SubgoalNode(Node):
    """Has the topics `~/request` and `~/decision`, and the services `~/plan`, `~/cancel` and `~/check`.

    It grounds and searches on other threads, so any executor will do. A bad parameter or file raises `InputError`.
    `options` are those of rclpy's `Node`.

    Attributes:
        nodes: What the executor must spin: this node, and any that stands in for PlanSys2's planner.
    """

    def __init__(self, name: str = "subgoal", **options: Any) -> None:
        # rclpy destroys a node with its context, even one that was refused half way.
        self._worker = Worker(self._planner, self._publish)
        self._plansys2: PlannerNode | None = None
        super().__init__(name, automatically_declare_parameters_from_overrides=True, **options)
        _parameters.declare(self)
        parameters = given(self, PARAMETERS)
        self._skills, scene, self._model = read_files(parameters)
        self._needs_sight = self._skills is None or not self._skills._native.is_blind()
        self._options = given(self, OPTIONS)
        self._last: Job | None = None
        self._has_request = False
        self._warned: list[str] = []

        is_installed = importlib.util.find_spec("plansys2_msgs") is not None
        if parameters.get("plansys2", is_installed):
            if not is_installed:
                raise InputError("the parameter `plansys2` needs plansys2_msgs, which cannot be imported")
            from .plansys2 import PlannerNode

            self._plansys2 = PlannerNode(
                self._options | {"model": self._model},
                lambda: given(self, LIMITS),
                context=self.context,
                namespace=self.get_namespace(),
            )
        elif self._skills is None:
            raise InputError("give the skills' file as the parameter `domain`, or a `model` that has learned them")
        elif self.has_parameter("plan_solver_timeout"):
            raise InputError("the parameter `plan_solver_timeout` is for PlanSys2, which is not served")
        self.nodes: list[Node] = [self] if self._plansys2 is None else [self, self._plansys2]

        self._decisions = self.create_publisher(String, "~/decision", DECISION_QOS)
        self.create_subscription(String, "~/request", self._on_request, REQUEST_QOS)
        self.create_service(Trigger, "~/cancel", self._on_cancel)
        self.create_service(Trigger, "~/plan", self._on_plan, callback_group=ReentrantCallbackGroup())
        self.create_service(Trigger, "~/check", self._on_check, callback_group=ReentrantCallbackGroup())
        if scene is not None:
            self._last = self._worker.submit(Request(scene=scene, limits=given(self, LIMITS)))

    def destroy_node(self) -> None:
        self._worker.close()
        if self._plansys2 is not None:
            self._plansys2.destroy_node()
        super().destroy_node()

    def _planner(self, scene: Scene) -> Planner:
        if self._skills is None:
            raise InputError("the node has no skills; start it with the parameter `domain`")
        return Planner(self._skills, scene, model=self._model, **self._options)

    def _publish(self, answer: Answer) -> None:
        if not self.context.ok():
            return
        self._decisions.publish(String(data=write_answer(answer)))
        if answer.latest is not None:
            # A stream of like scenes repeats its slips, and each is worth saying once.
            known, self._warned = self._warned, answer.latest.decision.warnings
            for warning in self._warned:
                if warning not in known:
                    self.get_logger().warning(warning)
        elif not answer.is_skipped:
            self.get_logger().error(
                f"request {json.dumps(answer.id)}: {answer.error}".encode(errors="replace").decode()
            )

    def _on_request(self, message: String) -> None:
        limits, is_first = given(self, LIMITS), not self._has_request
        request = read_request(message.data, limits, is_first=is_first, needs_sight=self._needs_sight)
        self._has_request |= request.refusal is None
        self._last = self._worker.submit(request)

    def _on_cancel(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        was_busy = self._worker.cancel()
        if self._plansys2 is not None:
            was_busy |= self._plansys2.cancel()
        response.success, response.message = True, "cancelled" if was_busy else "there is no search to cancel"
        return response

    async def _on_plan(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        job = self._last
        if job is None or job.is_cancelled or job.last.done():
            last, limits = Request() if job is None else job.request, given(self, LIMITS)
            if "horizon" in last.limits:
                limits["horizon"] = last.limits["horizon"]
            job = self._last = self._worker.submit(Request(id=last.id, limits=limits))
        answer = await result_of(job.last, self)
        response.success, response.message = answer.error is None and answer.is_current, write_answer(answer)
        return response

    async def _on_check(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        if self._last is None:
            response.message = json.dumps({"id": None, "error": "there is no scene yet"})
            return response
        answer = await result_of(self._last.first, self)
        found = {"error": answer.error} if answer.latest is None else {"warnings": answer.latest.decision.warnings}
        response.success, response.message = answer.error is None, json.dumps({"id": answer.id, **found})
        return response


def read_files(parameters: dict[str, Any]) -> tuple[Skills | None, Scene | None, Model | None]:
    domain, problem, model = parameters.get("domain"), parameters.get("problem"), None
    if "model" in parameters:
        model = Model.load(parameters["model"], device=parameters.get("device", "cpu"))
    elif "device" in parameters:
        raise InputError("the parameter `device` needs `model`")
    if domain is not None and problem is not None:
        return *read_task(*dict.fromkeys((domain, problem))), model
    learned = None if model is None else model.skills
    if problem is None:
        return learned if domain is None else Skills.read(domain), None, model
    return (*read_task(problem), model) if learned is None else (learned, Scene.read(problem), model)
