"""ROS 1 bags."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path

from rosbags.rosbag1 import Reader, ReaderError

from pave_core.errors import PaveError
from pave_train.bags.records import Findings, Record, Topic

_DAMAGE = (ReaderError, ValueError, KeyError, OSError, EOFError, RuntimeError, AssertionError, struct.error)


def read_ros1(path: Path, findings: Findings) -> Iterator[Record]:
    """Yield a closed bag's messages in order of arrival."""
    try:
        with Reader(path) as reader:
            topics = {c.id: Topic(c.topic, c.msgtype, "ros1", "ros1msg", c.msgdef.data) for c in reader.connections}
            findings.topics.update((topic.name, topic) for topic in topics.values())
            for connection, time_ns, data in reader.messages():
                yield Record(topics[connection.id], time_ns, data)
    except _DAMAGE as error:
        raise PaveError(
            f"{path.name} is not a sound ROS 1 bag ({error}); one that was not closed needs `rosbag reindex`"
        ) from None
