"""The timeline of another recorder's bag, which has command messages but no steps."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np

from pave_core.alignment import Sample, streams_of
from pave_core.arrays import Ints
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.profile import Profile, joint_names
from pave_core.signals import gather, names_in
from pave_train.data.recording import Recording
from pave_train.data.tags import Tags
from pave_train.data.timeline import MAX_FRAMES, Tick, Timeline, check_length, cut_short
from pave_train.data.track import Player, Track

RATE_TOLERANCE = 0.05
"""How far the commands' usual interval may be from the profile's period for them to be the ticks."""
MAX_INTERVAL_PERIODS = 1.5
"""Past this, a command is nearer to the tick after next than to the next one: one was lost."""
MAX_SILENCE_NS = 10_000_000_000
"""A grid stops where no topic has a message for this long: the recorder was paused, or its clock jumped ahead."""
_LOOKED_AT = 50
"""Of a topic's first commands, to see whether publishers share it."""


def untagged_timeline(recording: Recording, profile: Profile, tags: Tags) -> Timeline:
    """Frames run from the first tick at which every stream has arrived to the last command."""
    if profile.space == "tool" and joint_names(profile.action) != joint_names(profile.state):
        raise PaveError(f"profile {profile.name}: space: tool needs the same joints in action as in state")
    feeds = {feed.topic: feed for feed in (*profile.observed, *profile.action)}
    recording.require(feeds)
    facts = tags.facts(recording.content_key, profile)
    if recording.losses:
        facts = cut_short(facts, recording.losses[0])
    ticks: list[Tick] = []
    for part in recording.parts:
        tracks = {topic: recording.track(feed, part) for topic, feed in feeds.items()}
        commands = {signal.topic: tracks[signal.topic] for signal in profile.action}
        if not any(commands.values()):
            continue
        # Once an episode has begun, a stream that is missing makes invalid frames.
        firsts_ns = [int(track.arrivals_ns[0]) for track in tracks.values() if track]
        start_ns = min(firsts_ns) if part else max(firsts_ns)
        senders = [sender for track in commands.values() for sender in _senders(track, profile)]
        if senders and all(_at_rate(sender, profile.period_ns) for sender in senders):
            if len(senders[0]) > MAX_FRAMES:  # Before the work, rather than after it.
                check_length(facts, len(senders[0]))
            found = [tick for tick in _command_ticks(senders, profile, tags.source) if tick.time_ns >= start_ns]
        else:
            grids = _grids(commands.values(), tracks.values(), start_ns, profile.period_ns)
            check_length(facts, len(ticks) + sum(map(len, grids)))
            recording.notes += [f"nothing was recorded for over {MAX_SILENCE_NS / 1e9:g} s"] * (len(grids) > 1)
            found = list(_grid_ticks(grids, commands, profile, tags.source))
        for t, tick in enumerate(found):
            tick.part, tick.breaks = part, tick.breaks or not t
        ticks += found
    check_length(facts, len(ticks))
    if not ticks:
        raise PaveError("no frames: the last command came before every stream had started")
    return Timeline(facts, ticks, actions_are_joints=True)


def _senders(track: Track, profile: Profile) -> list[Track]:
    """A topic's commands, apart by the joints that they name. Those for none of the profile's joints are left out."""
    wanted = frozenset(name for signal in profile.action if signal.topic == track.topic for name in signal.names)

    def named(row: int) -> frozenset[str]:
        with suppress(InvalidFrameError):
            return wanted.intersection(names_in(track.message(row)) or wanted)
        return wanted

    if all(named(row) == wanted for row in range(min(len(track), _LOOKED_AT))):
        return [track]
    rows = defaultdict(list)
    for row in range(len(track)):
        rows[named(row)].append(row)
    # An odd message is no sender: the tick that it belongs to lacks a joint.
    regular = [found for names, found in rows.items() if names and len(found) > max(map(len, rows.values())) / 20]
    return [track.select(np.array(found)) for found in regular] or [track]


def _at_rate(track: Track, period_ns: int) -> bool:
    intervals_ns = np.diff(np.unique(track.times_ns))
    # A mean, because jitter can pull the median off; but not over the gaps that lost commands leave.
    steady_ns = intervals_ns[intervals_ns <= round(MAX_INTERVAL_PERIODS * period_ns)]
    mostly = len(steady_ns) > 0.7 * len(intervals_ns)
    return mostly and math.isclose(steady_ns.mean(), period_ns, rel_tol=RATE_TOLERANCE)


def _issue_times_ns(track: Track, profile: Profile) -> Ints:
    """Each command's arrival; for one that was held up on its way, when it would have arrived.

    An observation from its real arrival would already show the robot obeying it. A command that is further from the
    usual delay than its `max_age_ms` shows a jump of its sender's clock, and its stamp is not trusted.
    """
    max_age_ns = min(signal.max_age_ms for signal in profile.action if signal.topic == track.topic) * 1e6
    delays_ns = track.arrivals_ns - track.times_ns
    usual = np.abs(delays_ns - np.quantile(delays_ns, 0.5, method="lower")) <= max_age_ns
    late_ns = delays_ns - delays_ns[usual].min()
    return np.where(usual & (late_ns > profile.period_ns // 2), track.arrivals_ns - late_ns, track.arrivals_ns)


def _command_ticks(senders: list[Track], profile: Profile, source: str) -> Iterator[Tick]:
    """One tick for each command of the first sender, when the other senders' commands of that period have come."""
    period_ns = profile.period_ns
    issued_ns = [_issue_times_ns(sender, profile) for sender in senders]
    stamps_ns = senders[0].times_ns
    order = np.lexsort((stamps_ns, issued_ns[0]))
    partners = [order, *(_partners(issued_ns[0][order], other_ns, period_ns) for other_ns in issued_ns[1:])]
    previous_ns = None
    for rows in np.array(partners).T.tolist():
        stamp_ns = int(stamps_ns[rows[0]])
        if stamp_ns == previous_ns:
            continue
        group, time_ns = defaultdict(list), 0
        for sender, times_ns, row in zip(senders, issued_ns, rows, strict=True):
            if row >= 0:
                group[sender.topic].append(sender.sample(row))
                time_ns = max(time_ns, int(times_ns[row]))
        if lost := [sender.topic for sender, row in zip(senders, rows, strict=True) if row < 0]:
            tick = Tick.invalid(time_ns, source, f"{lost[0]}: the command for this tick was not recorded")
        else:
            tick = _tick(time_ns, profile, source, group.__getitem__)
        tick.breaks = previous_ns is not None and not 0 < stamp_ns - previous_ns <= MAX_INTERVAL_PERIODS * period_ns
        previous_ns = stamp_ns
        yield tick


def _partners(leader_ns: Ints, other_ns: Ints, period_ns: int) -> Ints:
    """For each of the leader's times, the row of the other sender's command of that period; -1 if it has none."""
    order = np.argsort(other_ns, kind="stable")
    ordered_ns = other_ns[order]
    after = ordered_ns.searchsorted(leader_ns).clip(1, len(ordered_ns) - 1)
    found = after - (leader_ns - ordered_ns[after - 1] <= ordered_ns[after] - leader_ns)
    return np.where(np.abs(ordered_ns[found] - leader_ns) <= period_ns // 2, order[found], -1)


def _grids(commands: Iterable[Track], tracks: Iterable[Track], start_ns: int, period_ns: int) -> list[range]:
    """The ticks' times, in each stretch between silences. The first command of a stretch sets its phase."""
    arrivals_ns = np.sort(np.concatenate([_sparse(track.arrivals_ns) for track in tracks]))
    resumed_ns = arrivals_ns[1:][np.diff(arrivals_ns) > MAX_SILENCE_NS].tolist()
    commanded_ns, grids = np.sort(np.concatenate([_sparse(track.arrivals_ns) for track in commands])), []
    for stretch_ns in np.split(commanded_ns, commanded_ns.searchsorted(resumed_ns)):
        if len(stretch_ns):
            first_ns = int(stretch_ns[0])
            from_ns = max(start_ns, first_ns)
            grids.append(range(from_ns + (first_ns - from_ns) % period_ns, int(stretch_ns[-1]) + 1, period_ns))
    return grids


def _sparse(arrivals_ns: Ints) -> Ints:
    """The first and the last arrival of each second, which are enough to find silences."""
    edges = np.flatnonzero(np.diff(arrivals_ns // 1_000_000_000))
    return np.concatenate([arrivals_ns[:1], arrivals_ns[edges], arrivals_ns[edges + 1], arrivals_ns[-1:]])


def _grid_ticks(grids: list[range], commands: dict[str, Track], profile: Profile, source: str) -> Iterator[Tick]:
    players = {topic: Player(commands[topic], stream) for topic, stream in streams_of(profile.action).items()}
    for grid in grids:
        for time_ns in grid:
            tick = _tick(time_ns, profile, source, lambda topic: players[topic].offers(time_ns))  # noqa: B023
            tick.breaks = time_ns == grid.start
            yield tick


def _tick(time_ns: int, profile: Profile, source: str, offers: Callable[[str], Iterable[Sample]]) -> Tick:
    try:
        joints = np.concatenate([gather(signal, offers(signal.topic))[0] for signal in profile.action])
    except InvalidFrameError as error:
        return Tick.invalid(time_ns, source, str(error))
    return Tick(time_ns, source, joints, joints)
