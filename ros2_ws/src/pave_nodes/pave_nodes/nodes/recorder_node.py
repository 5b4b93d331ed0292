"""The recorder node: one bag for each episode, with messages stored as they were received."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.topic_endpoint_info import TopicEndpointInfo

from pave_bags.open_bag import Arrival
from pave_control.recorder.drops import DropCounter
from pave_control.recorder.sorter import DiskLimits, Recorder
from pave_core.episode import CHUNK_TOPIC, RECORDED_PREFIX, STEP_TOPIC
from pave_core.messages import wire
from pave_core.messages.ros_types import typestore
from pave_core.profile import Camera, Signal
from pave_core.sensing.camera_calibration import Calibrated, read_cameras
from pave_msgs.msg import Status
from pave_nodes.ros import definitions, graph, parameters, running, timing
from pave_nodes.ros.heartbeat import Heartbeat
from pave_nodes.ros.polling import JOINT_STATE, Discovery, Polled
from pave_ops.calibration.messages import camera_messages

POLL_S = 0.02
_REVIEW_S = 0.5
_LINGER_S = 0.5
"""Ctrl-C reaches every node at once, and the controller's last stop belongs in the bag."""


@dataclass
class _Topic:
    name_in_bag: str
    msgtype: str
    polled: Polled
    drops: DropCounter | None = field(default_factory=DropCounter)
    """The counter of lost messages. It is None if several publishers share the topic, whose sequence numbers mix."""


class RecorderNode:
    """Records each episode into a bag. Command topics are stored under another name, so playing a bag moves nothing."""

    def __init__(self, node: Node) -> None:
        self._node = node
        setup = parameters.setup(node)
        self._steady = timing.clocks(node).steady
        profile = setup.profile
        driver = setup.profile.driver
        folder = Path(parameters.text(node, "bags", "bags", "the folder that gets one bag for each episode"))
        number = partial(parameters.number, node)
        usual = DiskLimits()
        disk = DiskLimits(
            number("least_free_mb", usual.least_free_mb, "no episode starts with less; a tenth of it is a stop", 0),
            number("max_unsynced_ms", usual.max_unsynced_ms, "a disk that is further behind is a stop", 400),
        )
        self._store = typestore()
        preamble = self._announce(read_cameras(parameters.state_folder(node, setup.platform).cameras, profile.cameras))
        bags = folder.expanduser().absolute()
        self._recorder = Recorder(bags, profile, self._store, time.monotonic_ns, disk, preamble)
        self._topics: list[_Topic] = []
        self._joint_states: dict[str, _Topic] = {}
        for record_type, topic in wire.TOPICS.items():
            msgtype = wire.message_type(record_type)
            polled = Polled(
                node, graph.message_class(msgtype), graph.record_topic(record_type), graph.RELIABLE, raw=True
            )
            self._topics.append(_Topic(topic, msgtype, polled, None))

        sensed: list[Camera | Signal] = [*profile.cameras.values(), *profile.state, *profile.posture]
        self._quiet_ns = {each.topic: round(1e9 + each.max_age_ms * 1e6) for each in sensed}
        self._quiet_ns[STEP_TOPIC] = max(self._quiet_ns.values()) + profile.period_ns
        self._heard_ns: dict[str, int] = {}
        self._sensed = {each.topic for each in sensed} | {each.topic for each in filter(None, [profile.chassis])}
        self._sensed |= {each.topic for each in (driver.fault_topics if driver else ())}
        commands = [*(signal.topic for signal in profile.action), *(driver.command_topics if driver else ())]
        Discovery(node, [*sorted(self._sensed), *commands], self._subscribe)
        self._dropped: Counter[str] = Counter()
        self._policy_instance = self._heard_policy = ""
        self._statuses = Polled(node, Status, graph.STATUS_TOPIC, graph.RELIABLE)
        self._heartbeat = Heartbeat(node, "recorder", setup, self._status, self._figures)
        timing.steady_timer(node, POLL_S, self._poll)
        timing.steady_timer(node, _REVIEW_S, self._review)

    def close(self) -> None:
        """Close the open bag. Its episode has no outcome, and says so."""
        try:
            self._heartbeat.farewell()
            if self._recorder.episode_id:
                time.sleep(_LINGER_S)
            self._poll()
        finally:
            self._report(*self._recorder.close())

    def _announce(self, cameras: Mapping[str, Calibrated]) -> list[Arrival]:
        """Publish the cameras' calibration on latched topics, and return the same messages to begin each bag with."""
        now_ns = graph.now_ns(self._node)
        store = self._store
        for topic, msgtype, message in camera_messages(cameras, now_ns, graph.message_class, list):
            self._node.create_publisher(graph.message_class(msgtype), topic, graph.LATCHED).publish(message)
        return [
            Arrival(f"/{topic.lstrip('/')}", msgtype, bytes(store.serialize_cdr(message, msgtype)), now_ns)
            for topic, msgtype, message in camera_messages(cameras, now_ns, store.types.__getitem__, np.array)
        ]

    def _status(self) -> dict[str, object]:
        fault = self._recorder.fault() or self._silence()
        heard = {"episode_id": self._recorder.episode_id, "heard_policy": self._heard_policy}
        return {"fault": fault, **heard, "free_mb": float(round(self._recorder.free_mb))}

    def _figures(self) -> dict[str, object]:
        by_topic = {f"dropped {topic}": count for topic, count in self._dropped.items()}
        return {"dropped": self._dropped.total(), **by_topic}

    def _silence(self) -> str:
        for topic, quiet_ns in self._quiet_ns.items():
            if topic not in self._heard_ns or self._steady() - self._heard_ns[topic] > quiet_ns:
                return f"{topic}: no messages are arriving"
        return ""

    def _subscribe(self, topic: str, publishers: list[TopicEndpointInfo]) -> None:
        msgtype = publishers[0].topic_type
        definitions.learn(self._store, msgtype)
        polled = Polled(self._node, graph.message_class(msgtype), topic, _matching(publishers), raw=True)
        name = topic if topic in self._sensed else f"{RECORDED_PREFIX}/{topic.lstrip('/')}"
        self._topics.append(_Topic(name, msgtype, polled, DropCounter() if len(publishers) == 1 else None))
        if msgtype == JOINT_STATE and topic in self._sensed:
            self._joint_states[topic] = self._topics[-1]

    def _review(self) -> None:
        """Adapt to publishers of joint states that started later than the first, as a gripper's may."""
        for name, topic in self._joint_states.items():
            publishers = self._node.get_publishers_info_by_topic(name)
            topic.drops = (topic.drops or DropCounter()) if len(publishers) == 1 else None
            if topic.polled.qos is graph.RELIABLE and _matching(publishers) is not graph.RELIABLE:
                self._poll()
                topic.polled.close()
                topic.polled = Polled(
                    self._node, graph.message_class(topic.msgtype), name, graph.EVERY_SENSED, raw=True
                )

    def _poll(self) -> None:
        arrivals: list[Arrival] = []
        for topic in self._topics:
            count = len(arrivals)
            for cdr, arrival_ns, sent_ns, sequence in topic.polled.take():
                lost = topic.drops.lost_before(sequence, sent_ns) if topic.drops else 0
                if lost:
                    self._dropped[topic.name_in_bag] += lost
                arrivals.append(
                    Arrival(
                        topic=topic.name_in_bag, msgtype=topic.msgtype, cdr=cdr, arrival_ns=arrival_ns, lost_before=lost
                    )
                )
            if len(arrivals) > count:
                self._heard_ns[topic.name_in_bag] = self._steady()
        for arrival in sorted(arrivals, key=lambda arrival: arrival.arrival_ns):
            self._recorder.add(arrival)
            if arrival.topic == CHUNK_TOPIC:
                self._heard_policy = self._policy_instance
        for status, *_ in self._statuses.take():
            if status.node == "policy":
                self._policy_instance = status.instance
        self._report(*self._recorder.poll())

    def _report(self, news: list[str], errors: list[str]) -> None:
        for line in news:
            self._node.get_logger().info(line)
        for error in errors:
            self._node.get_logger().error(error)


def _matching(publishers: list[TopicEndpointInfo]) -> QoSProfile:
    """Return the most reliable QoS that matches all publishers. A reliable one would not match a best-effort one."""
    reliable = all(each.qos_profile.reliability == ReliabilityPolicy.RELIABLE for each in publishers)
    return graph.RELIABLE if reliable else graph.EVERY_SENSED


def main() -> None:
    """Run the node."""
    running.run("pave_recorder", RecorderNode)
