"""Starts `subgoal-ros` as a process, and talks to it from this one."""

import itertools
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import rclpy
from rcl_interfaces.srv import ListParameters
from rclpy.executors import SingleThreadedExecutor
from std_msgs.msg import String
from std_srvs.srv import Trigger

from subgoal.ros.node import DECISION_QOS, REQUEST_QOS

# Only a broken node takes this many seconds, however busy the machine is.
PATIENCE = 120

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def ros(tmp_path_factory):
    """Gives a function that starts a node, each in a namespace of its own, and returns its `Client`."""
    if any(it.isup for name, it in psutil.net_if_stats().items() if name != "lo"):
        pytest.skip("DDS would announce itself on a real network; run this under `unshare --net`, as .ci/run does")
    context, clients = rclpy.Context(), []

    def start(*arguments, **options):
        clients.append(Client(context, *arguments, **options))
        return clients[-1]

    with pytest.MonkeyPatch.context() as patch:
        # Shared memory would reach beyond the network namespace.
        patch.setenv("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
        patch.setenv("ROS_LOG_DIR", str(tmp_path_factory.mktemp("logs")))
        rclpy.init(args=[], context=context, signal_handler_options=rclpy.SignalHandlerOptions.NO)
        yield start
        for client in clients:
            client.process.kill()
            client.process.wait()
            client.node.destroy_node()
        context.shutdown()


class Client:
    """`prelude` is code that the node's process runs first. The keywords are the node's parameters."""

    def __init__(self, context, *arguments, prelude=None, **parameters):
        namespace = f"/test_{os.getpid()}_{next(NUMBERS)}"
        main = "import sys, subgoal.ros.__main__ as command; sys.exit(command.main())"
        program = ["-m", "subgoal.ros"] if prelude is None else ["-c", f"{prelude}\n{main}"]
        given = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
        self.log = os.path.join(os.environ["ROS_LOG_DIR"], namespace[1:])
        with open(self.log, "w") as log:
            command = [sys.executable, *program, "--ros-args", "-r", f"__ns:={namespace}", *given, *arguments]
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log, text=True)
        self.node = rclpy.create_node("robot", namespace=namespace, context=context)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)
        self.answers, self.services = [], {}
        self.node.create_subscription(String, "subgoal/decision", self.hear, DECISION_QOS)
        self.requests = self.node.create_publisher(String, "subgoal/request", REQUEST_QOS)

    def hear(self, message):
        self.answers.append(json.loads(message.data))

    def errors(self):
        with open(self.log) as log:
            return log.read()

    def until(self, find):
        deadline = time.monotonic() + PATIENCE
        while not (found := find()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.errors()
            self.executor.spin_once(timeout_sec=0.02)
        return found

    def send(self, text=None, **request):
        """Publishes a request, and returns its `id`."""
        self.until(self.requests.get_subscription_count)
        request["id"] = next(NUMBERS)
        self.requests.publish(String(data=json.dumps(request)) if text is None else text)
        return request["id"]

    def answer(self, id, test=lambda it: it["final"]):
        return self.until(lambda: next((it for it in self.answers if it["id"] == id and test(it)), None))

    def ask(self, **request):
        return self.answer(self.send(**request))

    def be_discovered(self, server):
        """Fast DDS drops the response to a client that the server has not discovered yet.

        Clients are announced in order, so once a later one has had a response, the earlier ones are known.
        """
        probe, calls = self.node.create_client(ListParameters, f"{server}/list_parameters"), []

        def is_answered():
            if probe.service_is_ready() and time.monotonic() > (calls[-1][0] if calls else 0):
                calls.append((time.monotonic() + 0.5, probe.call_async(ListParameters.Request())))
            return any(call.done() for _, call in calls)

        self.until(is_answered)

    def begin(self, name, kind=Trigger, **fields):
        if name not in self.services:
            self.services[name] = self.node.create_client(kind, name)
            self.be_discovered(name.partition("/")[0])
        self.until(self.services[name].service_is_ready)
        return self.services[name].call_async(kind.Request(**fields))

    def finish(self, call):
        self.until(call.done)
        return call.result()

    def call(self, name, kind=Trigger, **fields):
        return self.finish(self.begin(name, kind, **fields))

    def stop(self, number=signal.SIGINT):
        self.process.send_signal(number)
        assert self.process.wait(PATIENCE) == 0 and "Traceback" not in self.errors(), self.errors()
