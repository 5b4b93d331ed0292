"""What every node says of itself: `pave/status` for the controller, and `/diagnostics` for people."""

from __future__ import annotations

import os
import secrets
import socket
from collections.abc import Callable, Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from pave_msgs.msg import Status
from pave_nodes.ros import graph, timing
from pave_nodes.ros.parameters import Setup

PERIOD_S = 0.1
SHUT_DOWN = "it was shut down"

Fields = Callable[[], Mapping[str, object]]


class Heartbeat:
    """Publishes a node's status. It runs on the node's own thread, so it stops when that thread hangs."""

    def __init__(self, node: Node, name: str, setup: Setup, status: Fields, figures: Fields = dict) -> None:
        """Start the heartbeat. `status` returns the changing fields of `Status`, and `figures` extra diagnostics."""
        self._node = node
        self._status = status
        self._figures = figures
        self.instance = secrets.token_hex(4)
        self._fixed = {"node": name, "instance": self.instance, "setup": setup.key(name)}
        self._place = {"host": socket.gethostname(), "pid": os.getpid()}
        self._robot = setup.profile.name
        self._publisher = node.create_publisher(Status, graph.STATUS_TOPIC, 10)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        timing.steady_timer(node, PERIOD_S, self.beat)
        timing.steady_timer(node, 1, self._diagnose)

    def beat(self, **changes: object) -> None:
        """Publish the status now, with `changes` overriding its fields."""
        header = graph.header(graph.now_ns(self._node))
        self._publisher.publish(Status(header=header, **self._fixed, **self._place, **{**self._status(), **changes}))

    def farewell(self) -> None:
        """Tell the controller at once that this node is gone."""
        self.beat(fault=SHUT_DOWN)

    def _diagnose(self) -> None:
        values = {**self._status(), **self._figures()}
        for secret in ("token", "supervision"):
            values.pop(secret, None)
        fault = str(values.pop("fault", ""))
        warning = str(values.pop("warning", ""))
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR if fault else DiagnosticStatus.WARN if warning else DiagnosticStatus.OK,
            name=self._node.get_fully_qualified_name().lstrip("/"),
            message=fault or warning or "ok",
            hardware_id=self._robot,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        self._diagnostics.publish(DiagnosticArray(header=graph.header(graph.now_ns(self._node)), status=[status]))
