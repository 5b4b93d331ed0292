"""The paper's batches, which draw demonstrations and rollouts in a fixed proportion, and its Table 27's ablations."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pave_core.arrays import Bools
from pave_train.data.data_use.rule import Frames, Selection, Source

Filter = Callable[[Frames], Bools]


def _all(frames: Frames) -> Bools:
    return np.ones_like(frames.demonstrated)


def _positive(frames: Frames) -> Bools:
    return ~frames.negative


def _successful(frames: Frames) -> Bools:
    return frames.demonstrated | frames.succeeded


def _by_people(frames: Frames) -> Bools:
    return ~frames.by_policy


@dataclass(frozen=True)
class PaperBatches:
    """A rule that treats all rollout frames as one source, so corrections are drawn no more often than the rest."""

    imitates: Filter = _all
    predicts: Filter = _all
    draws_only_imitated: bool = False
    """Whether a rollout's frames that are not imitated are left out of the predictive losses too."""
    reads_labels: bool = False
    shuffles_labels: bool = False
    predicts_in_rounds: bool = True

    def select(self, frames: Frames, shares: Mapping[str, float]) -> Selection:
        """Give demonstrations their share, and rollouts the rest. The other shares are ignored."""
        useful = frames.has_chunk | frames.has_pair
        imitated = frames.has_chunk & self.imitates(frames)
        rollouts = ~frames.demonstrated & (imitated if self.draws_only_imitated else useful)
        sources = (
            Source(useful & frames.demonstrated, shares["demonstrations"]),
            Source(rollouts, 1 - shares["demonstrations"]),
        )
        return Selection(sources, imitated, self.predicts(frames))


RULES = {
    "pave": PaperBatches(),
    "success_only_prediction": PaperBatches(predicts=_successful),
    "positives_only": PaperBatches(imitates=_positive, draws_only_imitated=True, reads_labels=True),
    "no_prediction": PaperBatches(predicts_in_rounds=False),
    "shuffled_labels": PaperBatches(shuffles_labels=True),
    "positive_only_actions": PaperBatches(imitates=_positive, reads_labels=True),
    "corrections_only": PaperBatches(imitates=_by_people, draws_only_imitated=True),
    "successes_only": PaperBatches(imitates=_successful, draws_only_imitated=True),
}
"""The paper's rule and its variants, by name. The last two are controls that need no critic."""
