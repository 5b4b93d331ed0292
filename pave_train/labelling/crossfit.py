"""Cross-fitting: each fold's critic is fitted, normalisation and all, on the other folds alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.progress import track
from pave_train.labelling.inputs import CriticFrames
from pave_train.models.critic import Critic, CriticBatch
from pave_train.presets import Preset
from pave_train.training.optimiser import Optimiser


def new_critic(preset: Preset, like: CriticFrames) -> Critic:
    """A critic for such frames, with fresh weights."""
    widths = like.vision.shape[1], like.text.shape[1], like.state.shape[1]
    return Critic(preset.critic, widths, preset.masks.horizon, like.action.shape[1])


def complement(episodes: Sequence[CriticFrames], folds: Sequence[int], fold: int) -> CriticFrames:
    """The frames of every episode outside a fold."""
    others = [frames for frames, own in zip(episodes, folds, strict=True) if own != fold]
    if not any(frames.value_mask.any() for frames in others):
        raise PaveError(f"too few rollouts: none outside fold {fold} has a known outcome to fit its critic on")
    return CriticFrames.joined(others)


def fit_critic(frames: CriticFrames, preset: Preset, seed: int, title: str) -> Critic:
    """Fit one critic to Equation 10."""
    torch.manual_seed(seed)
    critic, schedule, horizon = new_critic(preset, frames), preset.critic.schedule, preset.masks.horizon
    usable = (frames.value_mask | frames.pair_mask).nonzero()[:, 0]
    critic.vision_scale.fit(frames.vision[usable])
    critic.text_scale.fit(frames.text[usable])
    critic.state_scale.fit(frames.state[usable])
    critic.action_scale.fit(frames.action[usable])
    optimiser = Optimiser(critic, schedule)
    for step in track(range(schedule.steps), title, schedule.steps):
        t = usable[torch.randint(len(usable), (schedule.batch_size,))]
        paired = frames.pair_mask[t]
        batch = CriticBatch(
            vision=frames.vision[t],
            text=frames.text[t],
            state=frames.state[t],
            returns=frames.returns[t],
            value_mask=frames.value_mask[t].float(),
            actions=frames.action[t[:, None] + torch.arange(horizon) * paired[:, None]],
            future_vision=frames.vision[t + horizon * paired],
            pair_mask=paired.float(),
        )
        optimiser.update(critic.loss(batch), step)
    return critic.eval()


def cross_fit(episodes: Sequence[CriticFrames], folds: Sequence[int], preset: Preset, title: str) -> list[Critic]:
    """One critic for each fold."""
    return [
        fit_critic(complement(episodes, folds, fold), preset, preset.seed + fold, f"{title}, fold {fold}")
        for fold in range(preset.critic.folds)
    ]


@torch.no_grad()
def values(critic: Critic, frames: CriticFrames) -> Floats:
    """V(s_t) [L]; NaN on invalid frames."""
    return np.asarray(critic(frames.vision, frames.text, frames.state).double().numpy())
