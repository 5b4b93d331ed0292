"""A ROS session that cannot reach a real robot."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from pave_core.errors import PaveError
from pave_core.system.isolation import check_twin_domain, stay_on_this_computer
from pave_core.system.transport import udp_only

_LINGER_S = 0.7
"""Ctrl-C reaches every node at once, but a robot does not vanish while its driver brakes."""
_NICENESS = -15
"""It is no real-time priority, with which a twin that cannot keep up would lock a core."""


def run_ahead_of_other_work() -> None:
    """Raise the priority of this thread and of those that it starts, if the user may.

    A robot has a computer of its own. A twin that waits for a core falls behind its commands, and the guard stops it.
    """
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, _NICENESS)


def run_locally(name: str, build: Callable[[Node], object]) -> None:
    """Run a node on this computer alone, and never on the S1's domain: the twin's topics are the robot's own."""
    stay_on_this_computer()
    run_ahead_of_other_work()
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
