"""Features that are derived from a frame: the tokens of its augmented copies, and its pooled tokens."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pave_core.arrays import Pixels
from pave_core.io.files import key_of
from pave_train.data.dataset import Episode
from pave_train.features.augmentation import augment
from pave_train.features.codec import Codec
from pave_train.features.kinds import Tokens, Vision
from pave_train.features.reader import Features, Fetched
from pave_train.features.store import item
from pave_train.models.encoders.base import POOLED_SIDE, pool_grid
from pave_train.presets.training import Augmentation


class Copies(Tokens):
    """The tokens of augmented copies of frames. An item's `other` is the number of the copy, not a second frame."""

    def __init__(self, vision: Vision, bits: int, settings: Augmentation) -> None:
        super().__init__(vision, bits)
        self.title = "augmented frames"
        self._settings = settings

    def key(self) -> str:
        return key_of(super().key(), self._settings.model_dump(exclude={"copies"}))

    def inputs(self, episode: Episode, t: int, other: int) -> Pixels:
        seed = int(key_of(episode.frames_key, t, other), 16)
        return augment(self.vision.pixels(episode, t), self.vision.cameras, self._settings, seed)[None]


class Pooled:
    """One token for each view, which joins the means of its four quarters. It is computed from the frame's tokens."""

    title = "pooled frames"
    per_call = 64

    def __init__(self, frames: Features, episodes: Sequence[Episode], views: int) -> None:
        self._frames = frames
        self._place_of = {id(episode): place for place, episode in enumerate(episodes)}
        self.codec = Codec(views, POOLED_SIDE**2 * frames.kind.codec.width, 32)

    def key(self) -> str:
        return key_of(self._frames.kind.key(), self.title, POOLED_SIDE)

    def episode_key(self, episode: Episode) -> str:
        return self._frames.kind.episode_key(episode)

    def inputs(self, episode: Episode, t: int, other: int) -> Fetched:
        frame = np.array([t])
        return self._frames.fetch(item(self._place_of[id(episode)], frame, frame))

    def compute(self, inputs: Sequence[Fetched]) -> Tensor:
        return pool_grid(torch.cat([self._frames.finish(each) for each in inputs]), self.codec.tokens)
