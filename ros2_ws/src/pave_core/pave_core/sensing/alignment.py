"""Which message of a stream belongs to a moment. The same rule serves the live policy and conversion."""

from __future__ import annotations

from bisect import insort_left
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from pave_core.errors import InvalidFrameError
from pave_core.profile import Feed

MAX_CLOCK_LEAD_NS = 50_000_000
"""How far a stamp may lie ahead of its arrival before the sender's clock is taken to be wrong."""
_MAX_KEPT = 1024
"""The most messages that a stream keeps, which bounds its memory if its clock stands still."""
_STAMP = attrgetter("stamp_ns")


class Sample(NamedTuple):
    """A message, from rclpy or from a bag, with its two times."""

    stamp_ns: int
    arrival_ns: int
    message: Any


class Stream:
    """The recent messages of one topic, added in order of arrival.

    At time t a stream offers only messages that had arrived by t. Of those it gives the one with the newest stamp,
    if that is young enough. It forgets what is too old, so ask about the present, and not long before it.
    """

    def __init__(self, topic: str, max_age_ns: int) -> None:
        self.topic = topic
        self._max_age_ns = max_age_ns
        self._by_stamp: list[Sample] = []
        self._arrival_ns = self._lead_ns = 0

    def add(self, sample: Sample) -> None:
        """Add the message that arrived next, and forget those that are too old."""
        kept = self._by_stamp
        if sample.arrival_ns < self._arrival_ns:
            kept.clear()  # The clock was set back, and no new stamp could beat the old ones.
        self._arrival_ns = sample.arrival_ns
        self._lead_ns = sample.stamp_ns - sample.arrival_ns
        # One stamp from the future would otherwise hide every sound message until that time came.
        if self._lead_ns > MAX_CLOCK_LEAD_NS:
            return
        if not kept or sample.stamp_ns > kept[-1].stamp_ns:
            kept.append(sample)
        else:
            insort_left(kept, sample, key=_STAMP)
        oldest_ns = sample.arrival_ns - 2 * self._max_age_ns
        while len(kept) > 1 and (kept[0].stamp_ns < oldest_ns or len(kept) > _MAX_KEPT):
            del kept[0]

    def at(self, time_ns: int) -> Sample:
        """Return the message to use at `time_ns`, or raise `InvalidFrameError`."""
        return next(self.offers(time_ns))

    def young(self, sample: Sample, time_ns: int) -> bool:
        """Return whether a message is recent enough to be used at `time_ns`."""
        return time_ns - sample.stamp_ns <= self._max_age_ns

    def offers(self, time_ns: int) -> Iterator[Sample]:
        """Yield the messages that may be used at `time_ns`, newest first, or raise `InvalidFrameError` if none may."""
        arrived = offered = False
        for sample in reversed(self._by_stamp):
            if sample.arrival_ns <= time_ns:
                arrived = True
                if not self.young(sample, time_ns):
                    break
                offered = True
                yield sample
        if offered:
            return
        if self._lead_ns > MAX_CLOCK_LEAD_NS:
            raise InvalidFrameError(f"{self.topic}: its stamps are ahead of this computer's clock")
        if not arrived:
            raise InvalidFrameError(f"{self.topic}: no message has arrived")
        raise InvalidFrameError(f"{self.topic}: the newest message is older than {self._max_age_ns / 1e6:g} ms")


def streams_of(sources: Iterable[Feed]) -> dict[str, Stream]:
    """Return one stream for each topic. Where several sources share a topic, the strictest age limit holds."""
    strictest_last = sorted(sources, key=lambda source: -source.max_age_ms)
    return {source.topic: Stream(source.topic, round(source.max_age_ms * 1e6)) for source in strictest_last}
