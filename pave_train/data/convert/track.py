"""One topic's recorded messages. Their times are in memory, their bytes on disk, and only those in use are decoded."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np

from pave_core.arrays import Ints
from pave_core.errors import InvalidFrameError
from pave_core.observation import Message
from pave_core.profile import Feed
from pave_core.sensing.alignment import MAX_CLOCK_LEAD_NS, Sample, Stream
from pave_train.data.convert.spool import Spool

_COLUMNS = ("arrivals_ns", "stamps_ns", "starts", "sizes")


class _Lazy:
    """A message that is decoded when it is first looked at. If it is damaged, every look raises `InvalidFrameError`."""

    __slots__ = ("_decoded", "_index", "_track")

    def __init__(self, track: Track, index: int) -> None:
        self._track = track
        self._index = index
        self._decoded = None

    @property
    def decoded(self) -> Message:
        if self._decoded is None:
            self._decoded = self._track.message(self._index)
        return self._decoded

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401
        return getattr(self.decoded, name)


@dataclass(frozen=True)
class Track:
    """One topic's messages, whose bytes are in a spool at `starts`. Each array has one row for each message."""

    topic: str
    decoder: Callable[[bytes], Message]
    spool: Spool
    arrivals_ns: Ints
    stamps_ns: Ints
    """Each message's stamp, or 0 if it has none."""
    starts: Ints
    sizes: Ints

    def __len__(self) -> int:
        return len(self.arrivals_ns)

    def select(self, rows: Ints | slice) -> Track:
        return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})

    def by_arrival(self) -> Track:
        in_order = (self.arrivals_ns[1:] >= self.arrivals_ns[:-1]).all()
        return self if in_order else self.select(np.argsort(self.arrivals_ns, kind="stable"))

    def on_clock(self, feed: Feed) -> Track:
        """Return the track with its stamps offset, or cleared in favour of arrival times, as the feed says."""
        if feed.time == "arrival":
            return replace(self, stamps_ns=np.zeros_like(self.stamps_ns))
        offset_ns = round(feed.stamp_offset_ms * 1e6)
        if offset_ns:
            return replace(self, stamps_ns=self.stamps_ns + offset_ns * (self.stamps_ns != 0))
        return self

    @property
    def times_ns(self) -> Ints:
        """Each message's stamp, or its arrival time if it has no stamp."""
        return np.where(self.stamps_ns != 0, self.stamps_ns, self.arrivals_ns)

    def message(self, row: int) -> Message:
        """Decode the message in a row. Raise `InvalidFrameError` if it is damaged."""
        return self.decoder(self.spool.read(self.starts.item(row), self.sizes.item(row)))

    def sample(self, row: int) -> Sample:
        """Return a row as a sample, whose message is decoded only when it is used."""
        arrival_ns = self.arrivals_ns.item(row)
        return Sample(self.stamps_ns.item(row) or arrival_ns, arrival_ns, _Lazy(self, row))

    def stamped(self, stamps_ns: list[int]) -> list[Sample]:
        """Return the messages that a policy named by these stamps, best first, or raise `InvalidFrameError`.

        The policy names a message without a stamp by its own arrival time, so the nearest arrival here is offered. The
        observation's digest then tells whether it was the same message.
        """
        if not stamps_ns:
            raise InvalidFrameError(f"{self.topic}: the policy did not use this topic")
        rows = []
        (order, ordered_ns) = self._by_stamp
        for stamp_ns in sorted(set(stamps_ns), reverse=True):
            found = order[ordered_ns.searchsorted(stamp_ns) : ordered_ns.searchsorted(stamp_ns, "right")]
            if not len(found) and len(self) and not self.stamps_ns.any():
                found = np.array([np.abs(self.arrivals_ns - stamp_ns).argmin()])
            if not len(found):
                raise InvalidFrameError(f"{self.topic}: the message that the policy used was not recorded")
            rows += found.tolist()
        return [self.sample(row) for row in rows]

    @cached_property
    def _by_stamp(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.stamps_ns, kind="stable")
        return order, self.stamps_ns[order]


class Player:
    """A player that feeds a track's messages to a stream as they arrived, so that the live rule chooses among them."""

    def __init__(self, track: Track, stream: Stream) -> None:
        self._track = track
        self._stream = stream
        self._played = 0
        times_ns = track.times_ns
        self._orderly = (np.diff(times_ns) > 0).all() and (times_ns - track.arrivals_ns <= MAX_CLOCK_LEAD_NS).all()

    def offers(self, time_ns: int) -> Iterator[Sample]:
        """Yield the messages that may be used at `time_ns`, best first, as `Stream.offers` does.

        The times of successive calls must not decrease.
        """
        track = self._track
        stream = self._stream
        arrived = int(track.arrivals_ns.searchsorted(time_ns, "right"))
        # Where stamps only rise, the last arrival is the best, and at 250 Hz most others are never asked for.
        for row in range(max(self._played, arrived - 1) if self._orderly else self._played, arrived):
            stream.add(track.sample(row))
        self._played = max(self._played, arrived)
        if not self._orderly:
            yield from stream.offers(time_ns)
            return
        yield stream.at(time_ns)
        older = map(track.sample, range(arrived - 2, -1, -1))
        yield from takewhile(lambda sample: stream.young(sample, time_ns), older)
