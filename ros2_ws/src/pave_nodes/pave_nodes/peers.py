"""What the controller knows of the other nodes."""

from __future__ import annotations

import time

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from pave_control.records import Origin
from pave_msgs.msg import Status
from pave_msgs.srv import ArmDriver
from pave_nodes import graph


class Peers:
    """Watches heartbeats on the monotonic clock, and carries the token to the driver."""

    def __init__(self, node: Node, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._heard: dict[str, tuple[float, Status]] = {}
        self.driver_token = ""
        """The token that the driver has accepted."""
        self._calls: list[tuple[float, Future]] = []
        self._driver = node.create_client(ArmDriver, graph.ARM_DRIVER_SERVICE, callback_group=ReentrantCallbackGroup())
        node.create_subscription(Status, graph.STATUS_TOPIC, self._on_status, graph.RELIABLE)
        node.create_timer(graph.STATUS_PERIOD_S, self._give_up)

    @property
    def driver_present(self) -> bool:
        """Whether the driver can be called."""
        return bool(self._driver.service_is_ready())

    def policy_id(self, peer: Origin) -> str:
        """The policy that a node last named."""
        return str(self._heard[peer][1].policy_id) if peer in self._heard else ""

    def fault(self, peer: Origin) -> str:
        """Why a node cannot be relied on, or nothing."""
        if peer not in self._heard:
            return f"the {peer} has not been heard from"
        heard_s, status = self._heard[peer]
        if status.fault:
            return f"the {peer} says: {status.fault}"
        return f"the {peer} has gone silent" if time.monotonic() - heard_s > self._timeout_s else ""

    async def tell_driver(self, token: str) -> str:
        """Arm the driver, or with no token disarm it. Returns why that failed, or nothing. Ticks go on meanwhile."""
        self.driver_token = ""
        if not self.driver_present:
            return "the driver is not running"
        call = self._driver.call_async(ArmDriver.Request(token=token))
        self._calls.append((time.monotonic(), call))
        response = await call
        if not response.success:
            return f"the driver: {response.message}"
        self.driver_token = token
        self._heard[Origin.DRIVER] = time.monotonic(), Status()
        return ""

    def _on_status(self, status: Status) -> None:
        # A driver with another token is a restarted one, or is speaking of an earlier arming.
        if status.node != Origin.DRIVER or status.token == self.driver_token:
            self._heard[status.node] = time.monotonic(), status

    def _give_up(self) -> None:
        for called_s, call in self._calls:
            if not call.done() and time.monotonic() - called_s > self._timeout_s:
                self._driver.remove_pending_request(call)
                call.set_result(ArmDriver.Response(message="it did not answer"))
        self._calls = [(called_s, call) for called_s, call in self._calls if not call.done()]
