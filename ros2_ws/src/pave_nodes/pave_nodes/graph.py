"""The names, types and qualities of service by which the nodes find each other."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from pave_control import wire
from pave_control.records import ChunkRequest, Record
from pave_core.errors import PaveError
from pave_core.observation import Message
from pave_msgs.msg import Status

# Relative, so that a namespace moves them all.
REQUEST_TOPIC = "pave/chunk_request"
STATUS_TOPIC = "pave/status"
OPERATOR_TOPIC = "pave/operator/target"
ARM_DRIVER_SERVICE = "pave/driver/arm"

RELIABLE = QoSProfile(depth=500)
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
"""It matches every publisher, and never works through a backlog."""
EVERY_SENSED = QoSProfile(depth=500, reliability=ReliabilityPolicy.BEST_EFFORT)
"""It matches every publisher, and keeps a backlog."""

STATUS_PERIOD_S = 0.2


@cache
def message_class(msgtype: str) -> type[Any]:
    """The class of a type such as `sensor_msgs/msg/Image`."""
    package, _, name = msgtype.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError):
        raise PaveError(f"the message type {msgtype} is not installed; source the workspace of {package}") from None


def now_ns(node: Node) -> int:
    """The node's ROS time."""
    return int(node.get_clock().now().nanoseconds)


def record_topic(record_type: type) -> str:
    """The topic of a kind of record."""
    return REQUEST_TOPIC if record_type is ChunkRequest else wire.TOPICS[record_type].lstrip("/")


def subscribe_records(node: Node, record_type: type[wire.R], callback: Callable[[wire.R], None]) -> None:
    """Pass each message of a record's topic to `callback`, as a record."""
    node.create_subscription(
        message_class(wire.message_type(record_type)),
        record_topic(record_type),
        lambda message: callback(wire.from_message(record_type, message)),
        RELIABLE,
    )


class RecordPublisher:
    """Publishes records on their topics."""

    def __init__(self, node: Node, *record_types: type) -> None:
        self._publishers = {
            kind: node.create_publisher(message_class(wire.message_type(kind)), record_topic(kind), RELIABLE)
            for kind in record_types
        }

    def publish(self, record: Record | ChunkRequest) -> None:
        """Send one record."""
        self._publishers[type(record)].publish(wire.to_message(record, message_class, arrays_as_lists=True))


class Heartbeat:
    """Publishes a node's `Status` steadily. `fields` gives the values beside its name."""

    def __init__(self, node: Node, name: str, fields: Callable[[], dict[str, str]]) -> None:
        self._node, self._name, self._fields = node, name, fields
        self._publisher = node.create_publisher(Status, STATUS_TOPIC, RELIABLE)
        node.create_timer(STATUS_PERIOD_S, self.beat)

    def beat(self) -> None:
        """Publish now."""
        header = wire.header(now_ns(self._node), message_class)
        self._publisher.publish(Status(header=header, node=self._name, **self._fields()))


class RobotTopics:
    """Subscribes to each of a robot's topics once it has a publisher, for a profile names no message types.

    `callback` gets the topic, the message (or with `raw` its bytes) and its arrival time. With `lossless`, the queue
    is deep, and reliable wherever the publishers are.
    """

    def __init__(
        self,
        node: Node,
        topics: Iterable[str],
        callback: Callable[[str, Message, int], None],
        raw: bool = False,
        lossless: bool = False,
    ) -> None:
        self._node, self._callback, self._raw, self._lossless = node, callback, raw, lossless
        self._missing = list(dict.fromkeys(topics))
        self.msgtypes: dict[str, str] = {}
        self._timer = node.create_timer(0.2, self._look)

    def _look(self) -> None:
        for topic in list(self._missing):
            if publishers := self._node.get_publishers_info_by_topic(topic):
                qos = NEWEST
                if self._lossless:
                    reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in publishers)
                    qos = RELIABLE if reliable else EVERY_SENSED
                msgtype = self.msgtypes[topic] = publishers[0].topic_type
                self._node.create_subscription(message_class(msgtype), topic, self._receiver(topic), qos, raw=self._raw)
                self._missing.remove(topic)
        if not self._missing:
            self._timer.cancel()

    def _receiver(self, topic: str) -> Callable[[Message], None]:
        return lambda message: self._callback(topic, message, now_ns(self._node))
