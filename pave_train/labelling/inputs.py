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

from pave_core.arrays import Floats, Ints
from pave_core.episode import Kind, Outcome
from pave_core.errors import PaveError
from pave_core.io.progress import track
from pave_core.profile import Profile
from pave_train.data.dataset import Episode
from pave_train.data.masks import Masks, episode_masks
from pave_train.features.cache import Want, fill
from pave_train.features.kinds import STATE_BINS, Text, Tokens, Vision, state_bins
from pave_train.features.reader import Features
from pave_train.features.store import item
from pave_train.labelling.returns import value_targets
from pave_train.models.critic import CriticBatch, Widths
from pave_train.models.encoders import encoder_class, token_shape
from pave_train.presets import Preset

_WORD_CODE_WIDTH = 4
_ITEMS_AT_ONCE = 64


@dataclass(frozen=True)
class CriticFrames:
    """A critic's inputs and targets, one row a frame, for one or several episodes. An invalid frame's vision is NaN."""

    vision: Tensor
    """[L, vision width]: the pooled tokens of a recent frame and this one."""
    text: Tensor
    """[L, text width]."""
    state: Tensor
    """[L, state size]: each state value's bin, divided by the number of bins."""
    action: Tensor
    """[L, action size]: the action that was executed from each frame."""
    returns: Tensor
    value_mask: Tensor
    chunk_mask: Tensor
    pair_mask: Tensor
    time_step: Tensor
    """[L]: each frame's index in its episode. Only the time baseline reads it, never a critic."""

    @staticmethod
    def joined(parts: Sequence[CriticFrames], device: torch.device | str = "cpu") -> CriticFrames:
        """Concatenate several episodes' rows on a device."""
        columns = (torch.cat([getattr(part, field.name) for part in parts]) for field in fields(CriticFrames))
        return CriticFrames(*(column.to(device) for column in columns))

    @property
    def widths(self) -> Widths:
        return Widths(*(each.shape[1] for each in (self.vision, self.text, self.state, self.action)))

    def batch(self, horizon: int, t: Tensor | None = None) -> CriticBatch:
        """Return a batch of the frames `t`, or of all frames. Nothing is read from beyond a frame's segment."""
        t = torch.arange(len(self.returns), device=self.returns.device) if t is None else t
        whole = self.chunk_mask[t]
        paired = self.pair_mask[t]
        return CriticBatch(
            vision=self.vision[t],
            text=self.text[t],
            state=self.state[t],
            returns=self.returns[t],
            value_mask=self.value_mask[t].float(),
            actions=self.action[t[:, None] + torch.arange(horizon, device=t.device) * whole[:, None]],
            chunk_mask=whole.float(),
            future_vision=self.vision[t + horizon * paired],
            pair_mask=paired.float(),
        )


def critic_widths(preset: Preset, profile: Profile) -> Widths:
    """Return the widths of a critic's inputs, without loading any model."""
    encoder = preset.critic_encoder
    text = preset.critic.text
    kind = encoder_class(encoder)
    views = len(profile.cameras)
    pooled = kind.pool(torch.zeros(1, *token_shape(encoder, views)), views)
    vision = kind.join_history(pooled, pooled).shape[1]
    return Widths(vision, text.width if text else _WORD_CODE_WIDTH, profile.state_size, profile.action_size)


@cache
def _word_code(instruction: str) -> Floats:
    """Sum a fixed random vector for each word and position. This stands in for a pretrained language model."""
    seeds = ([i, zlib.crc32(word.encode())] for i, word in enumerate(instruction.lower().split()))
    return np.asarray(np.sum([np.random.default_rng(seed).standard_normal(_WORD_CODE_WIDTH) for seed in seeds], 0))


class CriticInputs:
    """Builds each episode's `CriticFrames`. Nothing here is fitted, so no episode leaks into another's rows."""

    def __init__(
        self, profile: Profile, episodes: Sequence[Episode], preset: Preset, cache_folder: Path | None
    ) -> None:
        if not profile.state_range:
            raise PaveError(
                f"profile {profile.name}: the critic needs state_range, which its state bins span; "
                "add it to the profile, and run `pave convert` again with --robot"
            )
        self._profile = profile
        self._episodes = episodes
        self._preset = preset
        self._cache = cache_folder
        self._targets = [value_targets(episode, preset) for episode in episodes]
        self.masks = [episode_masks(episode, preset.masks) for episode in episodes]
        """Each episode's masks."""
        encoder = preset.critic_encoder
        text = preset.critic.text
        precision = preset.compute.precision
        vision = Vision(encoder, tuple(profile.cameras), precision)
        if encoder.encodes_pairs:
            kind = Tokens(vision, bits=32, paired=True, pooled=True)
        else:
            kind = Tokens(vision, preset.cache.frame_bits)
        self._vision = Features(kind, episodes, cache_folder)
        self._text = Features(Text(text, profile.state_range, precision), episodes, cache_folder) if text else None

    def _recent(self, masks: Masks, t: Ints) -> Ints:
        return np.asarray(np.maximum(t - self._preset.critic.history_offset, masks.segment_start[t]))

    def _items(self, features: Features, number: int) -> Ints:
        t = np.flatnonzero(self._episodes[number].valid)
        paired = features is self._vision and self._preset.critic_encoder.encodes_pairs
        return item(number, self._recent(self.masks[number], t) if paired else t, t)

    def wants(self) -> list[Want]:
        """Return the features that the critics need from the cache."""
        wants = []
        for features in filter(None, [self._text, self._vision]):
            items = np.sort(np.concatenate([self._items(features, n) for n in range(len(self._episodes))]))
            wants.append(Want(features, items, np.ones(len(items))))
        return wants

    def frames(self) -> list[CriticFrames]:
        """Fill the cache, and return each episode's rows."""
        wants = self.wants()
        fill(wants, self._cache, self._preset.cache.budget_gb)
        rows = map(self._frames, range(len(self._episodes)))
        cached = all(want.features.holds(want.items).all() for want in wants)
        return list(rows if cached else track(rows, "Encoding rollouts", len(self._episodes)))

    def _pooled(self, features: Features, number: int) -> Tensor:
        """Return episode `number`'s pooled features [L, width], with NaN on invalid frames."""
        items = self._items(features, number)
        valid = self._episodes[number].valid
        pool = encoder_class(self._preset.critic_encoder).pool
        views = len(self._profile.cameras)
        parts = (features[items[i : i + _ITEMS_AT_ONCE]] for i in range(0, len(items), _ITEMS_AT_ONCE))
        rows = torch.cat(
            [(pool(tokens, views) if features is self._vision else tokens[:, 0]).cpu() for tokens in parts]
        )
        return torch.full((len(valid), rows.shape[1]), torch.nan).index_put((torch.tensor(valid),), rows)

    def _frames(self, number: int) -> CriticFrames:
        episode = self._episodes[number]
        masks = self.masks[number]
        encoder = self._preset.critic_encoder
        t = np.arange(len(episode))
        vision = self._pooled(self._vision, number)
        if not encoder.encodes_pairs:
            vision = encoder_class(encoder).join_history(vision[self._recent(masks, t)], vision)
        words = torch.tensor(_word_code(episode.facts.instruction)).float().expand(len(t), -1)
        shown = episode.valid & (episode.facts.kind == Kind.DEMONSTRATION and episode.facts.outcome == Outcome.SUCCESS)
        return CriticFrames(
            vision=vision,
            text=self._pooled(self._text, number) if self._text else words,
            state=torch.tensor(state_bins(episode.state, self._profile.state_range) / STATE_BINS).float(),
            action=torch.tensor(episode.action).float(),
            returns=torch.tensor(self._targets[number][0]).float(),
            value_mask=torch.tensor((masks.value | shown) & self._targets[number][1]),
            chunk_mask=torch.tensor(episode.valid & (masks.reach >= self._preset.masks.horizon - 1)),
            pair_mask=torch.tensor(masks.critic_pair),
            time_step=torch.tensor(t),
        )
