"""Simulated time, as a bag's `/clock` topic gives it."""

from __future__ import annotations

import numpy as np

from pave_core.arrays import Ints
from pave_core.sensing.alignment import MAX_CLOCK_LEAD_NS

CLOCK_TOPIC = "/clock"
CLOCK_TYPE = "rosgraph_msgs/msg/Clock"
READING_INTERVAL_NS = 10_000_000
"""A simulator may publish its clock at every step, but one reading in this long is enough."""


class SimClock:
    """Converts the recorder's time to the simulator's, over a span in which neither clock was reset."""

    def __init__(self, arrivals_ns: Ints, readings_ns: Ints) -> None:
        """Take the arrival time and the reading of each `/clock` message. Both need two or more rising values."""
        self._first_arrival_ns = int(arrivals_ns[0])
        self._first_reading_ns = int(readings_ns[0])
        # Counted from the start, since a float cannot hold today's time to the nanosecond.
        self._arrivals_ns = (arrivals_ns - self._first_arrival_ns).astype(float)
        self._readings_ns = (readings_ns - self._first_reading_ns).astype(float)
        self.speed = float(self._readings_ns[-1] / max(self._arrivals_ns[-1], 1))
        """How many simulated seconds pass in one second of the recorder's time."""
        self.period_ns = int(np.median(np.diff(readings_ns)))
        apart_ns = np.median(np.abs(readings_ns - arrivals_ns))
        self.is_the_recorders = bool(apart_ns <= max(MAX_CLOCK_LEAD_NS, 2 * self.period_ns))
        """Whether the recorder already used this clock, as with `ros2 bag record --use-sim-time`."""

    def at(self, times_ns: Ints) -> Ints:
        """Convert the recorder's times to simulated times. Outside the readings, the clock runs at its mean speed."""
        elapsed_ns = (times_ns - self._first_arrival_ns).astype(float)
        beyond_ns = elapsed_ns - elapsed_ns.clip(0, self._arrivals_ns[-1])
        simulated_ns = np.interp(elapsed_ns, self._arrivals_ns, self._readings_ns) + beyond_ns * self.speed
        return np.asarray(self._first_reading_ns + np.rint(simulated_ns).astype(np.int64))

    def stamped(self, arrivals_ns: Ints, stamps_ns: Ints) -> bool:
        """Return whether a topic's stamps come from this clock rather than from the recorder's."""
        has_stamp = stamps_ns != 0
        if not has_stamp.any():
            return False
        from_simulated_ns = np.abs(stamps_ns - self.at(arrivals_ns))[has_stamp]
        from_recorders_ns = np.abs(stamps_ns - arrivals_ns)[has_stamp]
        return bool(np.median(from_simulated_ns) < np.median(from_recorders_ns))

    def convert(self, arrivals_ns: Ints, stamps_ns: Ints) -> tuple[Ints, Ints]:
        """Return a topic's arrivals and stamps in simulated time.

        The stamps are converted only if they follow the wall clock, as those of nodes without `use_sim_time` do.
        """
        if not self.stamped(arrivals_ns, stamps_ns):
            stamps_ns = np.where(stamps_ns != 0, self.at(stamps_ns), 0)
        return self.at(arrivals_ns), stamps_ns
