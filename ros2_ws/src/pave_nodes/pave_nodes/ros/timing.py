"""A node's clocks and timers, and waiting without blocking its one thread."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.client import Client
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.task import Future
from rclpy.timer import Timer

from pave_control.clocks import Clocks
from pave_core.errors import PaveError
from pave_core.observation import Message
from pave_nodes.ros import graph


def simulated(node: Node) -> bool:
    """Return whether the node runs on simulated time, from `/clock`."""
    return bool(node.get_parameter("use_sim_time").value)


def clocks(node: Node) -> Clocks:
    """Return the node's clocks: ROS time for stamps, and the monotonic clock for the robot's watchdogs.

    Simulated time may run slowly or pause, so under it the watchdogs follow ROS time too.
    """
    stamp = partial(graph.now_ns, node)
    return Clocks(stamp, stamp if simulated(node) else time.monotonic_ns)


def steady_timer(node: Node, period_s: float, callback: Callable[[], object]) -> Timer:
    """Create a timer on the monotonic clock, so that setting the computer's time does not delay it."""
    clock = Clock(clock_type=ClockType.STEADY_TIME)
    return node.create_timer(period_s, callback, callback_group=ReentrantCallbackGroup(), clock=clock)


def robot_timer(node: Node, period_s: float, callback: Callable[[], object]) -> Timer:
    """Create a timer on the clock of the robot's watchdogs, `clocks(node).steady`."""
    return node.create_timer(period_s, callback) if simulated(node) else steady_timer(node, period_s, callback)


class Waiter:
    """Lets a service's coroutine wait, with a timeout, while ticks and stops go on."""

    def __init__(self, node: Node) -> None:
        self._waiting: list[tuple[Callable[[], object], float, Future]] = []
        self._timer = steady_timer(node, 0.01, self._look)
        self._timer.cancel()

    async def until(self, done: Callable[[], object], timeout_s: float) -> bool:
        """Wait until `done` returns true or the timeout passes, and return whether it came true."""
        if not done():
            future = Future()
            self._waiting.append((done, time.monotonic() + timeout_s, future))
            self._timer.reset()
            await future
        return bool(done())

    async def call(
        self, client: Client, request: Message, timeout_s: float, server: str, gone: Callable[[], bool] = bool
    ) -> Message:
        """Call a service and return its response. Raise `PaveError` if there is none, or if it reports a failure.

        `server` names the server in error messages. The wait ends early once `gone` returns true.
        """
        if not await self.until(client.service_is_ready, 1):
            raise PaveError(f"{server} is not running")
        call = client.call_async(request)
        await self.until(lambda: call.done() or gone(), timeout_s)
        if not call.done():
            client.remove_pending_request(call)
            raise PaveError(f"{server} has ended" if gone() else f"{server} did not answer within {timeout_s:g} s")
        if not getattr(call.result(), "success", True):
            raise PaveError(f"{server}: {call.result().message}")
        return call.result()

    def _look(self) -> None:
        for done, deadline_s, future in self._waiting:
            if done() or time.monotonic() > deadline_s:
                future.set_result(None)
        self._waiting = [each for each in self._waiting if not each[2].done()]
        if not self._waiting:
            self._timer.cancel()
