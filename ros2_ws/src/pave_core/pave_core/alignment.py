"""Which message of a stream belongs to a moment. The same rule serves the live policy and conversion."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from typing import Any, NamedTuple

from pave_core.errors import InvalidFrameError
from pave_core.profile import Camera, Signal

MAX_CLOCK_LEAD_NS = 50_000_000
"""How far a stamp may lie ahead of its arrival before the sender's clock is taken to be wrong."""


class Sample(NamedTuple):
    """A message, from rclpy or from a bag, with its two times."""

    stamp_ns: int
    arrival_ns: int
    message: Any


class Stream:
    """The messages of one topic, added in order of arrival.

    At time t a stream offers only messages that had arrived by t. Of those it gives the one with the newest stamp,
    if that is young enough.
    """

    def __init__(self, topic: str, max_age_ns: int, keep: int | None = None) -> None:
        """`keep` bounds the memory of a live stream: at least that many of the newest messages stay."""
        self.topic = topic
        self._max_age_ns = max_age_ns
        self._keep = keep
        # Only a message that is the newest when it arrives can ever be chosen by time.
        self._leaders: list[Sample] = []
        self._by_stamp: dict[int, Sample] = {}
        self._lead_ns = 0

    def add(self, sample: Sample) -> None:
        """Take the next message."""
        if self._keep is not None and self._leaders and sample.arrival_ns < self._leaders[-1].arrival_ns:
            self._leaders, self._by_stamp = [], {}  # The clock was set back, and no new stamp could beat the old ones.
        self._by_stamp.setdefault(sample.stamp_ns, sample)
        self._lead_ns = sample.stamp_ns - sample.arrival_ns
        # One stamp from the future would otherwise hide every sound message until that time came.
        if self._lead_ns <= MAX_CLOCK_LEAD_NS and (not self._leaders or sample.stamp_ns > self._leaders[-1].stamp_ns):
            self._leaders.append(sample)
        if self._keep is not None and len(self._by_stamp) > 2 * self._keep:
            del self._leaders[: -self._keep]
            self._by_stamp = {leader.stamp_ns: leader for leader in self._leaders}

    def at(self, time_ns: int) -> Sample:
        """The message for `time_ns`."""
        arrived = bisect_right(self._leaders, time_ns, key=lambda sample: sample.arrival_ns)
        if arrived and time_ns - self._leaders[arrived - 1].stamp_ns <= self._max_age_ns:
            return self._leaders[arrived - 1]
        if self._lead_ns > MAX_CLOCK_LEAD_NS:
            raise InvalidFrameError(f"{self.topic}: its stamps are ahead of this computer's clock")
        if not arrived:
            raise InvalidFrameError(f"{self.topic}: no message has arrived")
        raise InvalidFrameError(f"{self.topic}: the newest message is older than {self._max_age_ns / 1e6:g} ms")

    def stamped(self, stamp_ns: int) -> Sample:
        """The first message that arrived with exactly this stamp."""
        if stamp_ns not in self._by_stamp:
            raise InvalidFrameError(f"{self.topic}: the message that the policy used was not recorded")
        return self._by_stamp[stamp_ns]


def streams_of(sources: Iterable[Camera | Signal], keep: int | None) -> dict[str, Stream]:
    """One stream for each topic. Where several sources share a topic, the strictest age limit holds."""
    strictest_last = sorted(sources, key=lambda source: -source.max_age_ms)
    return {source.topic: Stream(source.topic, round(source.max_age_ms * 1e6), keep) for source in strictest_last}
