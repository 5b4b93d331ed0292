"""Listening to a robot's own topics, for `pave calibrate` and `pave doctor`. Nothing is published."""

from __future__ import annotations

import select
import sys
import termios
import time
from collections.abc import Callable, Iterable

from rclpy.topic_endpoint_info import TopicEndpointInfo

from pave_core.errors import PaveError
from pave_core.io.progress import console
from pave_core.observation import Message
from pave_core.system.isolation import stay_on_this_computer
from pave_nodes.clients.client import Client, connect
from pave_nodes.ros import graph
from pave_nodes.ros.polling import Discovery, Polled
from pave_ops.calibration.capture import Capture

DISCOVERY_S = 10
LONGEST_S = 1800


class Listener:
    """Receives every message on some topics, subscribing to each as soon as it has a publisher."""

    def __init__(self, client: Client, topics: Iterable[str]) -> None:
        self._client = client
        self._polled = dict[str, Polled]()
        self.unreadable: dict[str, str] = {}
        """The reason for each topic whose message type cannot be loaded, by topic."""
        Discovery(client.node, topics, self._subscribe)

    def unheard(self, needed: Iterable[str]) -> list[str]:
        """Wait up to `DISCOVERY_S` for a first message on each topic, and return the topics that sent none.

        The messages that arrive meanwhile are discarded.
        """
        missing = list(needed)
        deadline_s = time.monotonic() + DISCOVERY_S
        self.listen(
            lambda topic, *_: missing.remove(topic) if topic in missing else None,
            lambda: not missing or time.monotonic() > deadline_s,
        )
        return missing

    def listen(self, take: Callable[[str, Message, int], None], done: Callable[[], bool]) -> None:
        """Pass each message's topic, the message and its arrival time in ns to `take`, until `done` returns true."""
        while not done():
            self._client.pause(0.02)
            for topic, polled in self._polled.items():
                for taken in polled.take():
                    take(topic, taken.message, taken.arrival_ns)

    def _subscribe(self, topic: str, publishers: list[TopicEndpointInfo]) -> None:
        try:
            kind = graph.message_class(publishers[0].topic_type)
        except PaveError as error:
            self.unreadable[topic] = str(error)
        else:
            self._polled[topic] = Polled(self._client.node, kind, topic, graph.EVERY_SENSED)


def capture(into: Capture, what_to_do: str, seconds: float, sim: bool) -> None:
    """Add the robot's messages to a capture for `seconds`, or until Enter is pressed if that is 0.

    `what_to_do` is printed as the operator's instruction. With `sim`, ROS traffic stays on this computer.
    """
    if sim:
        stay_on_this_computer()
    with connect("pave_calibrate") as client:
        listener = Listener(client, into.topics)
        missing = listener.unheard(set(into.topics) & set(into.profile.observation_topics))
        if missing:
            cause = listener.unreadable.get(missing[0], "no messages are arriving")
            raise PaveError(f"{missing[0]}: {cause}; `pave doctor` says more")
        if not seconds and sys.stdin.isatty():  # An Enter from before the prompt would end it at once.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
        how_long = f"Listening for {seconds:g} s." if seconds else "Then press Enter."
        console.print(f"{what_to_do} {how_long}" if what_to_do else how_long)
        end_s = time.monotonic() + (seconds or LONGEST_S)
        listener.listen(into.add, lambda: time.monotonic() > end_s or (not seconds and _entered()))


def _entered() -> bool:
    """Return whether a line is waiting on standard input. Consume it, so that it cannot end the next command too."""
    waiting = bool(select.select([sys.stdin], [], [], 0)[0])
    if waiting:
        sys.stdin.readline()
    return waiting
