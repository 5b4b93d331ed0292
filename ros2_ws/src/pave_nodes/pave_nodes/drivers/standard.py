"""Drivers for any ROS 2 robot, by standard messages. Each can leave the grippers to `driver.gripper_actions`."""

from __future__ import annotations

from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from pave_core.arrays import Floats
from pave_core.observation import Message
from pave_core.profile import Profile, joint_names
from pave_nodes import graph
from pave_nodes.drivers.base import Driver
from pave_nodes.drivers.gripper_action import GripperClient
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
        self._grippers: dict[int, GripperClient] = {}
        for gripper in self._settings.gripper_actions:
            opened, closed = profile.grippers[gripper.joint]
            self._grippers[state.index(gripper.joint)] = GripperClient(node, gripper, abs(closed - opened), waiter)

    async def engage(self, measured: Floats) -> None:
        for gripper in self._grippers.values():
            await gripper.engage()
        await super().engage(measured)

    def send(self, joints: Floats) -> None:
        for publisher, names, indices in self._topics:
            publisher.publish(self._message(names, joints[indices].tolist()))
        for index, gripper in self._grippers.items():
            gripper.send(float(joints[index]))

    def fault(self) -> str:
        faults = [super().fault(), *(gripper.fault() for gripper in self._grippers.values())]
        return next(filter(None, faults), "")

    def _message(self, names: tuple[str, ...], positions: list[float]) -> Message:
        return JointState(header=graph.header(graph.now_ns(self._node)), name=list(names), position=positions)


class PositionController(JointStateTopics):
    """For `ros2_control`'s `JointGroupPositionController`. Its message has no names, so their order must be its own."""

    _TYPE = Float64MultiArray

    def _message(self, names: tuple[str, ...], positions: list[float]) -> Message:
        return Float64MultiArray(data=positions)


class TrajectoryController(JointStateTopics):
    """For `ros2_control`'s `JointTrajectoryController`, on its topic. Each trajectory replaces the one before.

    A trajectory goes from the last command to the new one in one period of the driver. Without its first point, the
    controller would start each from the measured joints, which lag, and the command would fall back every period.
    The stamp is zero, which means now on any clock. There are no velocities, since a last one must be zero.
    So if the driver dies, the robot moves for one more period, and the controller then holds the last point.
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
