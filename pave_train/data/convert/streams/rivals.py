"""Finding a second node that publishes the same joints, or another camera's images, on a topic."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pave_core.arrays import Bools, Floats, Ints
from pave_core.errors import InvalidFrameError
from pave_core.profile import Signal
from pave_core.sensing.signals import in_profile_units
from pave_train.data.convert.streams.standing import is_position, joints_in
from pave_train.data.convert.track import Track

_LEAST_SPIKES = 3
_LEAST_SHARE_IN_TURNS = 0.1
_LEAST_JUMP = 0.01
"""The smallest jump that can count as a spike, in rad or m."""
_PROBES = 3
_SHORT_PROBE_ROWS = 6
_LONG_PROBE_ROWS = 100


class Rival(NamedTuple):
    """The evidence that two nodes publish a joint."""

    spikes: int
    """How many messages jump away from both of their neighbours."""
    joint: str
    constant_rows: Ints
    """The rows of the rival's messages if they are all equal, as `joint_state_publisher`'s are; otherwise empty."""


def find_rival(signal: Signal, track: Track) -> Rival | None:
    """Return the evidence that a second node publishes a signal's joints, or None if there is none.

    Only a few stretches of the topic are decoded, unless one of them is suspect.
    """
    if not is_position(signal) or not any(_spikes(_values(signal, track, rows)).any() for rows in _probes(track)):
        return None
    values = _values(signal, track, range(len(track)))
    spikes = _spikes(values)
    count = int(spikes.any(axis=1).sum())
    if count < _LEAST_SPIKES:
        return None
    # A rival that leaves the intervals even must take turns with the other node. Lone spikes are then real jolts.
    in_turns = (spikes[:-1] & spikes[1:]).any(axis=1)
    if _is_regular(track) and in_turns.sum() < _LEAST_SHARE_IN_TURNS * len(track):
        return None
    joint = signal.names[int(spikes.sum(axis=0).argmax())]
    return Rival(count, joint, _constant_rows(values, count))


def camera_frames(track: Track) -> Counter[str]:
    """Count a topic's images by their `frame_id`. The result is empty unless a short stretch has several ids."""

    def frames(rows: Iterable[int]) -> Counter[str]:
        found = Counter[str]()
        for row in rows:
            with suppress(InvalidFrameError, AttributeError):
                found[track.message(row).header.frame_id] += 1
        return found

    middle = len(track) // 2
    stretch = frames(range(middle, min(len(track), middle + _SHORT_PROBE_ROWS)))
    # Some drivers count their images in this field.
    several = len(stretch) > 1 and max(stretch.values()) > 1
    return frames(range(len(track))) if several else Counter()


def _is_regular(track: Track) -> bool:
    intervals_ns = np.diff(track.arrivals_ns)
    return bool(np.ptp(track.sizes) == 0 and intervals_ns.min() > 0.6 * intervals_ns.mean())


def _probes(track: Track) -> list[range]:
    """Choose the stretches of rows to examine.

    A rival's message lies between two others, so each stretch is centred on a shortest interval.
    """
    if len(track) < 3:
        return []
    intervals_ns = np.diff(track.arrivals_ns)
    half = (_SHORT_PROBE_ROWS if _is_regular(track) else _LONG_PROBE_ROWS) // 2
    probes = []
    for rows in np.array_split(np.arange(len(intervals_ns)), min(_PROBES, len(intervals_ns))):
        middle = int(rows[intervals_ns[rows].argmin()]) + 1
        probes.append(range(max(0, middle - half), min(len(track), middle + half)))
    return probes


def _values(signal: Signal, track: Track, rows: range) -> Floats:
    """Return the values [rows, joints] in the profile's units; NaN where a message lacks a joint or is unreadable."""
    values = np.full((len(rows), len(signal.names)), np.nan)
    for i, row in enumerate(rows):
        with suppress(InvalidFrameError):
            columns, numbers = joints_in(signal, track.message(row))
            values[i, columns] = numbers
    return in_profile_units(signal, values)


def _spikes(values: Floats) -> Bools:
    """Mark the values [rows, joints] that are far from both neighbours, where those agree with each other."""
    spikes = np.zeros(values.shape, bool)
    for joint in np.flatnonzero(np.fmax.reduce(values) - np.fmin.reduce(values) > _LEAST_JUMP):
        rows = np.flatnonzero(~np.isnan(values[:, joint]))
        series = values[rows, joint]
        if len(series) < 3:
            continue
        steps = np.abs(np.diff(series))
        jumps = np.minimum(steps[:-1], steps[1:])
        across = np.abs(series[2:] - series[:-2])
        noise = np.sort(across)[len(across) // 5]
        least = max(_LEAST_JUMP, 0.1 * np.ptp(series), 0.02 * np.abs(series).max(), 20 * noise)
        spikes[rows[1:-1], joint] = (jumps > least) & (jumps > 5 * across)
    return spikes


def _constant_rows(values: Floats, spikes: int) -> Ints:
    """Return the rows of a set of equal messages without which the joints move smoothly; empty if there is none."""
    _, kinds, counts = np.unique(np.nan_to_num(values, nan=np.inf), axis=0, return_inverse=True, return_counts=True)
    kinds = kinds.ravel()
    for kind in np.argsort(-counts)[:4]:
        rest = values[kinds != kind]
        still_moves = len(counts) > 10
        if counts[kind] >= _LEAST_SPIKES and still_moves and _spikes(rest).any(axis=1).sum() <= spikes // 20:
            return np.flatnonzero(kinds == kind)
    return np.empty(0, np.int64)
