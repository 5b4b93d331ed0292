"""Counting the messages of one topic that never arrived."""

from __future__ import annotations

from collections import deque
from statistics import median

_LEAST_INTERVALS = 16
_PAUSE_NS = 1_000_000_000


class DropCounter:
    """Counts one topic's lost messages.

    The count is exact where the middleware numbers a publisher's messages, as Jazzy's does. Otherwise it is estimated
    from their send times.
    """

    def __init__(self) -> None:
        self._sequence = self._sent_ns = 0
        self._intervals_ns: deque[int] = deque(maxlen=64)
        self._period_ns = self._seen = 0

    def lost_before(self, sequence: int | None, sent_ns: int) -> int:
        """Return how many messages were lost just before this one. `sequence` is None if they are not numbered."""
        last = self._sequence
        self._sequence = sequence or 0
        interval_ns = sent_ns - self._sent_ns
        self._sent_ns = sent_ns
        if sequence is not None:  # A lower number is a publisher that has started again.
            return max(sequence - last - 1, 0) if last else 0
        if not 0 < interval_ns < _PAUSE_NS:  # Command topics fall silent between armings.
            return 0
        self._intervals_ns.append(interval_ns)
        self._seen += 1
        if self._seen % _LEAST_INTERVALS == 0:
            self._period_ns = round(median(self._intervals_ns))
        return max(round(interval_ns / self._period_ns - 0.25) - 1, 0) if self._period_ns else 0
