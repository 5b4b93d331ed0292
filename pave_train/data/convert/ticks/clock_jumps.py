"""Where the recorder's clock was set back. Sorting such a bag by time would shuffle two stretches into one."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pave_train.data.convert.track import Track

MIN_JUMP_NS = 20_000_000
MAX_JUMPS = 10
"""A file with more steps back than this was just not written in order of time."""


class StepBack(NamedTuple):
    """A message that arrived, by the recorder's clock, before the one that was written ahead of it."""

    start: int
    """The message's offset in the spool."""
    arrival_ns: int
    back_ns: int


def clock_jumps(steps: list[StepBack], tracks: Collection[Track]) -> list[StepBack]:
    """Return the steps after which every topic goes on from the earlier time. `tracks` are in the order of the files.

    A late message, or a file written topic by topic, steps back too. There, no two topics repeat a time of their own.
    """
    return [] if len(steps) > MAX_JUMPS else [step for step in steps if _everything_follows(step, tracks)]


def _everything_follows(step: StepBack, tracks: Collection[Track]) -> bool:
    repeating = 0
    for track in tracks:
        row = int(track.starts.searchsorted(step.start))
        if not 0 < row < len(track) or len(track) < 3:
            continue
        before_ns, after_ns = track.arrivals_ns[row - 1 : row + 1]
        repeating += int(after_ns < before_ns)
        interval_ns = np.quantile(np.abs(np.diff(track.arrivals_ns)), 0.9)
        if after_ns - step.arrival_ns > step.back_ns / 2 + 2 * interval_ns and not track.topic.startswith("/pave/"):
            return False
    return repeating >= 2
