"""The names, types and qualities of service by which the nodes find each other."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, cast

from rclpy.node import Node, NodeNameNonExistentError
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_srvs.srv import SetBool, Trigger

from pave_core.errors import PaveError
from pave_core.messages import wire
from pave_core.messages.values import ChunkRequest, Record
from pave_core.observation import Message
from pave_msgs import srv

# Relative, so that a namespace moves them all.
REQUEST_TOPIC = "pave/chunk_request"
STATUS_TOPIC = "pave/status"
TARGET_TOPIC = "pave/operator/target"
BUTTON_TOPIC = "pave/operator/button"
ARM_DRIVER_SERVICE = "pave/driver/arm"
CHECK_POLICY_SERVICE = "pave/policy/check"
LOAD_POLICY_SERVICE = "pave/policy/load"

SERVICES = {
    "arm": srv.Arm,
    "home": srv.Home,
    "start_episode": srv.StartEpisode,
    "end_episode": srv.EndEpisode,
    "discard": srv.Discard,
    "restore": srv.Restore,
    "take_over": srv.TakeOver,
    "release": Trigger,
    "resume": Trigger,
    "stop": srv.Stop,
    "reset": srv.Reset,
    "load_bundle": srv.LoadBundle,
    "describe": srv.Describe,
    "twin/reset": srv.ResetTwin,
    "twin/judge": srv.JudgeTwin,
    "twin/spoil": srv.SpoilTwin,
    "twin/scripted_operator": SetBool,
}
"""The type of each service that an operator may call, by its name under `pave/`."""

RELIABLE = QoSProfile(depth=500)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
"""A QoS that matches every publisher and keeps only the newest message, so there is never a backlog."""
EVERY_SENSED = QoSProfile(depth=500, reliability=ReliabilityPolicy.BEST_EFFORT)
"""A QoS that matches every publisher and keeps a backlog."""


@cache
def message_class(msgtype: str) -> type[Any]:
    """Return the class of a type such as `sensor_msgs/msg/Image` or `std_srvs/srv/Trigger`."""
    package, kind, name = msgtype.split("/")
    try:
        return cast("type[Any]", getattr(importlib.import_module(f"{package}.{kind}"), name))
    except (ImportError, AttributeError):
        raise PaveError(f"the type {msgtype} is not installed; source the workspace of {package}") from None


def now_ns(node: Node) -> int:
    """Return the node's ROS time."""
    return int(node.get_clock().now().nanoseconds)


def header(time_ns: int, frame_id: str = "") -> Message:
    """Return a `std_msgs/Header` with this stamp and frame."""
    return wire.header(time_ns, message_class, frame_id)


def servers(node: Node, service: str) -> list[str]:
    """Return the full names of the nodes that serve a service, from the graph alone."""
    if service not in dict(node.get_service_names_and_types()):
        return []
    found = []
    # That list also has services that only a client names, so read each node's own list of servers.
    for name, namespace in node.get_node_names_and_namespaces():
        with suppress(NodeNameNonExistentError):
            if service in dict(node.get_service_names_and_types_by_node(name, namespace)):
                found.append(f"{namespace.rstrip('/')}/{name}")
    return found


def record_topic(record_type: type) -> str:
    """Return the relative topic on which a type of record is published."""
    return REQUEST_TOPIC if record_type is ChunkRequest else wire.TOPICS[record_type].lstrip("/")


def subscribe_records(node: Node, record_type: type[wire.R], callback: Callable[[wire.R], None]) -> None:
    """Pass each message of a record's topic to `callback`, as a record."""

    def receive(message: Message) -> None:
        try:
            record = wire.from_message(record_type, message)
        except ValueError as error:  # Anyone can publish here, and must not be able to end the node.
            node.get_logger().warning(f"{record_topic(record_type)}: {error}", throttle_duration_sec=1)
        else:
            callback(record)

    node.create_subscription(
        message_class(wire.message_type(record_type)), record_topic(record_type), receive, RELIABLE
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
