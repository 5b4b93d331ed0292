"""The drivers, which carry joint targets to a robot. The profile's `driver.kind` selects one."""

from __future__ import annotations

from rclpy.node import Node

from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_nodes.drivers.base import Driver, DryRun
from pave_nodes.drivers.s1 import S1Topics
from pave_nodes.drivers.sdk import AstribotSdk
from pave_nodes.drivers.standard import JointStateTopics, PositionController, TrajectoryController
from pave_nodes.ros.parameters import Mode, Setup
from pave_nodes.ros.timing import Waiter

_KINDS: dict[str, type[Driver]] = {
    "astribot_sdk": AstribotSdk,
    "s1_topics": S1Topics,
    "joint_state": JointStateTopics,
    "position_controller": PositionController,
    "joint_trajectory": TrajectoryController,
}


def build_driver(node: Node, setup: Setup, waiter: Waiter) -> Driver:
    """Return the driver for a setup. Building it neither takes control nor moves anything."""
    profile, platform, mode = setup
    if profile.driver is None:
        raise PaveError(f"profile {profile.name} has no driver")
    kind = "s1_topics" if platform == Platform.TWIN and profile.driver.is_s1 else profile.driver.kind
    return (_KINDS[kind] if mode == Mode.COMMAND else DryRun)(node, profile, waiter)
