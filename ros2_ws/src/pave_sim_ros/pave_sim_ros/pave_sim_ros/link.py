"""The link between the twin and ROS, on which messages can be dropped, delayed or corrupted on purpose."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from pave_core.observation import Message

BEST_EFFORT = QoSProfile(depth=15, reliability=ReliabilityPolicy.BEST_EFFORT)
_NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_FAULTS = ("drop", "delay", "corrupt")


class Link:
    """Carries the robot's topics, in both directions."""

    def __init__(self, node: Node, now_ns: Callable[[], int]) -> None:
        self._node = node
        self._now_ns = now_ns
        # Everything that the executor watches adds to the cost of each wake, and it need not watch these.
        self._idle = ReentrantCallbackGroup()
        self._idle.can_execute = lambda _: False
        self._publishers: dict[str, Any] = {}
        self._subscriptions: dict[str, tuple[Any, Callable[[Message], None]]] = {}
        self._delayed: deque[tuple[int, Callable[[Message], None], Message]] = deque()
        self._faults: dict[str, tuple[str, float]] = {}
        self.lost = False

    def offer(self, kind: type[Any], topic: str, qos: QoSProfile | int = 10) -> None:
        """Create a publisher for one of the robot's topics."""
        self._publishers[topic] = self._node.create_publisher(kind, topic, qos, callback_group=self._idle)

    def listen(self, kind: type[Any], topic: str, callback: Callable[[Message], None]) -> None:
        """Subscribe to a topic, so that `poll` passes its newest message to `callback`."""
        subscription = self._node.create_subscription(kind, topic, lambda _: None, _NEWEST, callback_group=self._idle)
        self._subscriptions[topic] = subscription, callback

    def wanted(self, topic: str) -> bool:
        """Return whether an offered topic has a subscriber."""
        return bool(self._publishers[topic].get_subscription_count())

    def spoil(self, fault: str, topic: str, delay_s: float) -> str:
        """Drop, delay or corrupt a topic's messages from now on.

        Return the reason for a refusal, or an empty string.
        """
        if fault not in _FAULTS:
            return f"no fault {fault!r}; pave_msgs/srv/SpoilTwin lists them"
        if topic not in self._publishers and topic not in self._subscriptions:
            return f"the twin has no topic {topic!r}"
        self._faults[topic] = fault, delay_s
        return ""

    def mend(self) -> None:
        """Clear all faults, and discard the messages that are still delayed."""
        self._faults = {}
        self.lost = False
        self._delayed.clear()

    def publish(self, topic: str, message: Message) -> None:
        """Publish a message on an offered topic, subject to the link's faults."""
        self._carry(topic, message, self._publishers[topic].publish)

    def poll(self) -> None:
        """Pass on the commands that have come, and the delayed messages that are due."""
        for topic, (subscription, callback) in self._subscriptions.items():
            with subscription.handle:
                taken = subscription.handle.take_message(subscription.msg_type, False)
            if taken is not None:
                self._carry(topic, taken[0], callback)
        while self._delayed and self._delayed[0][0] <= self._now_ns():
            _, deliver, message = self._delayed.popleft()
            deliver(message)

    def _carry(self, topic: str, message: Message, deliver: Callable[[Message], None]) -> None:
        fault, delay_s = self._faults.get(topic, ("", 0))
        if self.lost or fault == "drop":
            return
        if fault == "delay":
            self._delayed.append((self._now_ns() + round(delay_s * 1e9), deliver, message))
        else:
            deliver(_corrupted(message) if fault else message)


def _corrupted(message: Message) -> Message:
    if hasattr(message, "data"):
        message.data = message.data[: len(message.data) // 2 if hasattr(message, "format") else 0]
    else:
        (message.position if hasattr(message, "position") else message.command)[0] = float("nan")
    return message
