"""The frozen visual encoder E of the `tiny` preset."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from pave_train.presets import EncoderSettings

_MIN_CHROMA = 0.15
_FAINT_SHARE = 3e-4
"""A colour that fills this share of a window, about one pixel, counts as half present."""


class ColourMoments(nn.Module):
    """A fixed filter bank that reports, for each window of an image and each colour, how much there is and where.

    It stands in for a pretrained encoder where none can be downloaded or afforded. It has no weights and knows
    nothing of objects, but it suits only scenes whose objects differ in hue.
    """

    windows: Tensor
    hue_axes: Tensor
    chroma_axes: Tensor

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        self.tokens_per_view = settings.grid**2
        self.width = 4 * (settings.hues + 2)
        self._cone = math.cos(0.7 * 2 * math.pi / settings.hues)
        # Gaussian windows overlap, so that an object's centre moves smoothly as it crosses from one to the next.
        pixels = (torch.arange(settings.image_size_px) + 0.5) * 2 / settings.image_size_px - 1
        centres = (torch.arange(settings.grid) + 0.5) * 2 / settings.grid - 1
        line = torch.exp(-0.5 * ((pixels - centres[:, None]) * settings.grid) ** 2)
        weight = torch.einsum("ay,bx->abyx", line, line).flatten(0, 1)
        weight = weight / weight.sum((1, 2), keepdim=True)
        moments = torch.stack([weight, weight * pixels, weight * pixels[:, None]])
        self.register_buffer("windows", moments.flatten(2).flatten(0, 1).T.contiguous(), persistent=False)
        angles = torch.arange(settings.hues) * 2 * math.pi / settings.hues
        self.register_buffer("hue_axes", torch.stack([angles.cos(), angles.sin()], 1), persistent=False)
        rgb_to_chroma = torch.tensor([[1, -0.5, -0.5], [0, 0.75**0.5, -(0.75**0.5)], [1 / 3, 1 / 3, 1 / 3]]) / 255
        self.register_buffer("chroma_axes", rgb_to_chroma, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """RGB from 0 to 255 [batch, views, size, size, 3] to tokens [batch, views * tokens_per_view, width]."""
        batch, views = images.shape[:2]
        planes = self.chroma_axes @ images.reshape(batch * views, -1, 3).transpose(1, 2)
        opponent, light = planes[:, :2], planes[:, 2:]
        chroma = (opponent[:, :1] ** 2 + opponent[:, 1:] ** 2 + 1e-8).sqrt()
        vivid = ((chroma - _MIN_CHROMA) * 4).clamp(0, 1)
        hues = (self.hue_axes @ (opponent / chroma) - self._cone).relu() * (vivid / (1 - self._cone))
        greys = (torch.cat([0.25 - light, light - 0.72], 1) * 8).clamp(0, 1) * (1 - vivid)
        sums = torch.cat([hues, greys], 1) @ self.windows
        share, x, y = sums.reshape(batch * views, -1, 3, self.tokens_per_view).unbind(2)
        total = share + _FAINT_SHARE
        features = torch.cat([share / total, total.sqrt(), x / total, y / total], 1)
        return features.transpose(1, 2).reshape(batch, -1, self.width)

    @staticmethod
    def pair(earlier: Tensor, later: Tensor) -> Tensor:
        """The joint embedding E_pair [..., tokens, 2 * width] of two frames, from each one's tokens."""
        return torch.cat([earlier.expand_as(later), later], -1)
