"""Every training frame in one set of arrays, from which the actor's batches are drawn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from pave_core.arrays import Floats, Ints
from pave_core.bundle import Interface
from pave_core.episode import Condition, Kind
from pave_train.data.dataset import Episode
from pave_train.data.layout import Strings
from pave_train.data.masks import episode_masks
from pave_train.models.actor import ActorBatch
from pave_train.presets import Preset

_CONDITIONS = (Condition.POSITIVE, Condition.NEGATIVE, Condition.NULL)


def _finite(values: Floats) -> Tensor:
    """Invalid frames are NaN. Masks keep them out of every loss, but NaN would still reach the gradients."""
    return torch.from_numpy(np.nan_to_num(values)).float()


class Pool:
    """Demonstrations and labelled rollouts."""

    def __init__(
        self,
        episodes: Sequence[Episode],
        features: Sequence[Tensor],
        conditions: Mapping[str, Strings],
        preset: Preset,
        interface: Interface,
        tokenizer: Tokenizer,
    ) -> None:
        """`conditions` holds, by episode id, each frame's label or nothing. A ranked chunk without one is masked."""
        self._preset = preset
        lengths = [len(episode) for episode in episodes]
        first = np.repeat(np.cumsum(lengths) - lengths, lengths)
        masks = [episode_masks(episode, preset.masks) for episode in episodes]

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(mask, name) for mask in masks])

        labels = np.concatenate([conditions.get(e.facts.id, np.full(len(e), "")) for e in episodes])
        self._chunk = joined("chunk") & ~(joined("ranked") & (labels == ""))
        self._negative = joined("ranked") & (labels == Condition.NEGATIVE)
        self._local, self._local_index = joined("local"), joined("local_index") + first
        self._relative_weight = joined("relative_weight")
        self._relative_index = joined("relative_index") + first[:, None]
        self._features = torch.cat(list(features))
        state, out_of_range = interface.state_normaliser.bounded(np.concatenate([e.state for e in episodes]))
        self._state = _finite(state)
        self._action = _finite(interface.action_normaliser.normalise(np.concatenate([e.action for e in episodes])))
        self.states_out_of_range = float(out_of_range.sum() / sum(episode.valid.sum() for episode in episodes))

        self.instructions = sorted({episode.facts.instruction for episode in episodes})
        self._instruction_of = np.repeat([self.instructions.index(e.facts.instruction) for e in episodes], lengths)
        prompts = [[interface.prompt.encode(tokenizer, text, c) for c in _CONDITIONS] for text in self.instructions]
        self._token_ids = torch.from_numpy(np.array([[p.token_ids for p in row] for row in prompts]))
        self._placeholders = torch.from_numpy(np.array([[p.placeholder_index for p in row] for row in prompts]))

        useful = self._chunk | self._local | (self._relative_weight > 0).any(1)
        demonstrated = np.repeat([episode.facts.kind == Kind.DEMONSTRATION for episode in episodes], lengths)
        self.demonstration_frames = np.flatnonzero(useful & demonstrated)
        self.evolution_frames = np.flatnonzero(useful & ~demonstrated)
        self.chunks = int(self._chunk.sum())

    def states_and_actions(self) -> tuple[Tensor, Tensor]:
        """The normalised state and first action of every chunk."""
        return self._state[self._chunk], self._action[self._chunk]

    def draw(self, size: int, rng: np.random.Generator) -> Ints:
        """Frames [size], from demonstrations and rollouts in the preset's proportion, whatever the pools' sizes."""
        count = round(size * (1 - self._preset.demonstration_share)) if len(self.evolution_frames) else 0
        demonstrations = rng.choice(self.demonstration_frames, size - count)
        return np.concatenate([demonstrations, rng.choice(self.evolution_frames, count)])

    def batch(self, frames: Ints, rng: np.random.Generator) -> ActorBatch:
        """The samples that start at `frames`, with the condition dropped at random."""
        dropped = rng.random(len(frames)) < self._preset.condition_dropout
        prompt = self._instruction_of[frames], np.where(dropped, 2, self._negative[frames])
        # A masked chunk repeats its first action, so that nothing is read from the next episode.
        steps = frames[:, None] + np.arange(self._preset.masks.horizon) * self._chunk[frames, None]
        return ActorBatch(
            features=self._features[frames],
            state=self._state[frames],
            token_ids=self._token_ids[prompt],
            placeholder_index=self._placeholders[prompt],
            actions=self._action[steps],
            action_mask=torch.from_numpy(self._chunk[frames]).float(),
            local_features=self._features[self._local_index[frames]],
            local_mask=torch.from_numpy(self._local[frames]).float(),
            relative_features=self._features[self._relative_index[frames]],
            relative_weight=torch.from_numpy(self._relative_weight[frames]).float(),
        )
