"""The command `subgoal-ros`."""

from __future__ import annotations

import importlib.util
import os
import signal
import sys
import warnings

from .._native import InputError

USAGE = "usage: subgoal-ros --ros-args -p domain:=FILE [-p problem:=FILE] [-p time:=SECONDS] ..."

# The most seconds between two looks at the signals.
SIGNAL_INTERVAL = 0.1


def main() -> int:
    """Runs the nodes until SIGINT or SIGTERM ends the process. It returns an exit code if they cannot start."""
    if {"-h", "--help"} & set(sys.argv):
        print(USAGE)
        return 0
    if importlib.util.find_spec("rclpy") is None:
        print("error: there is no rclpy; source the setup.bash of your ROS 2 installation first", file=sys.stderr)
        return 1
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    try:
        spin(signals)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    # An ordinary exit would wait for the search or a grounding, which on a very large task takes long.
    os._exit(0)


def spin(signals: list[int]) -> None:
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions
    from rclpy.utilities import remove_ros_args

    from .node import SubgoalNode

    try:
        # rclpy's own handlers would shut the context down under a search that is about to publish.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(str(error)) from None
    try:
        if stray := remove_ros_args()[1:]:
            raise InputError(f"unexpected argument `{stray[0]}`\n{USAGE}")
        node, executor = SubgoalNode(), SingleThreadedExecutor()
        # The node logs the task's warnings itself.
        warnings.filterwarnings("ignore", category=UserWarning, module="subgoal")
        for each in node.nodes:
            executor.add_node(each)
        while not signals:
            executor.spin_once(timeout_sec=SIGNAL_INTERVAL)
        node.destroy_node()
    finally:
        rclpy.shutdown()


if __name__ == "__main__":
    sys.exit(main())
