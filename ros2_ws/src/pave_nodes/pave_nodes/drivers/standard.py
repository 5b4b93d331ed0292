"""Drivers for any ROS 2 robot, by standard messages. Each can leave the grippers to `driver.gripper_actions`."""

from __future__ import annotations

from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.observation import Message
from pave_core.profile import Profile, joint_names
from pave_nodes.drivers.base import Driver
from pave_nodes.drivers.gripper_action import GripperClient
from pave_nodes.ros import graph
from pave_nodes.ros.polling import Polled
from pave_nodes.ros.timing import Waiter

_LATCHED_S = 2
"""A latched message reaches a new subscription within this time."""


class _RunningTopic:
    """Reads the topic on which the robot reports whether it accepts commands.

    An arm that has halted by itself goes on publishing its joints, and a policy's commands stay near them. So there may
    be no tracking error, and the arm would jump to the command, and go on, as soon as someone released it.
    """

    def __init__(self, node: Node, topic: str, waiter: Waiter) -> None:
        self._node = node
        self._topic = topic
        self._waiter = waiter
        self._polled: Polled | None = None
        self._running: bool | None = None

    async def engage(self) -> None:
        """Subscribe to the topic afresh, and raise `PaveError` unless its value is true.

        A UR's driver publishes nothing until its program first runs, so an earlier driver's value must be forgotten.
        """
        if self._polled is not None:
            self._polled.close()
        self._polled = Polled(self._node, Bool, self._topic, graph.LATCHED)
        self._running = None
        await self._waiter.until(lambda: self._newest() is not None, _LATCHED_S)
        fault = self.fault()
        if fault:
            raise PaveError(fault)

    def fault(self) -> str:
        """Return why the robot accepts no commands, or an empty string."""
        if self._newest():
            return ""
        word = "has said nothing" if self._running is None else "is false"
        return f"the robot takes no commands, for {self._topic} {word}; is it stopped, or its program not running?"

    def _newest(self) -> bool | None:
        assert self._polled is not None
        for taken in self._polled.take():
            self._running = taken.message.data
        return self._running


class JointStateTopics(Driver):
    """Publishes a `sensor_msgs/JointState` of named positions on each of the profile's `driver.commands`."""

    _TYPE = JointState

    def __init__(self, node: Node, profile: Profile, waiter: Waiter) -> None:
        super().__init__(node, profile, waiter)
        state = joint_names(profile.state)
        self._topics = [
            (node.create_publisher(self._TYPE, each.topic, 10), each.names, [state.index(name) for name in each.names])
            for each in self._settings.commands
        ]
        self._grippers: dict[int, GripperClient] = {}
        for gripper in self._settings.gripper_actions:
            opened, closed = profile.grippers[gripper.joint]
            self._grippers[state.index(gripper.joint)] = GripperClient(node, gripper, abs(closed - opened), waiter)
        topic = self._settings.running_topic
        self._running = _RunningTopic(node, topic, waiter) if topic else None

    async def engage(self, measured: Floats) -> None:
        if self._running is not None:
            await self._running.engage()
        for gripper in self._grippers.values():
            await gripper.engage()
        await super().engage(measured)

    def send(self, joints: Floats) -> None:
        for publisher, names, indices in self._topics:
            publisher.publish(self._message(names, joints[indices].tolist()))
        for index, gripper in self._grippers.items():
            gripper.send(float(joints[index]))

    def fault(self) -> str:
        halted = self._running.fault() if self._running is not None else ""
        faults = [halted, super().fault(), *(gripper.fault() for gripper in self._grippers.values())]
        return next(filter(None, faults), "")

    def _message(self, names: tuple[str, ...], positions: list[float]) -> Message:
        return JointState(header=graph.header(graph.now_ns(self._node)), name=list(names), position=positions)


class PositionController(JointStateTopics):
    """Commands `ros2_control`'s `JointGroupPositionController`.

    Its message has no joint names, so the profile must list the joints in the controller's order.
    """

    _TYPE = Float64MultiArray

    def _message(self, names: tuple[str, ...], positions: list[float]) -> Message:
        return Float64MultiArray(data=positions)


class TrajectoryController(JointStateTopics):
    """Commands `ros2_control`'s `JointTrajectoryController` on its topic. Each trajectory replaces the one before.

    A trajectory goes from the last command to the new one in one period of the driver. Without its first point, the
    controller would start each from the measured joints, which lag, and the command would fall back every period. The
    stamp is zero, which means now on any clock. There are no velocities, since the last point's must be zero. So if the
    driver dies, the robot moves for one more period, and the controller then holds the last point.
    """

    _TYPE = JointTrajectory

    def __init__(self, node: Node, profile: Profile, waiter: Waiter) -> None:
        super().__init__(node, profile, waiter)
        self._period = Duration(nanoseconds=round(1e9 / self._settings.rate_hz)).to_msg()
        self._last_positions: dict[tuple[str, ...], list[float]] = {}

    async def engage(self, measured: Floats) -> None:
        self._last_positions.clear()  # The robot may have been moved since.
        await super().engage(measured)

    def _message(self, names: tuple[str, ...], positions: list[float]) -> Message:
        start = JointTrajectoryPoint(positions=self._last_positions.get(names, positions))
        end = JointTrajectoryPoint(positions=positions, time_from_start=self._period)
        self._last_positions[names] = positions
        return JointTrajectory(joint_names=list(names), points=[start, end])
