"""The driver node: follows the controller's steps at the robot's own rate, and holds it when they cease."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from rclpy.node import Node

from pave_control.follower import Follower
from pave_control.records import Step
from pave_control.sensing import JointSensor
from pave_core.arrays import Floats
from pave_core.errors import InvalidFrameError, PaveError
from pave_msgs.srv import ArmDriver
from pave_nodes import graph, running
from pave_nodes.drivers import DRIVERS
from pave_nodes.robot_topics import NewestMessages

MEASURE_NS = 40_000_000
"""How often the state is read. It serves only to hold the robot, which is at rest by the time a step expires."""


class DriverNode:
    """It commands nothing until the controller arms it."""

    def __init__(self, node: Node) -> None:
        self._node = node
        profile = running.profile_parameter(node)
        running.twin_only(running.platform_parameter(node))
        if profile.driver is None:
            raise PaveError(f"profile {profile.name} has no driver")
        self._driver = DRIVERS[profile.driver.kind](node, profile)
        self._follower = Follower(profile, partial(graph.now_ns, node))
        self._state = JointSensor(profile.state)
        self._measured: Floats | None = None
        self._measured_ns = 0
        self._robot = NewestMessages(node, self._state.topics, self._state.add)
        graph.subscribe_records(node, Step, self._on_step)
        node.create_service(ArmDriver, graph.ARM_DRIVER_SERVICE, self._on_arm)
        node.create_timer(1 / profile.driver.rate_hz, self._command)
        self._heartbeat = graph.Heartbeat(node, "driver", self._status)

    def close(self) -> None:
        """Tell the controller at once. The robot's servos keep their last target."""
        self._follower.fault = "it was shut down"
        self._heartbeat.beat()

    def _status(self) -> dict[str, str]:
        return {"token": self._follower.token, "fault": self._follower.fault}

    def _on_step(self, step: Step) -> None:
        self._follower.accept(step)

    def _on_arm(self, request: ArmDriver.Request, response: ArmDriver.Response) -> ArmDriver.Response:
        try:
            if request.token:
                measured = self._state.at(self._robot.poll())
                self._driver.engage()
                self._follower.arm(request.token, measured)
            else:
                self._follower.disarm()
            response.success = True
        except PaveError as error:
            response.message = str(error)
        return response

    def _command(self) -> None:
        if not self._follower.token:
            return
        now_ns = graph.now_ns(self._node)
        if abs(now_ns - self._measured_ns) > MEASURE_NS:
            self._measured, self._measured_ns = None, now_ns
            with suppress(InvalidFrameError):  # The controller stops for this.
                self._measured = self._state.at(self._robot.poll())
        sound = not self._follower.fault
        joints = self._follower.command(self._measured)
        if joints is not None:
            self._driver.send(joints)
        if sound and self._follower.fault:
            self._node.get_logger().warning(self._follower.fault)
            self._heartbeat.beat()


def main() -> None:
    """Run the node."""
    running.run("pave_driver", DriverNode)
