"""The ticks of another recorder's bag, which has command messages but no steps."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from pave_core.arrays import Ints
from pave_core.episode import EpisodeFacts
from pave_core.errors import PaveError
from pave_core.profile import Profile, joint_names
from pave_core.sensing.alignment import streams_of
from pave_train.data.convert.bag_messages import Recording
from pave_train.data.convert.streams.actions import Actions
from pave_train.data.convert.ticks.command_ticks import HELD_MS, Sender, command_ticks, senders_of, steady_senders
from pave_train.data.convert.ticks.timeline import MAX_FRAMES, Tick, check_length
from pave_train.data.convert.track import Player, Track

MAX_SILENCE_NS = 10_000_000_000
"""A grid stops where no topic has a message for this long: the recorder was paused, or its clock jumped ahead."""
_NOTABLE_FRAMES = 2
"""Topics never start or end together, so a cut of fewer frames than this gets no note."""
_ON_CHANGE_HINT = "; if it is published only on change, give it `on_change: true`"


def untagged_ticks(recording: Recording, profile: Profile, source: str, facts: EpisodeFacts) -> list[Tick]:
    """Return the ticks from the first at which every stream has arrived to the last streamed command.

    Commands that stay in force set neither end. `source` says who was in control, and `facts` gives the step limit.
    """
    if profile.space == "tool" and joint_names(profile.action) != joint_names(profile.state):
        raise PaveError(f"profile {profile.name}: space: tool needs the same joints in action as in state")
    recording.require(signal.topic for signal in profile.action if not signal.on_change)
    recording.require((signal.topic for signal in profile.action), may_be_silent=True)
    ticks: list[Tick] = []
    for part in recording.parts:
        tracks = {feed.topic: recording.track(feed, part) for feed in (*profile.observed, *profile.action)}
        actions = Actions(profile, tracks, source, recording.notes)
        streams = {feed.topic: tracks[feed.topic] for feed in (*profile.observed, *actions.streamed)}
        commands = {signal.topic: tracks[signal.topic] for signal in actions.streamed}
        observed = [tracks[topic] for topic in profile.observation_topics]
        if not any(commands.values() if commands else observed):
            continue
        # Once an episode has begun, a stream that is missing makes invalid frames.
        firsts_ns = [int(track.arrivals_ns[0]) for track in streams.values() if track]
        start_ns = min(firsts_ns) if part else max(firsts_ns)
        steady = steady_senders([sender for track in commands.values() for sender in senders_of(track, actions)])
        if commands:
            grids = _grids(commands.values(), tracks.values(), start_ns, profile.period_ns)
        else:
            grids = _observed_grids(observed, actions, start_ns)
        if steady:
            if len(steady[0].rows) > MAX_FRAMES:  # Refuse before building the ticks, which is slow.
                check_length(facts, len(steady[0].rows))
            found = list(command_ticks(steady, commands, actions, start_ns))
            recording.notes += _pause_notes(steady[0], found, profile)
            # Another topic may go on commanding after the steady ones have ended.
            from_ns = max(int(sender.track.arrivals_ns[-1]) for sender in steady) + profile.period_ns
            grids = [grid[bisect_left(grid, from_ns) :] for grid in grids]
            check_length(facts, len(ticks) + len(found) + sum(map(len, grids)))
            fault = f"{steady[0].track.topic}: the command for this tick was not recorded"
            found += [Tick.invalid(time_ns, source, fault) for grid in grids for time_ns in grid]
        else:
            check_length(facts, len(ticks) + sum(map(len, grids)))
            found = list(_grid_ticks(grids, commands, actions))
        if len(grids) > 1:
            recording.notes.append(f"nothing was recorded for over {MAX_SILENCE_NS / 1e9:g} s")
        if found:
            recording.notes += _cut_notes(found, streams, actions, is_first=not part)
        recording.notes += [note for command in actions.standing.values() for note in command.notes()]
        for t, tick in enumerate(found):
            tick.part = part
            tick.breaks = tick.breaks or not t
        ticks += found
    if not ticks:
        raise PaveError("no frames: the last command came before every stream had started")
    return ticks


def _amount(frames: int, profile: Profile) -> str:
    return f"{frames} frames ({frames / profile.rate_hz:.1f} s)"


def _cut_notes(ticks: list[Tick], streams: dict[str, Track], actions: Actions, is_first: bool) -> Iterator[str]:
    """Yield notes that name the topics because of which the recording's start and end were cut."""
    profile = actions.profile
    heard = [track for track in streams.values() if track]
    commanded = {signal.topic for signal in actions.streamed}
    held = {signal.topic for signal in actions.streamed if signal.max_age_ms >= HELD_MS}
    before = (ticks[0].time_ns - min(int(track.arrivals_ns[0]) for track in heard)) // profile.period_ns
    if is_first and before >= _NOTABLE_FRAMES:
        topic = max(heard, key=lambda track: track.arrivals_ns[0]).topic
        hint = _ON_CHANGE_HINT if topic in held else ""
        yield f"{topic}: the {_amount(before, profile)} before its first message are cut{hint}"
    observed_ns = [int(track.arrivals_ns[-1]) for track in heard if track.topic in profile.observation_topics]
    after = (min(observed_ns, default=0) - ticks[-1].time_ns) // profile.period_ns
    if commanded and observed_ns and after >= _NOTABLE_FRAMES:
        commands = [track for track in heard if track.topic in commanded]
        topic = max(commands, key=lambda track: track.arrivals_ns[-1]).topic
        hint = _ON_CHANGE_HINT if topic in held else ""
        yield f"{topic}: the {_amount(after, profile)} after its last command are cut{hint}"


def _pause_notes(leader: Sender, ticks: list[Tick], profile: Profile) -> list[str]:
    """Return a note on the frames that are missing because the commands that set the ticks paused."""
    pauses_ns = [later.time_ns - earlier.time_ns for earlier, later in pairwise(ticks) if later.breaks]
    missing = [frames for pause_ns in pauses_ns if (frames := round(pause_ns / profile.period_ns) - 1) > 0]
    if not missing:
        return []
    amount = _amount(sum(missing), profile)
    return [f"{leader.track.topic}: {len(missing)} pauses in its commands leave out {amount}{_ON_CHANGE_HINT}"]


def _observed_grids(observed: list[Track], actions: Actions, start_ns: int) -> list[range]:
    """Return the ticks' times, taken from the observations, for an action whose commands all stay in force.

    Such commands say nothing of when the robot was at work.
    """
    profile = actions.profile
    period_ns = profile.period_ns
    phase_ns = _phase_ns([command.track for command in actions.standing.values()], start_ns, period_ns)
    # The last messages are good for one more tick, unless they are too old by then.
    grace_ns = min(period_ns - 1, round(min(feed.max_age_ms for feed in profile.observed) * 1e6))
    arrivals_ns = np.sort(np.concatenate([_sparse(track.arrivals_ns) for track in observed]))
    grids = []
    for stretch_ns in np.split(arrivals_ns, np.flatnonzero(np.diff(arrivals_ns) > MAX_SILENCE_NS) + 1):
        from_ns = max(start_ns, int(stretch_ns[0]))
        grids.append(range(from_ns + (phase_ns - from_ns) % period_ns, int(stretch_ns[-1]) + grace_ns + 1, period_ns))
    return grids


def _phase_ns(commands: list[Track], default_ns: int, period_ns: int) -> int:
    """Return a time on the grid, chosen so that commands that are periodic but for jitter fall just before ticks."""
    arrivals_ns = max(commands, key=len).arrivals_ns
    if not len(arrivals_ns):
        return default_ns
    offsets_ns = (arrivals_ns - arrivals_ns[0] + period_ns // 2) % period_ns - period_ns // 2
    on_ticks = np.ptp(offsets_ns) < period_ns / 2
    return int(arrivals_ns[0] + (offsets_ns.max() if on_ticks else 0))


def _grids(commands: Iterable[Track], tracks: Iterable[Track], start_ns: int, period_ns: int) -> list[range]:
    """Return the ticks' times in each stretch between silences. The first command of a stretch sets its phase."""
    arrivals_ns = np.sort(np.concatenate([_sparse(track.arrivals_ns) for track in tracks]))
    resumed_ns = arrivals_ns[1:][np.diff(arrivals_ns) > MAX_SILENCE_NS].tolist()
    commanded_ns = np.sort(np.concatenate([_sparse(track.arrivals_ns) for track in commands]))
    grids = []
    for stretch_ns in np.split(commanded_ns, commanded_ns.searchsorted(resumed_ns)):
        if len(stretch_ns):
            first_ns = int(stretch_ns[0])
            from_ns = max(start_ns, first_ns)
            grids.append(range(from_ns + (first_ns - from_ns) % period_ns, int(stretch_ns[-1]) + 1, period_ns))
    return grids


def _sparse(arrivals_ns: Ints) -> Ints:
    """Keep only the first and the last arrival of each second, which are enough to find silences."""
    edges = np.flatnonzero(np.diff(arrivals_ns // 1_000_000_000))
    return np.concatenate([arrivals_ns[:1], arrivals_ns[edges], arrivals_ns[edges + 1], arrivals_ns[-1:]])


def _grid_ticks(grids: list[range], commands: dict[str, Track], actions: Actions) -> Iterator[Tick]:
    players = {topic: Player(commands[topic], stream) for topic, stream in streams_of(actions.streamed).items()}
    for grid in grids:
        for time_ns in grid:
            tick = actions.tick(time_ns, lambda topic: players[topic].offers(time_ns))  # noqa: B023
            tick.breaks = time_ns == grid.start
            yield tick
