"""A ROS session that cannot reach a real robot."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from pave_core import s1
from pave_core.errors import PaveError

_LINGER_S = 0.7
"""Ctrl-C reaches every node at once, but a robot does not vanish while its driver brakes."""


def run_locally(name: str, build: Callable[[Node], object]) -> None:
    """Run a node on this computer alone, and never on the S1's domain: the twin's topics are the robot's own."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    ends_s = [float("inf")]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: ends_s.append(time.monotonic() + _LINGER_S))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        if rclpy.get_default_context().get_domain_id() == s1.DOMAIN:
            raise PaveError(f"ROS domain {s1.DOMAIN} is the real S1's; set ROS_DOMAIN_ID to another for the twin")
        executor = SingleThreadedExecutor()
        executor.add_node(node := Node(name))
        try:
            build(node)
            while time.monotonic() < min(ends_s):
                executor.spin_once()
        finally:
            node.destroy_node()
    except PaveError as error:
        sys.exit(f"{name}: {error}")
    finally:
        rclpy.shutdown()
