"""The driver node: follows the controller's steps at the robot's own rate, and holds it when they cease."""

from __future__ import annotations

import time
import uuid

import numpy as np
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node

from pave_control.follower import Follower
from pave_control.safety.journal import Journal
from pave_control.sensing import JointSensor
from pave_core.arrays import Floats
from pave_core.episode import EventKind, Source
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.messages.values import Event, Origin, Step
from pave_msgs.srv import ArmDriver
from pave_nodes.drivers import build_driver
from pave_nodes.ros import graph, parameters, running, timing
from pave_nodes.ros.heartbeat import Heartbeat
from pave_nodes.ros.polling import NewestMessages

_REST_S = 3
"""The longest that braking and latching may take."""


class DriverNode:
    """Commands the robot, but only once the controller has armed it. It logs the stops that it makes by itself."""

    def __init__(self, node: Node) -> None:
        self._node = node
        setup = parameters.setup(node)
        self._waiter = timing.Waiter(node)
        self._driver = build_driver(node, setup, self._waiter)
        assert setup.profile.driver is not None
        self._period_s = 1 / setup.profile.driver.rate_hz
        self._follower = Follower(setup.profile, timing.clocks(node), self._measure)
        self._journal = Journal(parameters.state_folder(node, setup.platform), setup.platform)
        self._state = JointSensor(setup.profile.state)
        self._robot = NewestMessages(node, self._state.topics, self._state.add)
        self._operator = ""
        self._reported = ""
        self._requests = 0
        self._rival = ""
        self._events = graph.RecordPublisher(node, Event)
        graph.subscribe_records(node, Step, self._on_step)
        node.create_service(ArmDriver, graph.ARM_DRIVER_SERVICE, self._on_arm, callback_group=ReentrantCallbackGroup())
        self._timer = timing.robot_timer(node, self._period_s, self._command)
        timing.steady_timer(node, 0.1, self._watch)
        self._heartbeat = Heartbeat(node, "driver", setup, self._status)
        running.go_first(node)

    def close(self) -> None:
        """Bring the robot to rest, then close the driver and the safety log. The servos keep their last target."""
        try:
            self._follower.hold("the driver was shut down")
            deadline_s = time.monotonic() + (0 if timing.simulated(self._node) else _REST_S)
            self._command()
            self._heartbeat.farewell()
            while not self._follower.at_rest and time.monotonic() < deadline_s:
                time.sleep(self._period_s)
                self._command()
        finally:
            self._driver.close()
            for line in self._journal.close():
                self._node.get_logger().error(f"not in the safety log: {line}")

    def _status(self) -> dict[str, object]:
        fault = self._follower.fault or self._journal.fault
        return {"token": self._follower.token, "fault": fault, "warning": self._rival}

    def _measure(self) -> Floats:
        return self._state.at(self._robot.poll())

    def _on_step(self, step: Step) -> None:
        was_at_rest = self._follower.at_rest
        if self._follower.accept(step) and (was_at_rest or step.stopped):
            self._timer.reset()
            self._command()
        self._report()

    async def _on_arm(self, request: ArmDriver.Request, _: ArmDriver.Response) -> ArmDriver.Response:
        follower = self._follower
        try:
            if request.token and request.token == follower.token:
                await self._driver.limit_force(request.gripper_force_n)
                return ArmDriver.Response(success=True)
            self._requests = mine = self._requests + 1
            follower.disarm()
            if not await self._waiter.until(lambda: follower.at_rest, _REST_S):
                raise PaveError("the robot has not come to rest")
            if request.token:
                await self._driver.engage(self._measure())
                await self._driver.limit_force(request.gripper_force_n)
                if mine != self._requests:
                    raise PaveError("a later request came meanwhile")
                follower.arm(request.token)
                self._operator = request.operator_name
                self._reported = ""
        except PaveError as error:
            return ArmDriver.Response(message=str(error))
        finally:
            self._heartbeat.beat()
        return ArmDriver.Response(success=True)

    def _command(self) -> None:
        joints = self._follower.command()
        if joints is None:
            self._timer.cancel()
        else:
            self._driver.send(joints)
        self._report()

    def _watch(self) -> None:
        if self._follower.obeying and (fault := self._driver.fault()):
            self._follower.hold(fault)
            self._command()
        # The operator learns of a rival before asking to arm.
        self._rival = "" if self._follower.obeying else self._driver.rival()

    def _report(self) -> None:
        follower = self._follower
        step = self._follower.last_step
        if not follower.fault or follower.fault == self._reported:
            return
        self._reported = follower.fault
        try:
            measured = self._measure()
        except InvalidFrameError:
            measured = np.empty(0)
        event = Event(
            stamp_ns=graph.now_ns(self._node),
            id=str(uuid.uuid4()),
            kind=EventKind.STOP,
            cause=follower.fault,
            origin=Origin.DRIVER,
            operator_name=self._operator,
            episode_id=step.episode_id if step else "",
            policy_id=step.policy_id if step else "",
            sequence=step.sequence + 1 if step else 0,
            in_control=step.source if step else Source.NONE,
            joints=measured,
            posture=np.empty(0),
            command=follower.position,
        )
        self._heartbeat.beat()
        self._events.publish(event)
        self._journal.log(event)
        self._node.get_logger().warning(follower.fault)


def main() -> None:
    """Run the node."""
    running.run("pave_driver", DriverNode, stops_robot=True)
