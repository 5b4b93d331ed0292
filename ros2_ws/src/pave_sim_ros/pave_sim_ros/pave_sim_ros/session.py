"""A ROS session that cannot reach a real robot."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from pave_core.errors import PaveError

S1_DOMAIN = 25


class Interrupted(Exception):
    """Ctrl-C or SIGTERM came."""


class Session:
    """One node on one thread."""

    def __init__(self, name: str) -> None:
        self._interrupted = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(self, "_interrupted", True))
        self.node = Node(name)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self.node.create_timer(0.05, lambda: None)  # So that `spin_once` always returns soon.

    def spin_once(self) -> None:
        """Run the next callback. Each signal raises `Interrupted` once, so that the caller can still tidy up."""
        if self._interrupted:
            self._interrupted = False
            raise Interrupted
        self._executor.spin_once()

    def close(self) -> None:
        """Leave the ROS graph."""
        self._executor.shutdown()
        self.node.destroy_node()


@contextmanager
def local_session(name: str) -> Iterator[Session]:
    """A session on this computer alone, and never on the S1's domain: the twin's topics are the robot's own."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    session = None
    try:
        if rclpy.get_default_context().get_domain_id() == S1_DOMAIN:
            raise PaveError(f"ROS domain {S1_DOMAIN} is the real S1's; set ROS_DOMAIN_ID to another for the twin")
        session = Session(name)
        yield session
    except Interrupted:
        pass
    except PaveError as error:
        sys.exit(f"{name}: {error}")
    finally:
        if session is not None:
            session.close()
        rclpy.shutdown()
