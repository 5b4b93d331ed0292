"""Drivers for any ROS 2 robot, by standard messages."""

from __future__ import annotations

from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray

from pave_core.arrays import Floats
from pave_core.observation import Message
from pave_core.profile import Profile, joint_names
from pave_nodes import graph
from pave_nodes.drivers.base import Driver
from pave_nodes.timing import Waiter


class JointStateTopics(Driver):
    """A `sensor_msgs/JointState` of named positions on each of the profile's `driver.commands`."""

    _TYPE = JointState

    def __init__(self, node: Node, profile: Profile, waiter: Waiter) -> None:
        super().__init__(node, profile, waiter)
        state = joint_names(profile.state)
        self._topics = [
            (node.create_publisher(self._TYPE, each.topic, 10), each.names, [state.index(name) for name in each.names])
            for each in self._settings.commands
        ]

    def send(self, joints: Floats) -> None:
        for publisher, names, indices in self._topics:
            publisher.publish(self._message(names, joints[indices].tolist()))

    def _message(self, names: tuple[str, ...], positions: list[float]) -> Message:
        return JointState(header=graph.header(graph.now_ns(self._node)), name=list(names), position=positions)


class PositionController(JointStateTopics):
    """For `ros2_control`'s `JointGroupPositionController`. Its message has no names, so their order must be its own."""

    _TYPE = Float64MultiArray

    def _message(self, names: tuple[str, ...], positions: list[float]) -> Message:
        return Float64MultiArray(data=positions)
