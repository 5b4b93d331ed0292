"""Batches by source: demonstrations, corrections, positive and negative chunks each get a stated share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pave_train.data.data_use.rule import Frames, Selection, Source

ONSET_SHARE = 1 / 3
"""The part of the corrections' share that goes to their onsets.

Only the start of a correction turns back from the mistake; the rest looks like any demonstration.
"""
MOST_REPEATS = 25
"""No frame is drawn more often than this many times the mean, or one short correction would be learnt by heart."""


@dataclass(frozen=True)
class BySource:
    """A rule that gives demonstrations, corrections, positive and negative chunks each a share of the batch.

    Corrections are a few percent of the rollouts' frames, so without a share of their own they teach nothing. What a
    source of the rollouts is too small to fill goes to the rollouts' other sources, in proportion.
    """

    shuffles_labels: bool = False
    reads_labels: bool = False
    predicts_in_rounds: bool = True

    def select(self, frames: Frames, shares: Mapping[str, float]) -> Selection:
        """Give each source its share, capped by `MOST_REPEATS`. Every chunk is imitated, and every frame predicts."""
        demonstrations = frames.demonstrated & (frames.has_chunk | frames.has_pair)
        of_rollouts = {
            "onsets": frames.has_chunk & frames.onset,
            "corrections": frames.has_chunk & frames.corrected & ~frames.onset,
            "positive": frames.by_policy & ~frames.negative,
            "negative": frames.by_policy & frames.negative,
        }
        sizes = np.array([each.sum() for each in of_rollouts.values()])
        most = MOST_REPEATS * sizes / max(sizes.sum() + demonstrations.sum(), 1)
        onsets = ONSET_SHARE * shares["corrections"]
        wanted = np.array([onsets, shares["corrections"] - onsets, shares["positive"], shares["negative"]])
        given = np.minimum(wanted, most)
        takers = np.where(wanted < most, wanted, 0)
        if takers.any():
            given = np.minimum(given + (wanted - given).sum() * takers / takers.sum(), most)
        sources = (
            Source(demonstrations, shares["demonstrations"]),
            *map(Source, of_rollouts.values(), given.tolist()),
        )
        return Selection(sources, frames.has_chunk, np.ones_like(frames.has_chunk))


RULES = {"by_source": BySource(), "by_source_shuffled": BySource(shuffles_labels=True)}
