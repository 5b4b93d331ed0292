"""Putting a simulator's topics on one clock, whichever the recorder went by."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pave_bags.sim_clock import READING_INTERVAL_NS, SimClock
from pave_core.arrays import Ints
from pave_core.sensing.alignment import MAX_CLOCK_LEAD_NS
from pave_core.sensing.signals import field_at
from pave_train.data.convert.track import Track


class Readings(NamedTuple):
    """Some of the messages of `/clock`, in the order of the files."""

    starts: Ints
    """The offsets of those messages in the spool."""
    arrivals_ns: Ints
    times_ns: Ints

    @classmethod
    def of(cls, track: Track) -> Readings:
        """Read the track of `/clock`, or the stamps of any other."""
        slots = track.arrivals_ns // READING_INTERVAL_NS
        rows = np.flatnonzero(np.diff(slots, prepend=slots[0] - 1))
        if track.stamps_ns.any():
            rows = rows[track.stamps_ns[rows] != 0]
            times_ns = track.stamps_ns[rows]
        else:
            clocks = (field_at(track.topic, "clock", track.message(row)) for row in rows.tolist())
            times_ns = np.array([clock.sec * 1_000_000_000 + clock.nanosec for clock in clocks], np.int64)
        return cls(track.starts[rows], track.arrivals_ns[rows], times_ns)

    def resets(self) -> list[int]:
        """Return the spool offsets at which the simulation was restarted while the recorder's clock ran on."""
        restarted = (np.diff(self.times_ns) < -MAX_CLOCK_LEAD_NS) & (np.diff(self.arrivals_ns) > 0)
        return [int(start) for start in self.starts[1:][restarted]]

    def clock(self, start: int, end: int) -> SimClock | None:
        """Return the clock between two spool offsets, or None if there are fewer than two readings between them."""
        rows = np.flatnonzero((start <= self.starts) & (self.starts < end))
        rows = rows[np.argsort(self.arrivals_ns[rows], kind="stable")]
        return SimClock(self.arrivals_ns[rows], self.times_ns[rows]) if len(rows) > 1 else None


class Retiming(NamedTuple):
    """A change to the times of every topic, and what the user is told of it."""

    apply: Callable[[Track], Track]
    note: str


def retiming(clock: SimClock, observed: Sequence[Track]) -> Retiming | None:
    """Return the retiming that one part's tracks need, judged by the `observed` ones; None if their times are sound."""
    if clock.is_the_recorders:
        return _between_readings(clock, observed)
    speed = f"the simulation ran at {clock.speed:.2f} of real time"
    if any(clock.stamped(track.arrivals_ns, track.stamps_ns) for track in observed):

        def to_simulated(track: Track) -> Track:
            arrivals_ns, stamps_ns = clock.convert(track.arrivals_ns, track.stamps_ns)
            return replace(track, arrivals_ns=arrivals_ns, stamps_ns=stamps_ns)

        return Retiming(to_simulated, f"{speed}, and the frames are in simulated time")
    if abs(clock.speed - 1) > 0.05:
        return Retiming(lambda track: track, f"{speed}, but no stamp in use is simulated, so frames are in real time")
    return None


def _between_readings(clock: SimClock, observed: Sequence[Track]) -> Retiming | None:
    """Estimate the true arrival times in a bag whose recorder ran on a slow `/clock`.

    Such a recorder logs each message at the clock's last reading, which is before the message's own stamp. But no
    message can have arrived before the stamps of those that were written ahead of it.
    """
    most_ns = 2 * clock.period_ns
    starts = np.concatenate([track.starts for track in observed])
    stamps_ns = np.concatenate([track.stamps_ns for track in observed])
    leads_ns = stamps_ns - np.concatenate([track.arrivals_ns for track in observed])
    plausible = np.flatnonzero((stamps_ns != 0) & (leads_ns <= most_ns))
    if not (leads_ns[plausible] > MAX_CLOCK_LEAD_NS).any():
        return None
    plausible = plausible[np.argsort(starts[plausible])]
    newest_ns = np.maximum.accumulate(np.concatenate([[0], stamps_ns[plausible]]))

    def refine(track: Track) -> Track:
        earliest_ns = newest_ns[starts[plausible].searchsorted(track.starts, "right")]
        return replace(track, arrivals_ns=earliest_ns.clip(track.arrivals_ns, track.arrivals_ns + most_ns))

    period = f"{clock.period_ns / 1e6:.0f} ms"
    return Retiming(refine, f"it ticks only every {period}, so arrivals were estimated from stamps")
