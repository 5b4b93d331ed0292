"""What the critics see of a rollout, and what they are fitted to."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pave_core.arrays import Floats
from pave_core.episode import Outcome
from pave_core.errors import PaveError
from pave_core.profile import Profile
from pave_train.data.dataset import Episode
from pave_train.data.masks import episode_masks
from pave_train.features import episode_features
from pave_train.labelling.returns import returns, rewards
from pave_train.models.encoder import ColourMoments
from pave_train.presets import Preset

STATE_BINS = 256
TEXT_WIDTH = 4


@dataclass(frozen=True)
class CriticFrames:
    """One row a frame, of one episode or of several in a row."""

    vision: Tensor
    """[L, vision width]: the pooled tokens of a recent frame and of this one."""
    text: Tensor
    """[L, TEXT_WIDTH]: the instruction's code."""
    state: Tensor
    """[L, state size]: each number's bin, as a share of its range."""
    action: Tensor
    """[L, action size]."""
    returns: Tensor
    value_mask: Tensor
    pair_mask: Tensor
    time_step: Tensor
    """No critic is given this; it is for the baseline."""

    @staticmethod
    def joined(parts: Sequence[CriticFrames]) -> CriticFrames:
        return CriticFrames(*(torch.cat([getattr(part, f.name) for part in parts]) for f in fields(CriticFrames)))


def episode_rewards(episode: Episode, preset: Preset) -> Floats:
    """The normalised rewards [L]. They mean something only where the outcome is known."""
    facts = episode.facts
    if facts.step_limit < len(episode):
        raise PaveError(f"{episode.path}: its task has no step limit of {len(episode)} or more; set one in the profile")
    return rewards(len(episode), facts.outcome == Outcome.SUCCESS, facts.step_limit, preset.critic.charge_early_failure)


@cache
def _text_code(instruction: str) -> Floats:
    """A frozen random vector for each word at its place, summed. It stands in for a pretrained language model."""
    seeds = ([i, zlib.crc32(word.encode())] for i, word in enumerate(instruction.lower().split()))
    return np.asarray(np.sum([np.random.default_rng(seed).standard_normal(TEXT_WIDTH) for seed in seeds], 0))


def critic_frames(
    cache_folder: Path, profile: Profile, episodes: Sequence[Episode], preset: Preset
) -> list[CriticFrames]:
    """Each episode's rows. Nothing here is fitted, so no episode informs another's."""
    if not profile.state_range:
        raise PaveError(
            f"profile {profile.name}: the critic needs state_range, which its state bins span; "
            "add it to the profile, delete the dataset, and convert again with --robot"
        )
    low, high = np.array(profile.state_range).T
    rows = []
    features = episode_features(cache_folder, preset.encoder, tuple(profile.cameras), episodes)
    for episode, tokens in zip(episodes, features, strict=True):
        masks, t = episode_masks(episode, preset.masks), np.arange(len(episode))
        pooled = ColourMoments.pool(tokens)
        recent = np.maximum(t - preset.critic.history_offset, masks.segment_start)
        bins = np.floor((episode.state - low) / (high - low) * STATE_BINS).clip(0, STATE_BINS - 1) / STATE_BINS
        text = np.tile(_text_code(episode.facts.instruction), (len(episode), 1))
        rows.append(
            CriticFrames(
                vision=torch.cat([pooled[recent], pooled], 1),
                text=torch.tensor(text).float(),
                state=torch.tensor(bins).float(),
                action=torch.tensor(episode.action).float(),
                returns=torch.tensor(returns(episode_rewards(episode, preset))).float(),
                value_mask=torch.tensor(masks.value),
                pair_mask=torch.tensor(masks.critic_pair),
                time_step=torch.tensor(t),
            )
        )
    return rows
