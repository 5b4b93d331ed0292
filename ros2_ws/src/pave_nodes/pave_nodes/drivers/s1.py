"""The base class of the S1's two drivers, and the driver that uses the S1's command topics."""

from __future__ import annotations

import json

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node

from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.profile import Profile, joint_names
from pave_core.robots import s1
from pave_nodes.drivers.base import Driver
from pave_nodes.ros import graph
from pave_nodes.ros.polling import Polled
from pave_nodes.ros.timing import Waiter

_LISTEN_S = 0.3
"""How long to listen for other programs' commands. One that commands the robot sends several in this time."""


class S1Driver(Driver):
    """The base of the S1's drivers. It sets the grippers' force, and gives way to any other owner of the robot."""

    def __init__(self, node: Node, profile: Profile, waiter: Waiter) -> None:
        super().__init__(node, profile, waiter)
        if joint_names(profile.state) != s1.STATE_JOINTS:
            raise PaveError(
                f"profile {profile.name}: the driver {self._settings.kind} needs the state of the profile s1"
            )
        self._raw = graph.message_class("astribot_msgs/srv/RawRequest")
        group = ReentrantCallbackGroup()
        self._forces = [node.create_client(self._raw, s1.force_service(s), callback_group=group) for s in s1.SIDES]
        self._message = graph.message_class("astribot_msgs/msg/RobotJointController")
        self._commands = {
            topic: Polled(node, self._message, topic, graph.NEWEST, raw=True) for topic in self._settings.command_topics
        }

    async def limit_force(self, force_n: float) -> None:
        for client in self._forces if force_n else ():
            request = self._raw.Request(request=json.dumps({"gripper_max_force": force_n}))
            reply = await self._waiter.call(client, request, 2, client.srv_name)
            # The vendor does not say what a refusal looks like, so only a person can judge the reply.
            self._node.get_logger().info(f"{client.srv_name}: asked for {force_n:g} N; it says {reply.response!r}")

    def rival(self) -> str:
        return self._rivals.owner() or super().rival()

    async def _check_silence(self) -> None:
        """Raise `PaveError` if another publisher is sending commands. The driver itself must be sending nothing."""
        topics = {topic for topic, _ in self._rivals.others()}

        def busy() -> list[str]:
            return [topic for topic in sorted(topics) if list(self._commands[topic].take())]

        if topics:
            busy()  # Discard earlier messages, which may be the driver's own.
            await self._waiter.until(lambda: False, _LISTEN_S)
        heard = busy()
        if heard:
            raise PaveError(f"another program is sending commands on {heard[0]}; end the vendor's teleoperation")


class S1Topics(S1Driver):
    """Commands an S1 through its joint command topics, in position mode. The twin always uses this driver."""

    def __init__(self, node: Node, profile: Profile, waiter: Waiter) -> None:
        super().__init__(node, profile, waiter)
        self._publishers = [node.create_publisher(self._message, topic, 10) for topic in self._settings.command_topics]

    async def engage(self, measured: Floats) -> None:
        await self._check_silence()
        await super().engage(measured)

    def send(self, joints: Floats) -> None:
        header = graph.header(graph.now_ns(self._node))
        for (part, where), publisher in zip(s1.COMMANDED_PARTS.items(), self._publishers, strict=True):
            names = list(s1.part_joints(part))
            values = joints[where].tolist()
            publisher.publish(self._message(header=header, mode=s1.POSITION_MODE, name=names, command=values))
