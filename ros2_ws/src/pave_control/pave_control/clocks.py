"""The two clocks that the robot's logic is given."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

Clock = Callable[[], int]
"""Gives the time in nanoseconds."""


class Clocks(NamedTuple):
    """Under simulated time, one clock is both."""

    stamp: Clock
    """The time in messages. It can be set, and so can jump."""
    steady: Clock
    """Monotonic. Every watchdog runs on it."""

    def steady_at(self, stamp_ns: int) -> int:
        """The steady time of a message's stamp. A stamp that is zero, or in the future, counts as now."""
        return self.steady() - (max(self.stamp() - stamp_ns, 0) if stamp_ns else 0)
