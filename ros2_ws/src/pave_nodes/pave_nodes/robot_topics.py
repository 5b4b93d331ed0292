"""Subscriptions to a robot's own topics. A profile names no message types, so each waits for its publisher."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy
from rclpy.subscription import Subscription

from pave_core.observation import Message
from pave_nodes import graph


class _Discovery:
    """Calls `found` once for each topic, with its message type and whether all of its publishers are reliable."""

    def __init__(self, node: Node, topics: Iterable[str], found: Callable[[str, str, bool], None]) -> None:
        self._node, self._found = node, found
        self._missing = list(dict.fromkeys(topics))
        self._timer = node.create_timer(0.2, self._look)

    def _look(self) -> None:
        for topic in list(self._missing):
            if publishers := self._node.get_publishers_info_by_topic(topic):
                reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in publishers)
                self._found(topic, publishers[0].topic_type, reliable)
                self._missing.remove(topic)
        if not self._missing:
            self._timer.cancel()


class NewestMessages:
    """Leaves each topic's newest message with DDS until `poll`.

    Waking rclpy's executor for every joint state costs more than all else that a node does. Polling also means that a
    node which was itself delayed sees the robot as it is now.
    """

    def __init__(
        self, node: Node, topics: Iterable[str], callback: Callable[[str, Message, int], None], raw: bool = False
    ) -> None:
        """`callback` gets the topic, the message (or with `raw` its bytes) and the time of the poll."""
        self._node, self._callback, self._raw = node, callback, raw
        self._subscriptions: dict[str, Subscription] = {}
        self._unwatched = ReentrantCallbackGroup()
        self._unwatched.can_execute = lambda _: False
        _Discovery(node, topics, self._subscribe)

    def poll(self) -> int:
        """Pass on what is new. Returns a time by which all of it had arrived."""
        for topic, subscription in self._subscriptions.items():
            with subscription.handle:
                taken = subscription.handle.take_message(subscription.msg_type, self._raw)
            if taken is not None:
                self._callback(topic, taken[0], graph.now_ns(self._node))
        return graph.now_ns(self._node)

    def _subscribe(self, topic: str, msgtype: str, _: bool) -> None:
        self._subscriptions[topic] = self._node.create_subscription(
            graph.message_class(msgtype), topic, lambda _: None, graph.NEWEST, callback_group=self._unwatched
        )


def subscribe_to_every_message(
    node: Node, topics: Iterable[str], receiver: Callable[[str, str], Callable[[bytes], None]]
) -> None:
    """Take serialised messages as they come, through deep queues. `receiver` makes a topic's and type's callback."""

    def subscribe(topic: str, msgtype: str, reliable: bool) -> None:
        qos = graph.RELIABLE if reliable else graph.EVERY_SENSED
        node.create_subscription(graph.message_class(msgtype), topic, receiver(topic, msgtype), qos, raw=True)

    _Discovery(node, topics, subscribe)
