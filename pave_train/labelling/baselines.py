"""Baselines that show whether the critics know more than the time step, or the robot's state, would tell them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from pave_core.arrays import Floats
from pave_train.labelling.fitting import fit_critic, predict
from pave_train.labelling.folds import Seat, complement
from pave_train.labelling.inputs import CriticFrames
from pave_train.models.critic import Critic
from pave_train.presets import Preset
from pave_train.workspace.results import ReturnError


def return_errors(
    critics: Sequence[Critic], episodes: Sequence[CriticFrames], seats: Sequence[Seat], preset: Preset
) -> dict[str, ReturnError]:
    """Return the out-of-fold errors of the critics, and of two baselines that are fitted on the same folds.

    The state baseline is the same network on the same schedule, with neither images nor instruction. The time
    baseline is the mean return at each time step.
    """
    blind = [replace(e, vision=torch.zeros(len(e.state), 1), text=torch.zeros(len(e.state), 1)) for e in episodes]
    # The blank inputs get no noise, which would only hinder the baseline, and leave nothing for lambda_J to weigh.
    plain = preset.changed(["critic.input_noise=0", "critic.text=null", "critic.prediction_weights=[0]"])
    blind_critics = []
    by_step = []
    horizon = preset.masks.horizon
    for fold in range(len(critics)):
        seen = complement(seats, fold, len(critics))
        rows = [blind[i] for i in seen]
        groups = [seats[i].group for i in seen]
        blind_critics.append(
            fit_critic(rows, groups, plain, fold, f"Fitting the state-only baseline of fold {fold}")[0]
        )
        by_step.append(_mean_by_step(CriticFrames.joined(rows)))
    scored = [(seat.fold, seeing, unseeing) for seat, seeing, unseeing in zip(seats, episodes, blind, strict=True)]
    predictions: dict[str, list[Floats]] = {
        "critic": [predict(critics[fold], e, horizon).expected_return for fold, e, _ in scored],
        "state only": [predict(blind_critics[fold], e, horizon).expected_return for fold, _, e in scored],
        "time only": [np.asarray(np.interp(e.time_step, *by_step[fold])) for fold, e, _ in scored],
    }
    known = torch.cat([e.value_mask for e in episodes]).numpy()
    observed = torch.cat([e.returns for e in episodes]).numpy()
    errors = {name: (np.concatenate(predicted) - observed)[known] for name, predicted in predictions.items()}
    return {name: ReturnError(mae=np.abs(e).mean(), rmse=np.sqrt(np.square(e).mean())) for name, e in errors.items()}


def _mean_by_step(frames: CriticFrames) -> tuple[Floats, Floats]:
    steps, row = np.unique(frames.time_step[frames.value_mask], return_inverse=True)
    return steps.astype(float), np.bincount(row, frames.returns[frames.value_mask]) / np.bincount(row)
