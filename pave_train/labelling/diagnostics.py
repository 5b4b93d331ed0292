"""The measures of the paper's Table 20."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from pave_core.arrays import Bools, Floats
from pave_train.labelling.fitting import Prediction
from pave_train.labelling.folds import Seat
from pave_train.labelling.inputs import CriticFrames
from pave_train.models.critic import BINS, expected_return, return_loss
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


def diagnose(
    predictions: Sequence[Prediction], episodes: Sequence[CriticFrames], seats: Sequence[Seat]
) -> Diagnostics | None:
    """Measure the critics' predictions, one for each episode, on the rollouts that no critic was fitted on.

    Return None if none of those rollouts has a known outcome.
    """
    unseen = [i for i, seat in enumerate(seats) if seat.diagnostic and episodes[i].value_mask.any()]
    if not unseen:
        return None
    outputs = torch.cat([predictions[i].output[episodes[i].value_mask] for i in unseen])
    returns = torch.cat([episodes[i].returns[episodes[i].value_mask] for i in unseen])
    predicted = expected_return(outputs).double().numpy()
    observed = returns.double().numpy()
    return Diagnostics(
        episodes=len(unseen),
        frames=len(returns),
        mae=np.abs(predicted - observed).mean(),
        cross_entropy=float(return_loss(outputs, returns).mean()) if outputs.shape[1] == BINS else None,
        rce=calibration_error(predicted, observed),
    )
