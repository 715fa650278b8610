"""How a service waits for a search, and leaves the executor free meanwhile."""

from __future__ import annotations

import concurrent.futures
from typing import Any, TypeVar

import rclpy.task
from rclpy.node import Node

T = TypeVar("T")


async def result_of(pending: concurrent.futures.Future[T], node: Node) -> T:
    executor = node.executor
    assert executor is not None
    done: rclpy.task.Future[Any] = rclpy.task.Future(executor=executor)

    def wake(_: object) -> None:
        done.set_result(None)
        executor.wake()

    pending.add_done_callback(wake)
    await done
    return pending.result()
