"""The baseline: the usual design, one rclpy node that takes every message in a callback, records it, and ticks."""

from __future__ import annotations

import json
import time
from functools import partial
from pathlib import Path

from rclpy.node import Node

from pave_bags.writer import BagWriter
from pave_nodes.perf.robot import bench_profile
from pave_nodes.ros import graph, parameters, running, timing

TICKS = "ticks.json"


class OneNode:
    """The single node that PAVE is compared with.

    Its tick only notes the time, and it never waits for the disk, so it has less to do than PAVE's nodes. It runs at
    ordinary priority, which suits it: under SCHED_FIFO its callbacks hold up DDS, and it does worse.
    """

    def __init__(self, node: Node) -> None:
        self._folder = Path(parameters.text(node, "bags", "", "where it writes"))
        profile = bench_profile()
        self._writer = BagWriter(self._folder / "baseline", profile, "baseline")
        self._ticks_ns = list[int]()
        for source in filter(None, (*profile.cameras.values(), *profile.state, *profile.posture, profile.chassis)):
            is_camera = source in profile.cameras.values()
            msgtype = f"sensor_msgs/msg/{'CompressedImage' if is_camera else 'JointState'}"
            qos = graph.RELIABLE if is_camera else graph.EVERY_SENSED
            callback = partial(self._on, source.topic, msgtype)
            node.create_subscription(graph.message_class(msgtype), source.topic, callback, qos, raw=True)
        timing.steady_timer(node, profile.period_ns / 1e9, lambda: self._ticks_ns.append(time.time_ns()))

    def close(self) -> None:
        """Close the bag, and write the times of the ticks to `TICKS`."""
        self._writer.close()
        (self._folder / TICKS).write_text(json.dumps(self._ticks_ns))

    def _on(self, topic: str, msgtype: str, cdr: bytes) -> None:
        self._writer.write(topic, msgtype, cdr, time.time_ns())


def main() -> None:
    """Run the node."""
    running.run("bench_baseline", OneNode)
