"""The names, types and qualities of service by which the nodes find each other."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any, cast

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from pave_control import wire
from pave_control.records import ChunkRequest, Record
from pave_core.errors import PaveError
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
        return cast("type[Any]", getattr(importlib.import_module(f"{package}.msg"), name))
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
