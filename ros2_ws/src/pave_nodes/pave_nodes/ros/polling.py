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
from pave_nodes.ros import graph, timing

JOINT_STATE = "sensor_msgs/msg/JointState"
_REVIEW_S = 0.25
_DRAIN_S = 0.05
_OVERTAKING_NS = 50_000_000
"""Two publishers' messages may be taken out of their order of arrival by this much. More is a clock set back."""

_UNWATCHED = ReentrantCallbackGroup()
_UNWATCHED.can_execute = lambda _: False


class Taken(NamedTuple):
    """A message, or its serialised bytes, with the middleware's metadata."""

    message: Message
    arrival_ns: int
    """The time of arrival, on the node's clock."""
    sent_ns: int
    """The time of sending, on the publisher's system clock."""
    sequence: int | None
    """The publisher's sequence number. It is None on Humble, which does not provide it."""


class Polled:
    """A subscription that is read by calling `take`, and never wakes the executor. With `raw`, it gives CDR bytes."""

    def __init__(self, node: Node, kind: type[Any], topic: str, qos: QoSProfile, raw: bool = False) -> None:
        self._node = node
        self._raw = raw
        self._depth = qos.depth
        self._simulated = timing.simulated(node)
        self.qos = qos
        self._subscription = node.create_subscription(kind, topic, lambda _: None, qos, callback_group=_UNWATCHED)

    def take(self) -> Iterator[Taken]:
        """Yield what has arrived, oldest first.

        One call yields at most a full queue, so a flood cannot stall the node.
        """
        subscription = self._subscription
        for _ in range(self._depth):
            with subscription.handle:
                taken = subscription.handle.take_message(subscription.msg_type, self._raw)
            if taken is None:
                return
            message, info = taken
            arrival_ns = (not self._simulated and info["received_timestamp"]) or graph.now_ns(self._node)
            yield Taken(message, arrival_ns, info["source_timestamp"], info.get("publication_sequence_number"))

    def close(self) -> None:
        """End the subscription."""
        self._node.destroy_subscription(self._subscription)


class Discovery:
    """Waits for each topic to have a publisher, and then calls `found` once with the topic and its publishers.

    A profile names no message types, so a topic cannot be subscribed to before that.
    """

    def __init__(
        self, node: Node, topics: Iterable[str], found: Callable[[str, list[TopicEndpointInfo]], None]
    ) -> None:
        self._node = node
        self._found = found
        self._missing = list(dict.fromkeys(topics))
        self._timer = timing.steady_timer(node, 0.2, self._look)

    def _look(self) -> None:
        for topic in list(self._missing):
            publishers = self._node.get_publishers_info_by_topic(topic)
            if publishers:
                self._found(topic, publishers)
                self._missing.remove(topic)
        if not self._missing:
            self._timer.cancel()


class _RobotTopic:
    """One of a robot's topics. Only its newest message is kept, unless the joint state turns out to come in parts."""

    def __init__(self, node: Node, name: str, msgtype: str) -> None:
        self._node = node
        self._name = name
        self._kind = graph.message_class(msgtype)
        self._polled = Polled(node, self._kind, name, graph.NEWEST)
        self._has_names = msgtype == JOINT_STATE
        self._joint_sets: set[frozenset[str]] = set()
        self._arrival_ns = 0
        self.in_parts = False

    @property
    def may_come_in_parts(self) -> bool:
        """Whether this is a joint state that `review` has not yet found to come in parts."""
        return self._has_names and not self.in_parts

    def review(self) -> None:
        """Keep every message from now on if the topic has several publishers, or its messages name different joints."""
        if len(self._joint_sets) > 1 or self._node.count_publishers(self._name) > 1:
            self._polled.close()
            self._polled = Polled(self._node, self._kind, self._name, graph.EVERY_SENSED)
            self.in_parts = True

    def take(self) -> Iterator[tuple[Message, int]]:
        """Yield each new message with its arrival time in ns, in order of arrival, as in a bag."""
        for message, arrival_ns, _, _ in sorted(self._polled.take(), key=lambda taken: taken.arrival_ns):
            if self.may_come_in_parts:
                self._joint_sets.add(frozenset(message.name))
            # A stream would take a step back in time for a reset of the clock, and forget the other parts.
            if not 0 < self._arrival_ns - arrival_ns < _OVERTAKING_NS:
                self._arrival_ns = arrival_ns
            yield message, self._arrival_ns


class NewestMessages:
    """Polls a robot's topics for the newest message of each, and every message of a joint state that comes in parts."""

    def __init__(self, node: Node, topics: Iterable[str], callback: Callable[[str, Message, int], None]) -> None:
        """Subscribe to each topic once it has a publisher.

        `callback` gets the topic, the message and its arrival time in ns. For joint states, it may also be called
        between polls.
        """
        self._node = node
        self._callback = callback
        self._topics: dict[str, _RobotTopic] = {}
        self._review_timer = timing.steady_timer(node, _REVIEW_S, self._review)
        self._review_timer.cancel()
        # A node that polls seldom would otherwise work through a long queue just when it is needed.
        self._drain_timer = timing.steady_timer(node, _DRAIN_S, self._drain)
        self._drain_timer.cancel()
        Discovery(node, topics, self._subscribe)

    def poll(self) -> int:
        """Pass the new messages to the callback, and return a time in ns by which all of them had arrived."""
        for name in self._topics:
            self._pass_on(name)
        return graph.now_ns(self._node)

    def _pass_on(self, name: str) -> None:
        for message, arrival_ns in self._topics[name].take():
            self._callback(name, message, arrival_ns)

    def _subscribe(self, name: str, publishers: list[TopicEndpointInfo]) -> None:
        self._topics[name] = _RobotTopic(self._node, name, publishers[0].topic_type)
        if self._topics[name].may_come_in_parts:
            self._review_timer.reset()
            self._review()

    def _review(self) -> None:
        for name, topic in self._topics.items():
            if topic.may_come_in_parts:
                self._pass_on(name)
                topic.review()
                if topic.in_parts:
                    self._drain_timer.reset()

    def _drain(self) -> None:
        for name, topic in self._topics.items():
            if topic.in_parts:
                self._pass_on(name)
