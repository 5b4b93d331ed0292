"""When a topic's messages arrived and were stamped, kept in a few bytes each and found without decoding them."""

from __future__ import annotations

from array import array

import numpy as np

from pave_bags.storage.decoding import Decoder
from pave_core.arrays import Ints
from pave_core.io.files import Model

GAP_INTERVALS = 3
"""A silence of more than this many usual intervals is a gap."""
_STAMP = slice(4, 12)
"""The bytes of a leading header's stamp, which follow CDR's four-byte header or ROS 1's sequence number."""


class TopicTimes:
    """The times of one topic's messages, in the order of the bag's files."""

    def __init__(self, first: bytes, encoding: str) -> None:
        """Take the topic's first message, which shows the byte order, and its encoding: `cdr` or `ros1`."""
        self._arrivals_ns = array("q")
        self._stamps = bytearray()
        self._order = ">" if encoding == "cdr" and first.startswith(b"\0\0") else "<"

    def add(self, arrival_ns: int, data: bytes) -> None:
        """Keep a serialised message's arrival time, and the bytes that are its stamp if it begins with a header."""
        self._arrivals_ns.append(arrival_ns)
        self._stamps += data[_STAMP] if len(data) >= _STAMP.stop else bytes(8)

    @property
    def arrivals_ns(self) -> Ints:
        """Each message's arrival time [messages]."""
        return np.frombuffer(self._arrivals_ns, np.int64)

    def stamps_ns(self, decoder: Decoder) -> Ints:
        """Return each message's stamp [messages]. All are 0 if the type does not begin with a header."""
        if not decoder.header_first:
            return np.zeros(len(self._arrivals_ns), np.int64)
        parts = np.frombuffer(self._stamps, [("s", f"{self._order}i4"), ("ns", f"{self._order}u4")])
        return np.asarray(parts["s"].astype(np.int64) * 1_000_000_000 + parts["ns"])


class Timing(Model):
    """Statistics of when one topic's messages came. A figure that needs more messages, or stamps, is None."""

    rate_hz: float | None = None
    """The mean rate of messages, not counting the gaps."""
    gaps: int = 0
    longest_gap_ms: float | None = None
    """The longest time between two arrivals, gap or not."""
    clock_offset_ms: float | None = None
    """The median of arrival minus stamp: the delay, plus the offset between the two clocks."""
    clock_offset_range_ms: tuple[float, float] | None = None
    zero_stamps: int = 0
    reordered: int = 0
    """How many messages are stamped earlier than the one that arrived just before them."""


def measure(arrivals_ns: Ints, stamps_ns: Ints | None) -> Timing:
    """Return a topic's timing from its times, each [messages]. `stamps_ns` is None for a type without a header."""
    order = np.argsort(arrivals_ns, kind="stable")
    found: dict[str, object] = {}
    intervals_ms = np.diff(arrivals_ns[order]) / 1e6
    if intervals_ms.any():
        # Not the median, which is zero for a topic that comes in bursts.
        usual_ms = max(float(np.quantile(intervals_ms, 0.75, method="lower")), float(intervals_ms.mean()) / 2)
        gaps = intervals_ms > GAP_INTERVALS * usual_ms
        steady_ms = intervals_ms[~gaps].mean() or intervals_ms.mean()
        found |= {"rate_hz": float(f"{1e3 / steady_ms:.4g}"), "gaps": int(gaps.sum())}
        found["longest_gap_ms"] = round(float(intervals_ms.max()), 1)
    if stamps_ns is not None:
        stamped = order[stamps_ns[order] != 0]
        found["zero_stamps"] = len(order) - len(stamped)
        if len(stamped):
            offsets_ms = (arrivals_ns[stamped] - stamps_ns[stamped]) / 1e6
            found["clock_offset_ms"] = round(float(np.median(offsets_ms)), 1)
            found["clock_offset_range_ms"] = round(float(offsets_ms.min()), 1), round(float(offsets_ms.max()), 1)
            found["reordered"] = int((np.diff(stamps_ns[stamped]) < 0).sum())
    return Timing.model_validate(found)
