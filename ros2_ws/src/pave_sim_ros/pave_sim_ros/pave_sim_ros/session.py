"""A ROS session that cannot reach a real robot."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Callable

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from pave_core.errors import PaveError
from pave_core.system.isolation import check_twin_domain, stay_on_this_computer
from pave_core.system.transport import udp_only

_LINGER_S = 0.7
"""How long the node runs on after a signal.

Ctrl-C reaches every node at once, but a real robot does not vanish while its driver brakes.
"""


def run_locally(name: str, build: Callable[[Node], object]) -> None:
    """Run a node on this computer alone, and never on the S1's domain: the twin's topics are the robot's own."""
    stay_on_this_computer()
    ends_s = [float("inf")]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: ends_s.append(time.monotonic() + _LINGER_S))
    try:
        with udp_only(rclpy.get_rmw_implementation_identifier()):
            rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
            check_twin_domain(rclpy.get_default_context().get_domain_id())
            node = Node(name)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        try:
            build(node)
            while time.monotonic() < min(ends_s):
                executor.spin_once()
        finally:
            node.destroy_node()
    except PaveError as error:
        sys.exit(f"{name}: {error}")
    finally:
        rclpy.try_shutdown()
