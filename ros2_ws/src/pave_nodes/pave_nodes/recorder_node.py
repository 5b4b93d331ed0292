"""The recorder node: one bag for each episode, with messages stored as they were received."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from rclpy.node import Node
from rosbags.typesys import get_types_from_msg

from pave_control import wire
from pave_control.recorder import Recorder
from pave_core.episode import STEP_TOPIC
from pave_core.errors import PaveError
from pave_core.messages import typestore
from pave_msgs.msg import Status
from pave_nodes import graph, running
from pave_nodes.robot_topics import subscribe_to_every_message


class RecorderNode:
    """It records no topic that commands the robot, so playing one of its bags moves nothing."""

    def __init__(self, node: Node) -> None:
        self._node = node
        profile = running.profile_parameter(node)
        folder = Path(running.text_parameter(node, "bags", "bags", "the folder that gets one bag for each episode"))
        self._store = typestore()
        self._recorder = Recorder(folder.expanduser().absolute(), profile, self._store)
        self._unheard = dict.fromkeys((STEP_TOPIC, *profile.observation_topics))
        fault_topics = profile.driver.fault_topics if profile.driver else ()
        subscribe_to_every_message(node, (*profile.observation_topics, *fault_topics), self._receiver)
        for record_type, topic in wire.TOPICS.items():
            msgtype = wire.message_type(record_type)
            message, receiver = graph.message_class(msgtype), self._receiver(topic, msgtype)
            node.create_subscription(message, graph.record_topic(record_type), receiver, graph.RELIABLE, raw=True)
        self._policy_id = ""
        node.create_subscription(Status, graph.STATUS_TOPIC, self._on_status, graph.RELIABLE)
        graph.Heartbeat(node, "recorder", self._status)
        node.create_timer(0.1, lambda: self._report(*self._recorder.poll(graph.now_ns(node))))

    def close(self) -> None:
        """Close the open bag. Its episode has no outcome, and says so."""
        self._report(*self._recorder.close())

    def _status(self) -> dict[str, str]:
        silent = f"{next(iter(self._unheard))}: no message has arrived" if self._unheard else ""
        return {"fault": self._recorder.fault or silent, "policy_id": self._policy_id}

    def _on_status(self, status: Status) -> None:
        if status.node == "policy":
            self._policy_id = status.policy_id

    def _receiver(self, topic: str, msgtype: str) -> Callable[[bytes], None]:
        def receive(cdr: bytes) -> None:
            self._unheard.pop(topic, None)
            self._recorder.add(topic, msgtype, cdr, graph.now_ns(self._node))

        self._learn(msgtype)
        return receive

    def _learn(self, msgtype: str) -> None:
        """Read a type's definition, and those that it uses, from the installed package: on a robot, the vendor's."""
        if msgtype in self._store.types:
            return
        prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
        paths = [path for prefix in prefixes if (path := Path(prefix, "share", f"{msgtype}.msg")).is_file()]
        if not paths:
            raise PaveError(f"no share/{msgtype}.msg under AMENT_PREFIX_PATH, and a bag must carry its definition")
        types = get_types_from_msg(paths[0].read_text(encoding="utf-8"), msgtype)
        for _, (_, detail) in types[msgtype][1]:
            # A field is a type's name, or a sequence that wraps one.
            inner = detail[0][1] if isinstance(detail[0], tuple) else detail
            if isinstance(inner, str):
                self._learn(inner)
        self._store.register(types)

    def _report(self, bags: list[Path], errors: list[str]) -> None:
        for bag in bags:
            self._node.get_logger().info(f"wrote {bag}")
        for error in errors:
            self._node.get_logger().error(error)


def main() -> None:
    """Run the node."""
    running.run("pave_recorder", RecorderNode)
