"""Ticks made of another recorder's commands, where those come at the profile's rate."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from pave_core.arrays import Bools, Floats, Ints
from pave_core.errors import InvalidFrameError
from pave_core.sensing.alignment import Sample, streams_of
from pave_core.sensing.signals import names_in
from pave_train.data.convert.streams.actions import Actions
from pave_train.data.convert.ticks.timeline import Tick
from pave_train.data.convert.track import Player, Track

RATE_TOLERANCE = 0.05
"""How far the commands' usual interval may be from the profile's period for them to be the ticks."""
MAX_INTERVAL_PERIODS = 1.5
"""Past this, a command is nearer to the tick after next than to the next one: one was lost."""
HELD_MS = 1000
"""A command with a `max_age_ms` of this or more stays in force, so a pause in its topic is no loss."""
_SAME_TICK_PERIODS = 0.75
_BURST_PERIODS = 0.25
_LOOKED_AT = 50
"""How many of a topic's first commands are examined to see whether several publishers share it."""


class Sender:
    """The commands on one topic that name the same joints."""

    def __init__(self, whole: Track, rows: Ints, actions: Actions) -> None:
        self.rows = rows
        self.track = whole.select(rows)
        self._period_ns = actions.profile.period_ns
        self.max_age_ms = min(signal.max_age_ms for signal in actions.streamed if signal.topic == whole.topic)

    @cached_property
    def at_rate(self) -> bool:
        """Whether most of the commands come at the profile's rate."""
        intervals_ns = np.diff(np.unique(self.track.times_ns))
        # A mean, because jitter can pull the median off; but not over gaps and bursts.
        periods = intervals_ns.astype(float) / self._period_ns
        steady_ns = intervals_ns[(periods >= _BURST_PERIODS) & (periods <= MAX_INTERVAL_PERIODS)]
        mostly = len(steady_ns) > 0.7 * len(intervals_ns)
        return mostly and math.isclose(steady_ns.mean(), self._period_ns, rel_tol=RATE_TOLERANCE)

    @cached_property
    def issued(self) -> tuple[Ints, Bools]:
        """The time in ns at which each command was issued, and a mask of the commands for which that is in doubt.

        One that was held up on its way counts from when it would have come: a later observation would already show the
        robot obeying it. A delay far from the usual may as well be a jump of the sender's clock, and a burst without
        stamps hides when its commands were sent.
        """
        arrivals_ns = self.track.arrivals_ns
        stamped = self.track.stamps_ns != 0
        times_ns = arrivals_ns
        doubtful = np.zeros(len(arrivals_ns), bool)
        if stamped.any():
            delays_ns = arrivals_ns - self.track.times_ns
            median_ns = np.quantile(delays_ns[stamped], 0.5, method="lower")
            doubtful = stamped & (np.abs(delays_ns - median_ns) > self.max_age_ms * 1e6)
            late_ns = delays_ns - np.quantile(delays_ns[stamped & ~doubtful], 0.25, method="lower")
            held_up = stamped & ~doubtful & (late_ns > self._period_ns // 2)
            times_ns = np.where(held_up, arrivals_ns - late_ns, arrivals_ns)
        doubtful[:-1] |= ~stamped[:-1] & (np.diff(arrivals_ns).astype(float) / self._period_ns < _BURST_PERIODS)
        # A doubtful command stays ahead of those that came after it.
        return np.where(doubtful, np.minimum.accumulate(times_ns[::-1])[::-1] - 1, times_ns), doubtful


def senders_of(track: Track, actions: Actions) -> list[Sender]:
    """Split a topic's commands into senders, by the joints they name. Drop those for none of the profile's joints."""
    wanted = frozenset(name for signal in actions.streamed if signal.topic == track.topic for name in signal.names)

    def named(row: int) -> frozenset[str]:
        with suppress(InvalidFrameError):
            return wanted.intersection(names_in(track.message(row)) or wanted)
        return wanted

    if all(named(row) == wanted for row in range(min(len(track), _LOOKED_AT))):
        return [Sender(track, np.arange(len(track)), actions)]
    rows = defaultdict(list)
    for row in range(len(track)):
        rows[named(row)].append(row)
    return [Sender(track, np.array(found), actions) for names, found in rows.items() if names]


def steady_senders(senders: list[Sender]) -> list[Sender]:
    """Return the senders whose commands set the ticks, the busiest first. The others are sampled at those ticks."""
    steady = [sender for sender in senders if sender.at_rate]
    return sorted([s for s in steady if s.max_age_ms < HELD_MS] or steady, key=lambda sender: -len(sender.rows))


def command_ticks(steady: list[Sender], commands: dict[str, Track], actions: Actions, start_ns: int) -> Iterator[Tick]:
    """Yield a tick for each period in which a steady sender commands, timed at the last of that period's commands.

    `commands` holds the track of each streamed topic. Ticks before `start_ns` are left out.
    """
    profile = actions.profile
    source = actions.source
    others = {}
    for topic, stream in streams_of(actions.streamed).items():
        taken = [sender.rows for sender in steady if sender.track.topic == topic]
        rest = np.setdiff1d(np.arange(len(commands[topic])), np.concatenate([np.empty(0, int), *taken]))
        if len(rest) or not taken:
            others[topic] = Player(commands[topic].select(rest), stream)

    def offers(group: list[tuple[Sender, int]], time_ns: int, topic: str) -> Iterator[Sample]:
        yield from (sender.track.sample(row) for sender, row in group if sender.track.topic == topic)
        if topic in others:
            yield from others[topic].offers(time_ns)

    stamps_ns = steady[0].track.times_ns
    previous_ns = None
    for rows in _rows_by_tick(steady, profile.period_ns).tolist():
        group = [(sender, row) for sender, row in zip(steady, rows, strict=True) if row >= 0]
        time_ns = max(int(sender.issued[0][row]) for sender, row in group)
        stamp_ns = int(stamps_ns[rows[0]]) if rows[0] >= 0 else None
        if stamp_ns is not None and stamp_ns == previous_ns:
            continue
        if time_ns < start_ns:
            previous_ns = stamp_ns
            continue
        lost = [sender.track.topic for sender, row in zip(steady, rows, strict=True) if row < 0]
        if lost:
            tick = Tick.invalid(time_ns, source, f"{lost[0]}: the command for this tick was not recorded")
        elif doubtful := [sender.track.topic for sender, row in group if sender.issued[1][row]]:
            tick = Tick.invalid(time_ns, source, f"{doubtful[0]}: the command was held up, or its clock jumped")
        else:
            tick = actions.tick(time_ns, partial(offers, group, time_ns))
        if stamp_ns is not None and previous_ns is not None:
            tick.breaks = not 0 < stamp_ns - previous_ns <= MAX_INTERVAL_PERIODS * profile.period_ns
        previous_ns = stamp_ns
        yield tick


def _rows_by_tick(steady: list[Sender], period_ns: int) -> Ints:
    """Return the row of each sender's command at each tick, as [ticks, senders], or -1 where it has none.

    A sender may run at any phase relative to the first one, so that phase is subtracted before matching.
    """
    origin_ns = steady[0].issued[0].min()
    leader, *others = ((sender.issued[0] - origin_ns) / period_ns for sender in steady)
    ticks = leader
    for times in others:
        offsets = times - leader[_nearest(times, leader)]
        times -= np.angle(np.exp(2j * np.pi * offsets[np.abs(offsets) <= 1]).sum()) / (2 * np.pi)
        ticks = np.concatenate([ticks, times[np.abs(times - ticks[_nearest(times, ticks)]) > _SAME_TICK_PERIODS]])
    columns = [np.concatenate([np.arange(len(leader)), np.full(len(ticks) - len(leader), -1)])]
    for times in others:
        found = _nearest(ticks, times)
        columns.append(np.where(np.abs(times[found] - ticks) <= _SAME_TICK_PERIODS, found, -1))
    return np.array(columns).T[np.argsort(ticks, kind="stable")]


def _nearest(times: Floats, among: Floats) -> Ints:
    """Return, for each of `times`, the index of the nearest value in `among`, which must have two or more."""
    order = np.argsort(among, kind="stable")
    after = among[order].searchsorted(times).clip(1, len(among) - 1)
    return np.asarray(order[after - (times - among[order[after - 1]] <= among[order[after]] - times)])
