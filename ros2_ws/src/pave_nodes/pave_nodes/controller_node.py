"""The controller node: the only one that decides what the robot does. It does nothing slow."""

from __future__ import annotations

from functools import partial

import numpy as np
from rclpy.node import Node
from std_msgs.msg import Int32MultiArray

from pave_control.controller import Controller, Timeouts
from pave_control.faults import vendor_fault
from pave_control.records import Chunk, ChunkRequest, Episode, Event, Origin, Step
from pave_control.sensing import CameraWatch, JointSensor
from pave_core.episode import EventKind
from pave_core.errors import InvalidFrameError
from pave_core.observation import stamp_ns
from pave_msgs.msg import OperatorTarget
from pave_nodes import graph, running
from pave_nodes.peers import Peers
from pave_nodes.robot_topics import NewestMessages
from pave_nodes.services import Services


class ControllerNode:
    """Feeds a `Controller` from the robot's topics, and ticks it at the profile's rate."""

    def __init__(self, node: Node) -> None:
        self._node = node
        profile, platform = running.profile_parameter(node), running.twin_only(running.platform_parameter(node))
        number, usual = partial(running.number_parameter, node), Timeouts()
        operator_ms = number("operator_timeout_ms", usual.operator_ns / 1e6, "older operator input is a stop")
        step_ms = number("step_timeout_ms", usual.step_ns / 1e6, "how long a step outlives its own tick")
        node_ms = number("node_timeout_ms", 1500, "a driver or recorder that is silent for this long is a stop")
        timeouts = Timeouts(round(operator_ms * 1e6), round(step_ms * 1e6))
        self._controller = Controller(profile, partial(graph.now_ns, node), timeouts)
        self._requested: ChunkRequest | None = None

        self._state_size = sum(len(signal.names) for signal in profile.state)
        self._joints, self._cameras = JointSensor(profile.state + profile.posture), CameraWatch(profile)
        self._joint_topics = NewestMessages(node, self._joints.topics, self._joints.add)
        self._camera_topics = NewestMessages(node, self._cameras.topics, self._cameras.add, raw=True)
        for topic in profile.driver.fault_topics if profile.driver else ():
            node.create_subscription(Int32MultiArray, topic, self._on_codes, graph.EVERY_SENSED)
        node.create_subscription(OperatorTarget, graph.OPERATOR_TOPIC, self._on_target, graph.NEWEST)
        graph.subscribe_records(node, Chunk, self._on_chunk)

        self._publisher = graph.RecordPublisher(node, Step, Event, Episode, ChunkRequest)
        self._peers = Peers(node, node_ms / 1e3)
        Services(node, self._controller, profile, platform, self._peers, self._sense)
        graph.Heartbeat(node, "controller", self._status)
        # The executor runs timers before the messages that are waiting. Through a guard condition the tick comes
        # after them, so it does not hold beside a chunk, or stop beside a target, that has already arrived.
        node.create_timer(profile.period_ns / 1e9, node.create_guard_condition(self._tick).trigger)

    def close(self) -> None:
        """Stop an armed robot, with one last step."""
        if self._controller.token:
            self._sense()
            self._controller.stop("the controller was shut down", Origin.CONTROLLER)
            self._tick()

    def _status(self) -> dict[str, str]:
        return {"token": self._controller.token, "fault": self._controller.stop_cause}

    def _sense(self) -> None:
        self._camera_topics.poll()
        now_ns = self._joint_topics.poll()
        try:
            state, posture = np.split(self._joints.at(now_ns), [self._state_size])
        except InvalidFrameError as error:
            self._controller.lose_state(str(error))
        else:
            self._controller.sense(state, posture, self._cameras.fault(now_ns))

    def _tick(self) -> None:
        controller = self._controller
        self._sense()
        for peer, needed in ((Origin.DRIVER, self._peers.driver_token), (Origin.RECORDER, controller.episode)):
            if needed and (fault := self._peers.fault(peer)):
                controller.stop(fault, peer)
        step = controller.tick()
        records = controller.drain()
        for record in records:
            self._publisher.publish(record)
        self._request_chunk(step)
        for record in records:
            self._log(record)

    def _request_chunk(self, step: Step) -> None:
        # Only once the robot holds: before that the policy would see it short of the last action.
        if step.held:
            request = self._controller.chunk_request()
            if request is not None and request is not self._requested:
                self._publisher.publish(request)
                self._requested = request

    def _on_chunk(self, chunk: Chunk) -> None:
        if dropped := self._controller.deliver(chunk):
            self._node.get_logger().warning(f"dropped chunk {chunk.chunk_id}: {dropped}")

    def _on_target(self, message: OperatorTarget) -> None:
        self._controller.operate(np.array(message.target), stamp_ns(message))

    def _on_codes(self, message: Int32MultiArray) -> None:
        if fault := vendor_fault(message.data):
            self._sense()
            self._controller.stop(fault, Origin.ROBOT)

    def _log(self, record: Step | Event | Episode) -> None:
        logger = self._node.get_logger()
        if isinstance(record, Event) and record.kind == EventKind.STOP:
            logger.warning(f"stopped by the {record.origin}: {record.cause}")
        elif isinstance(record, Event):
            logger.info(f"{record.kind} {record.cause}".strip())
        elif isinstance(record, Episode) and record.facts.ended:
            logger.info(f"episode {record.facts.id} ended: {record.facts.outcome} {record.facts.reason}".strip())


def main() -> None:
    """Run the node."""
    running.run("pave_controller", ControllerNode)
