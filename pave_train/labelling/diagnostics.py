"""The measures of the paper's Table 20."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from pave_core.arrays import Bools, Floats
from pave_train.labelling.folds import Seat
from pave_train.labelling.inputs import CriticFrames
from pave_train.models.critic import BINS, Critic, expected_return, return_loss
from pave_train.workspace.results import Diagnostics

_CALIBRATION_BINS = 10


def calibration_error(predicted: Floats, observed: Floats) -> float:
    """Return Equation 14's calibration error, over bins of equal frequency. Empty bins count for nothing."""
    bins = np.array_split(np.argsort(predicted, kind="stable"), _CALIBRATION_BINS)
    return float(sum(abs((predicted[rows] - observed[rows]).sum()) for rows in bins) / len(predicted))


def jaccard(positive: Bools, reference: Bools) -> float:
    """Return the Jaccard index of two sets of chunks, which is 1 if both are empty."""
    either = int((positive | reference).sum())
    return int((positive & reference).sum()) / either if either else 1.0


@torch.no_grad()
def diagnose(
    critics: Sequence[Critic], episodes: Sequence[CriticFrames], seats: Sequence[Seat], horizon: int
) -> Diagnostics | None:
    """Measure the critics on the rollouts that none was fitted on, scoring each with its own fold's critic.

    Return None if none of those rollouts has a known outcome.
    """
    unseen = [(e, seat.fold) for e, seat in zip(episodes, seats, strict=True) if seat.diagnostic and e.value_mask.any()]
    if not unseen:
        return None
    outputs = torch.cat([critics[fold](e.batch(horizon))[e.value_mask] for e, fold in unseen])
    returns = torch.cat([e.returns[e.value_mask] for e, _ in unseen])
    predicted = expected_return(outputs).double().numpy()
    observed = returns.double().numpy()
    return Diagnostics(
        episodes=len(unseen),
        frames=len(returns),
        mae=np.abs(predicted - observed).mean(),
        cross_entropy=float(return_loss(outputs, returns).mean()) if outputs.shape[1] == BINS else None,
        rce=calibration_error(predicted, observed),
    )
