"""How joint targets reach a robot. The profile's `driver.kind` chooses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from rclpy.node import Node

from pave_control import wire
from pave_core import s1
from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.profile import Profile, joint_names
from pave_nodes import graph


class Driver(Protocol):
    """One way of commanding a robot. Building one must neither take control nor move anything."""

    def engage(self) -> None:
        """Take control, on an arm request, or raise `PaveError`."""
        ...

    def send(self, joints: Floats) -> None:
        """Command the profile's state joints."""
        ...


class S1Topics:
    """The S1's joint command topics, in position mode."""

    _POSITION_MODE = 1
    _PARTS = ("arm_left", "gripper_left", "arm_right", "gripper_right")

    def __init__(self, node: Node, profile: Profile) -> None:
        if joint_names(profile.state) != s1.STATE_JOINTS:
            raise PaveError(f"profile {profile.name}: the driver s1_topics needs the state joints of the profile s1")
        self._node = node
        self._message = graph.message_class("astribot_msgs/msg/RobotJointController")
        self._topics = {part: s1.part_topic(part, "joint_space_command") for part in self._PARTS}
        self._publishers = {part: node.create_publisher(self._message, self._topics[part], 10) for part in self._PARTS}

    def engage(self) -> None:
        """Refuse while something else could command the same parts, or nothing listens."""
        for part, topic in self._topics.items():
            if self._node.count_publishers(topic) > 1:
                raise PaveError(f"{topic} has another publisher")
            if not self._publishers[part].get_subscription_count():
                raise PaveError(f"{topic} has no subscriber")

    def send(self, joints: Floats) -> None:
        """Command the state joints [16]."""
        header, values = wire.header(graph.now_ns(self._node), graph.message_class), joints.tolist()
        for part, publisher in self._publishers.items():
            command, values = values[: s1.PARTS[part]], values[s1.PARTS[part] :]
            names = list(s1.part_joints(part))
            publisher.publish(self._message(header=header, mode=self._POSITION_MODE, name=names, command=command))


DRIVERS: dict[str, Callable[[Node, Profile], Driver]] = {"s1_topics": S1Topics}
