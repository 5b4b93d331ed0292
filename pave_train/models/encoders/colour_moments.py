"""The frozen visual encoder E of the `tiny` preset."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from pave_train.models.encoders.base import Encoder
from pave_train.presets.models import EncoderSettings

MIN_CHROMA = 0.15
_NEAR = 0.1
"""The distance within which two hues count as near each other, in half widths of an image."""
FAINT_SHARE = 3e-4
"""A hue that fills this share of an image, about one pixel, counts as half present."""


class ColourMoments(Encoder):
    """A fixed filter bank with one token for each hue, which says how much of it each camera sees, and where.

    It stands in for a pretrained encoder where none can be downloaded or afforded. It has no weights and knows
    nothing of the task, but it suits only scenes whose objects differ in hue. Tokens by hue instead of by patch let
    attention pick out a named object, which a few minutes of training can learn.
    """

    fixed_filter = True
    moments: Tensor
    hue_axes: Tensor
    chroma_axes: Tensor

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__(settings)
        self.tokens = settings.hues
        self.cone = math.cos(0.7 * 2 * math.pi / settings.hues)
        size = settings.image_size_px
        x = ((torch.arange(size) + 0.5) * 2 / size - 1).expand(size, size)
        moments = torch.stack([torch.ones(size, size), x, x.T], -1).flatten(0, 1) / size**2
        angles = torch.arange(settings.hues) * 2 * math.pi / settings.hues
        rgb_to_chroma = torch.tensor([[1, -0.5, -0.5], [0, 0.75**0.5, -(0.75**0.5)]]) / 255
        self.register_buffer("moments", moments, persistent=False)
        self.register_buffer("hue_axes", torch.stack([angles.cos(), angles.sin()], 1), persistent=False)
        self.register_buffer("chroma_axes", rgb_to_chroma, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Encode RGB from 0 to 255 [batch, views, size, size, 3] as tokens [batch, hues, width]."""
        batch, views = images.shape[:2]
        opponent = self.chroma_axes @ images.reshape(batch * views, -1, 3).transpose(1, 2)
        # Grey has no chroma to divide by.
        chroma = (opponent[:, :1] ** 2 + opponent[:, 1:] ** 2).sqrt().clamp(min=MIN_CHROMA)
        vivid = ((chroma - MIN_CHROMA) * 4).clamp(0, 1)
        hues = (self.hue_axes @ (opponent / chroma) - self.cone).relu() * (vivid / (1 - self.cone))
        share, x, y = (hues @ self.moments).unbind(-1)
        total = share + FAINT_SHARE
        features = torch.stack([share / total, total.sqrt(), x / total, y / total], -1)
        return features.reshape(batch, views, self.tokens, 4).transpose(1, 2).flatten(2)

    @staticmethod
    def token_shape(settings: EncoderSettings, views: int) -> tuple[int, int]:
        return settings.hues, 4 * views

    @staticmethod
    def join_history(recent: Tensor, now: Tensor) -> Tensor:
        return torch.cat([recent, now], 1)

    @staticmethod
    def pool(tokens: Tensor, views: int) -> Tensor:
        """Return the critic's input [frames, 2 * hues * views]: each hue's amount, and how near other hues are.

        A mean over tokens would not show what lies on what. Positions would, but they also name the layout, and a
        critic with a few hundred episodes then learns each one's outcome by heart.
        """
        present, amount, x, y = torch.unflatten(tokens, -1, (-1, 4)).unbind(-1)
        centres = torch.stack([x, y], -1) / present[..., None].clamp(min=1e-3)
        nearness = torch.exp(-0.5 * (centres[:, :, None] - centres[:, None]).square().sum(-1) / _NEAR**2)
        crowding = present * ((nearness * present[:, None]).sum(2) - present)
        return torch.cat([crowding, amount], 1).flatten(1)
