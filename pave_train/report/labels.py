"""What the report shows of a round's labels: the critics' calibration, where the positives fall, and the extremes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pave_core.arrays import Floats
from pave_core.episode import Condition, Kind, Outcome
from pave_core.sensing.images import encode_jpeg
from pave_train.data.dataset import Episode
from pave_train.data.masks import episode_masks, segment_bounds
from pave_train.labelling.returns import value_targets
from pave_train.labelling.store import judged_episodes, read_label_rows
from pave_train.presets import Preset

_BINS = 10
_EXTREMES = 3
_VIEW_WIDTH_PX = 192


class ChunkPicture(NamedTuple):
    """A picture of one chunk, which shows the views at its start and at its end."""

    episode: Episode
    t: int
    advantage: float
    jpeg: bytes


class LabelAudit(NamedTuple):
    """An audit of a round's labels, over the episodes that have not changed since they were labelled."""

    changed: int
    """The number of labelled episodes that have changed since, and are left out."""
    calibration: Floats
    """The mean predicted and observed return [bins, 2], in bins of equal size."""
    balance: dict[tuple[str, str], Counter[str]]
    """By task and kind of rollout, the chunks under each condition."""
    best: list[ChunkPicture]
    worst: list[ChunkPicture]


def audit_labels(folder: Path, preset: Preset, episodes: Sequence[Episode], cameras: Sequence[str]) -> LabelAudit:
    """Audit the labels in `folder`, which `preset` must have made. The pictures show the views of `cameras`."""
    stored = read_label_rows(folder)
    judged = judged_episodes(episodes, preset)
    rows = [(e, row) for e in judged if (row := stored.get(e.facts.id)) and row["episode_key"] == e.key]
    pairs = [np.empty((0, 2))]
    balance = defaultdict[tuple[str, str], Counter[str]](Counter)
    highs: list[tuple[Episode, int, float]] = []
    lows: list[tuple[Episode, int, float]] = []
    for episode, row in rows:
        known = episode_masks(episode, preset.masks).value
        if known.any():
            target, kept = value_targets(episode, preset)
            pairs.append(np.column_stack([row["value"], target])[known & kept])
        if any(row["condition"]):
            balance[episode.facts.task, _kind(episode)].update(filter(None, row["condition"]))
        advantage = np.array(row["advantage"], float)
        if episode.facts.kind == Kind.ROLLOUT:
            for chunks, condition, pick in (
                (highs, Condition.POSITIVE, np.argmax),
                (lows, Condition.NEGATIVE, np.argmin),
            ):
                labelled = np.flatnonzero((np.array(row["condition"]) == condition) & ~np.isnan(advantage))
                if len(labelled):
                    t = int(labelled[pick(advantage[labelled])])
                    chunks.append((episode, t, float(advantage[t])))
    frames = np.concatenate(pairs)
    bins = [part.mean(0) for part in np.array_split(frames[frames[:, 0].argsort()], _BINS) if len(part)]
    # One chunk from each episode, since neighbouring ones show the same thing.
    highs.sort(key=lambda chunk: -chunk[2])
    lows.sort(key=lambda chunk: chunk[2])
    best, worst = (
        [ChunkPicture(e, t, advantage, _picture(e, t, preset, cameras)) for e, t, advantage in chunks[:_EXTREMES]]
        for chunks in (highs, lows)
    )
    return LabelAudit(
        changed=len(stored) - len(rows),
        calibration=np.reshape(bins, (-1, 2)),
        balance=dict(sorted(balance.items())),
        best=best,
        worst=worst,
    )


def positive_percent(counts: Counter[str]) -> float:
    """Return the percentage of positive chunks in one row of `LabelAudit.balance`."""
    return 100 * counts[Condition.POSITIVE.value] / counts.total()


def _kind(episode: Episode) -> str:
    if episode.facts.kind == Kind.DEMONSTRATION:
        return "demonstrated"
    return "rescued" if episode.rescued else "succeeded" if episode.facts.outcome == Outcome.SUCCESS else "failed"


def _picture(episode: Episode, t: int, preset: Preset, cameras: Sequence[str]) -> bytes:
    """Return a JPEG of the views side by side: above at frame t, below at the frame its advantage looks ahead to."""
    _, segment_end = segment_bounds(episode.segment)
    later = t + min(preset.masks.advantage_span, int(segment_end[t]) - t)
    height, width = episode.image(cameras[0], t).shape[:2]
    size = _VIEW_WIDTH_PX, max(1, _VIEW_WIDTH_PX * height // width)
    views = [
        [cv2.resize(episode.image(c, at), size, interpolation=cv2.INTER_AREA) for c in cameras] for at in (t, later)
    ]
    bordered = [[np.pad(view, ((1, 1), (1, 1), (0, 0)), constant_values=255) for view in row] for row in views]
    return encode_jpeg(np.vstack([np.hstack(row) for row in bordered]).astype(np.uint8), 85)
