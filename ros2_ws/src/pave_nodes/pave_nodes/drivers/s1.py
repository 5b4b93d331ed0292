"""What both ways of commanding an S1 share, and the way through its topics."""

from __future__ import annotations

import json

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node

from pave_core import s1
from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.profile import Profile, joint_names
from pave_nodes import graph
from pave_nodes.drivers.base import SDK_NODE, Driver
from pave_nodes.timing import Waiter


class S1Driver(Driver):
    """Sets the grippers' force, and gives way to any other owner of the robot."""

    def __init__(self, node: Node, profile: Profile, waiter: Waiter) -> None:
        super().__init__(node, profile, waiter)
        if joint_names(profile.state) != s1.STATE_JOINTS:
            raise PaveError(
                f"profile {profile.name}: the driver {self._settings.kind} needs the state of the profile s1"
            )
        self._raw, group = graph.message_class("astribot_msgs/srv/RawRequest"), ReentrantCallbackGroup()
        self._forces = [node.create_client(self._raw, s1.force_service(s), callback_group=group) for s in s1.SIDES]

    async def limit_force(self, force_n: float) -> None:
        for client in self._forces if force_n else ():
            request = self._raw.Request(request=json.dumps({"gripper_max_force": force_n}))
            reply = await self._waiter.call(client, request, 2, client.srv_name)
            # The vendor does not say what a refusal looks like, so only a person can judge the reply.
            self._node.get_logger().info(f"{client.srv_name}: asked for {force_n:g} N; it says {reply.response!r}")

    def fault(self) -> str:
        for owner in graph.servers(self._node, s1.CONTROL_RIGHTS_SERVICE):
            if not owner.startswith(f"/{SDK_NODE}"):
                return f"{owner} holds the robot's control rights"
        return super().fault()


class S1Topics(S1Driver):
    """The S1's joint command topics, in position mode. The twin is commanded so."""

    def __init__(self, node: Node, profile: Profile, waiter: Waiter) -> None:
        super().__init__(node, profile, waiter)
        self._message = graph.message_class("astribot_msgs/msg/RobotJointController")
        self._publishers = [node.create_publisher(self._message, topic, 10) for topic in self._settings.command_topics]

    def send(self, joints: Floats) -> None:
        header = graph.header(graph.now_ns(self._node))
        for (part, where), publisher in zip(s1.COMMANDED_PARTS.items(), self._publishers, strict=True):
            names, values = list(s1.part_joints(part)), joints[where].tolist()
            publisher.publish(self._message(header=header, mode=s1.POSITION_MODE, name=names, command=values))
