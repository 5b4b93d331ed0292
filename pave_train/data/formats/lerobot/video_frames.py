"""Which frame of a video belongs to which row of a LeRobot episode.

LeRobot goes by time alone. But its encoder drops frames under load and closes the gap, after which every row would
get a later row's image. So the video must also be as long as its rows, by their count or by their times.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_train.data.formats.lerobot.layout import Clip, StoredEpisode
from pave_train.data.formats.lerobot.video import frame_times

_TOLERANCE_PERIODS = 0.25
_REMEDY = "if it differs only at its end, give --trust-timestamps"


class Neighbours(NamedTuple):
    """What the listing says of the other episodes in a clip's file."""

    end_s: float = 0
    """The time at which the file's last episode ends; 0 if the episode has the file to itself."""
    overlapping: int | None = None
    """The index of another episode that claims some of the clip's frames, if there is one."""


class Match(NamedTuple):
    """The frames for an episode's rows."""

    times_s: Floats
    """[rows] Each row's frame, by its time in the file; NaN where there is none."""
    note: str = ""


def neighbours(episodes: Iterable[StoredEpisode], key: str, fps: float) -> dict[int, Neighbours]:
    """Return, by episode index, what shares the video file with that episode's clip of the camera `key`."""
    by_file = defaultdict(list)
    for episode in episodes:
        if key in episode.videos and np.isfinite(episode.videos[key].end_s):
            by_file[episode.videos[key].path].append((episode.videos[key], episode.index))
    found = {}
    for clips in by_file.values():
        starts_s = np.array([clip.start_s for clip, _ in clips])
        ends_s = np.array([clip.end_s for clip, _ in clips])
        for clip, index in clips:
            shared_s = np.minimum(ends_s, clip.end_s) - np.maximum(starts_s, clip.start_s)
            others = [clips[i][1] for i in np.flatnonzero(shared_s > 0.5 / fps) if clips[i][1] != index]
            found[index] = Neighbours(float(ends_s.max()), others[0] if others else None)
    return found


def match_frames(
    clip: Clip, around: Neighbours, rows_s: Floats, listed_rows: int, fps: float, trust_timestamps: bool
) -> Match:
    """Find the frame of each row, or refuse the episode if a row could get another row's image.

    Args:
        clip: The episode's stretch of a video.
        around: What else the listing puts into that file.
        rows_s: [rows] The rows' timestamps.
        listed_rows: How many rows the listing promises.
        fps: The dataset's rate.
        trust_timestamps: Go by time even where the lengths disagree.
    """
    tolerance_s = _TOLERANCE_PERIODS / fps
    found = frame_times(clip.path, clip.start_s - tolerance_s, clip.end_s - tolerance_s)
    if not found.times_s:
        raise PaveError(f"{clip.path}: has no frame from {clip.start_s:g} s on, where the episode should be")
    frames_s = np.array(found.times_s)
    by_time = _nearest(frames_s, rows_s + clip.start_s, tolerance_s)
    if not trust_timestamps:
        _check_file(clip, around, found.duration_s, fps)
    end_after_s = frames_s[-1] - clip.start_s - rows_s[-1]
    ends_agree = -tolerance_s <= end_after_s < 1 / fps - tolerance_s
    if ends_agree and np.isfinite(by_time).all():
        return Match(by_time)
    if len(frames_s) == len(rows_s):
        return Match(frames_s, "its timestamps miss the video's frames, so images were taken in order, one a row")
    if ends_agree or len(rows_s) < listed_rows == len(frames_s):
        return Match(by_time)
    if trust_timestamps:
        return Match(by_time, "a video is not as long as its rows, and images were taken by their timestamps")
    raise PaveError(
        f"{clip.path}: has {len(frames_s)} frames for {len(rows_s)} rows, whose timestamps run from {rows_s[0]:g} to "
        f"{rows_s[-1]:g} s, so rows could get each other's images; {_REMEDY}"
    )


def _check_file(clip: Clip, around: Neighbours, duration_s: float, fps: float) -> None:
    if around.overlapping is not None:
        raise PaveError(f"{clip.path}: the listing gives episode {around.overlapping} some of the same frames")
    if duration_s < around.end_s - 0.5 / fps:
        raise PaveError(
            f"{clip.path}: lasts {duration_s:.2f} s, but its episodes are listed until {around.end_s:.2f} s, "
            f"and nothing says which of them lost frames; {_REMEDY}"
        )


def _nearest(frames_s: Floats, wanted_s: Floats, tolerance_s: float) -> Floats:
    after = np.searchsorted(frames_s, wanted_s)
    later_s = frames_s[np.minimum(after, len(frames_s) - 1)]
    earlier_s = frames_s[np.maximum(after - 1, 0)]
    nearest_s = np.where(np.abs(later_s - wanted_s) < np.abs(earlier_s - wanted_s), later_s, earlier_s)
    return np.where(np.abs(nearest_s - wanted_s) <= tolerance_s, nearest_s, np.nan)
