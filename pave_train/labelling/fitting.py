"""Fitting one critic. Normalisation, lambda_J, the number of updates and the temperature all come from its episodes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.io.files import key_of
from pave_core.io.progress import track
from pave_train.compute.optimiser import Optimiser, out_of_patience, validation_steps
from pave_train.compute.processes import accelerator
from pave_train.labelling.inputs import CriticFrames
from pave_train.models.critic import Critic, CriticBatch, expected_return, return_loss
from pave_train.presets import Preset
from pave_train.workspace.results import Choice

_LOG_TEMPERATURES = -2, 2


class _Candidate(NamedTuple):
    loss: float
    updates: int
    prediction_weight: float
    outputs: Tensor
    """The critic's outputs on the selection episodes."""


def fit_critic(
    episodes: Sequence[CriticFrames], groups: Sequence[str], preset: Preset, fold: int, title: str
) -> tuple[Critic, Choice]:
    """Choose hyperparameters on a nested split, fit a critic on all the episodes, and return it and the choice.

    `groups` names each episode's group, which the split keeps together. `fold` enters the seed, and `title` labels the
    progress bar. The critic is returned on the CPU.
    """
    schedule = preset.critic.schedule.for_frames(sum(len(episode.returns) for episode in episodes))
    preset = preset.changed([f"critic.schedule.steps={schedule.steps}"])
    settings = preset.critic
    device = accelerator().device
    choice = Choice(prediction_weight=settings.prediction_weights[0], updates=settings.schedule.steps)
    if settings.selects:
        selected = selection_groups(episodes, groups, settings.selection_share)
        inner, outer = (
            CriticFrames.joined([e for e, g in zip(episodes, groups, strict=True) if (g in selected) == side], device)
            for side in (False, True)
        )
        choice = _choose(
            inner, outer.batch(preset.masks.horizon, outer.value_mask.nonzero()[:, 0]), preset, fold, title
        )
    fit = _Fit(CriticFrames.joined(episodes, device), preset, choice.prediction_weight, fold)
    for step in track(range(choice.updates), title, choice.updates):
        fit.update(step)
    fit.critic.temperature.fill_(choice.temperature)
    return fit.critic.cpu().eval(), choice


def selection_groups(episodes: Sequence[CriticFrames], groups: Sequence[str], share: float) -> set[str]:
    """Return the groups that the nested split holds out: about `share` of those with a known outcome.

    They are at least one and never all, with successes and failures in proportion.
    """
    failed = {group: bool(e.returns[-1] < 0) for e, group in zip(episodes, groups, strict=True) if e.value_mask.any()}
    ordered = sorted(failed, key=lambda group: (failed[group], key_of("selection", group)))
    count = int(np.clip(round(share * len(ordered)), 1, len(ordered) - 1))
    return {ordered[int((i + 0.5) * len(ordered) / count)] for i in range(count)}


def _choose(frames: CriticFrames, selection: CriticBatch, preset: Preset, fold: int, title: str) -> Choice:
    """Choose lambda_J, the number of updates and the temperature by the value loss, as the other is auxiliary."""
    schedule = preset.critic.schedule
    candidates = []
    checks = validation_steps(schedule) if schedule.patience else {schedule.steps}
    for weight in preset.critic.prediction_weights:
        fit = _Fit(frames, preset, weight, fold)
        seen = list[_Candidate]()
        for step in track(range(schedule.steps), f"{title}, trying lambda_J = {weight:g}", schedule.steps):
            fit.update(step)
            if step + 1 in checks:
                with torch.no_grad():
                    outputs = fit.critic.eval()(selection)
                seen.append(
                    _Candidate(float(return_loss(outputs, selection.returns).mean()), step + 1, weight, outputs)
                )
                if out_of_patience([each.loss for each in seen], schedule):
                    break
        candidates.append(min(seen, key=lambda each: each.loss))
    best = min(candidates, key=lambda each: each.loss)
    log_temperature = 0.0
    if preset.critic.temperature:
        log_temperature = minimize_scalar(
            lambda log: float(return_loss(best.outputs / math.exp(log), selection.returns).mean()),
            bounds=_LOG_TEMPERATURES,
        ).x
    return Choice(
        prediction_weight=best.prediction_weight,
        updates=best.updates,
        temperature=math.exp(log_temperature),
        selection_losses=tuple(each.loss for each in candidates),
    )


class _Fit:
    """One critic's training by Equation 10. A fold's fits start from the same weights, so only lambda_J differs."""

    def __init__(self, frames: CriticFrames, preset: Preset, prediction_weight: float, fold: int) -> None:
        self._frames = frames
        self._preset = preset
        self._prediction_weight = prediction_weight
        torch.manual_seed(1000 * preset.seed + fold)
        self.critic = critic = Critic(preset.critic, frames.widths, preset.masks.horizon).to(frames.returns.device)
        self._usable = usable = (frames.value_mask | frames.pair_mask).nonzero()[:, 0]
        if preset.critic.standardise:
            critic.vision_scale.fit(frames.vision[usable])
            critic.text_scale.fit(frames.text[usable])
        critic.state_scale.fit(frames.state[usable])
        critic.action_scale.fit(frames.action[usable])
        self._optimiser = Optimiser(critic, preset.critic.schedule)

    def update(self, step: int) -> None:
        t = self._usable[torch.randint(len(self._usable), (self._preset.critic.schedule.batch_size,))]
        value, prediction = self.critic.train().losses(self._frames.batch(self._preset.masks.horizon, t))
        (value + self._prediction_weight * prediction).backward()  # type: ignore[no-untyped-call]
        self._optimiser.step(step)


def check_finite(frames: CriticFrames, origin: object) -> None:
    """Refuse an episode that would make every loss NaN."""
    inputs = torch.cat([frames.vision, frames.text, frames.action], 1)
    bad = ((frames.value_mask | frames.pair_mask) & ~inputs.isfinite().all(1)).nonzero()
    if len(bad):
        raise PaveError(f"{origin}: the critic's input is not finite at frame {int(bad[0])}")


class Prediction(NamedTuple):
    """What a critic predicts for each of an episode's L frames. Invalid frames give NaN."""

    output: Tensor
    """[L, outputs]: the head's output, which is the logits of the return's bins or a scalar."""
    value: Floats
    """[L]: the value that chunks are ranked by."""
    expected_return: Floats
    """[L]: Equation 9's V(s_t), to compare with observed returns, whichever value the critic ranks by."""


@torch.no_grad()
def predict(critic: Critic, frames: CriticFrames, horizon: int, of_chunk: bool = False) -> Prediction:
    """Run a critic's value head on an episode, or with `of_chunk` its Q head."""
    output = critic(frames.batch(horizon), of_chunk)
    return Prediction(
        output=output,
        value=critic.value_of(output).double().numpy(),
        expected_return=expected_return(output).double().numpy(),
    )
