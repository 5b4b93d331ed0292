"""A bag that is being recorded, which is flushed and synced so that the disk is at most about a second behind."""

from __future__ import annotations

import os
from collections import Counter
from concurrent.futures import Executor, Future
from typing import NamedTuple

from pave_bags.layout import DROPS_RECORD
from pave_bags.writer import BagWriter
from pave_core.errors import PaveError

FLUSH_NS = 200_000_000


class Arrival(NamedTuple):
    """A serialised message as the recorder received it."""

    topic: str
    msgtype: str
    cdr: bytes
    arrival_ns: int
    lost_before: int = 0
    """How many messages of its topic went missing just before it."""


class Recording:
    """An open bag, with the state of its flushes and syncs.

    After a write error it takes no more messages, and `error` says why. Every `now_ns` is from a monotonic clock.
    """

    def __init__(self, writer: BagWriter | PaveError, syncer: Executor, now_ns: int) -> None:
        self.writer = writer if isinstance(writer, BagWriter) else None
        self.error = "" if self.writer else str(writer)
        self.heard_ns = self._flushed_ns = self._synced_ns = now_ns
        self.ended_stamp_ns: int | None = None
        self.stopped_ns: int | None = None
        self._syncer = syncer
        self._sync: tuple[int, Future[None]] | None = None
        self._drops: Counter[str] = Counter()
        self._drops_noted = 0

    def write(self, arrival: Arrival) -> None:
        """Store a message, and count those that were lost before it. A write error is kept in `error`, not raised."""
        if self.writer is not None:
            if arrival.lost_before:
                self._drops[arrival.topic] += arrival.lost_before
            try:
                self.writer.write(arrival.topic, arrival.msgtype, arrival.cdr, arrival.arrival_ns)
            except PaveError as error:
                self._fail(error)

    def keep(self, now_ns: int, closing: bool = False) -> None:
        """Flush if that is due or the bag is `closing`, and start a background sync of what was flushed."""
        if self.writer is None:
            return
        try:
            if self._sync is not None and self._sync[1].done():
                self._sync[1].result()
                self._synced_ns = self._sync[0]
                self._sync = None
            if closing or now_ns - self._flushed_ns >= FLUSH_NS:
                if self._drops.total() != self._drops_noted:
                    self._drops_noted = self._drops.total()
                    self.writer.note(DROPS_RECORD, {topic: str(count) for topic, count in self._drops.items()})
                self.writer.flush()
                self._flushed_ns = now_ns
            if self._sync is None and self._flushed_ns > self._synced_ns:
                self._sync = self._flushed_ns, self._syncer.submit(self.writer.sync)
        except PaveError as error:
            self._fail(error)

    def fault(self, now_ns: int, max_unsynced_ms: float) -> str:
        """Return why the episode is not being safely recorded, or an empty string if it is."""
        # Writes to a deleted file succeed, and are lost.
        if self.writer is not None and not os.path.isdir(self.writer.folder):  # noqa: PTH112
            return f"{self.writer.folder}: the bag was moved or deleted while it was being written"
        if self.writer is not None and now_ns - self._synced_ns > max_unsynced_ms * 1e6:
            return f"{self.writer.folder}: the disk is more than {max_unsynced_ms:g} ms behind"
        return self.error

    def _fail(self, error: PaveError) -> None:
        assert self.writer is not None
        self.writer.abandon()
        self.writer = None
        self.error = str(error)
