"""Subscriptions whose messages stay with DDS until they are asked for.

Waking rclpy's executor for every joint state costs more than all else that a node does. Polling also means that a node
which was itself delayed sees the robot as it is now.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.topic_endpoint_info import TopicEndpointInfo

from pave_core.observation import Message
from pave_nodes import graph, timing

_UNWATCHED = ReentrantCallbackGroup()
_UNWATCHED.can_execute = lambda _: False


class Taken(NamedTuple):
    """A message, or its bytes, with what the middleware knows of it."""

    message: Message
    arrival_ns: int
    """On the node's clock."""
    sent_ns: int
    """On the publisher's system clock."""
    sequence: int | None
    """The publisher's count. Humble does not give it."""


class Polled:
    """One subscription."""

    def __init__(self, node: Node, kind: type[Any], topic: str, qos: QoSProfile, raw: bool = False) -> None:
        self._node, self._raw, self._depth, self._simulated = node, raw, qos.depth, timing.simulated(node)
        self._subscription = node.create_subscription(kind, topic, lambda _: None, qos, callback_group=_UNWATCHED)

    def take(self) -> Iterator[Taken]:
        """What has arrived, oldest first. One call gives at most a full queue, so a flood cannot hold the node."""
        subscription = self._subscription
        for _ in range(self._depth):
            with subscription.handle:
                taken = subscription.handle.take_message(subscription.msg_type, self._raw)
            if taken is None:
                return
            message, info = taken
            arrival_ns = (not self._simulated and info["received_timestamp"]) or graph.now_ns(self._node)
            yield Taken(message, arrival_ns, info["source_timestamp"], info.get("publication_sequence_number"))


class Discovery:
    """A profile names no message types, so each of its topics waits for a publisher. Then `found` is called, once."""

    def __init__(
        self, node: Node, topics: Iterable[str], found: Callable[[str, list[TopicEndpointInfo]], None]
    ) -> None:
        self._node, self._found = node, found
        self._missing = list(dict.fromkeys(topics))
        self._timer = timing.steady_timer(node, 0.2, self._look)

    def _look(self) -> None:
        for topic in list(self._missing):
            if publishers := self._node.get_publishers_info_by_topic(topic):
                self._found(topic, publishers)
                self._missing.remove(topic)
        if not self._missing:
            self._timer.cancel()


class NewestMessages:
    """The newest message of each of a robot's topics."""

    def __init__(self, node: Node, topics: Iterable[str], callback: Callable[[str, Message, int], None]) -> None:
        """`callback` gets the topic, the message and its time of arrival."""
        self._node, self._callback = node, callback
        self._topics: dict[str, Polled] = {}
        Discovery(node, topics, self._subscribe)

    def poll(self) -> int:
        """Pass on what is new. Returns a time by which all of it had arrived."""
        for topic, polled in self._topics.items():
            for taken in polled.take():
                self._callback(topic, taken.message, taken.arrival_ns)
        return graph.now_ns(self._node)

    def _subscribe(self, topic: str, publishers: list[TopicEndpointInfo]) -> None:
        self._topics[topic] = Polled(self._node, graph.message_class(publishers[0].topic_type), topic, graph.NEWEST)
