"""The two clocks that the robot's logic is given."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

Clock = Callable[[], int]
"""A function that returns the time in nanoseconds."""


class Clocks(NamedTuple):
    """A stamp clock and a steady clock. Under simulated time they are the same clock."""

    stamp: Clock
    """The clock that stamps messages. It can be set, and so can jump."""
    steady: Clock
    """The monotonic clock, on which every watchdog runs."""

    def steady_at(self, stamp_ns: int) -> int:
        """Convert a message's stamp to steady time, in ns. A stamp that is zero or in the future counts as now."""
        return self.steady() - (max(self.stamp() - stamp_ns, 0) if stamp_ns else 0)
