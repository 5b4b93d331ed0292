"""The `Encoder` protocol: tokens, and their pooling for the critic. Export needs nothing more."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from pave_train.presets.models import EncoderSettings

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""The mean and standard deviation of each colour, on a scale of 0 to 1, that most pretrained encoders expect."""
POOLED_SIDE = 2


class Encoder(nn.Module, ABC):
    """A frozen model from images to tokens. By default they are a square grid for each view, row after row.

    A subclass loads its weights in `__init__`. It reaches a bundle through `torch.onnx.export`.
    """

    normalised: ClassVar[bool] = False
    """Whether the tokens come out of a norm and encode their positions, so that the projector need add neither."""
    fixed_filter: ClassVar[bool] = False
    """Whether the encoder is so cheap that it always runs in float32, and on many frames at once."""

    mean: Tensor
    spread: Tensor

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        mean, spread = self.pixel_statistics(settings)
        self.register_buffer("mean", 255 * torch.tensor(mean), persistent=False)
        self.register_buffer("spread", 255 * torch.tensor(spread), persistent=False)

    @abstractmethod
    def forward(self, images: Tensor) -> Tensor:
        """Encode RGB from 0 to 255 [batch, views, size, size, 3] as tokens [batch, tokens, width]."""

    def planes(self, images: Tensor) -> Tensor:
        """Return the images as [batch x views, 3, size, size], standardised."""
        return ((images.flatten(0, 1) - self.mean) / self.spread).permute(0, 3, 1, 2)

    @staticmethod
    def pixel_statistics(settings: EncoderSettings) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Return each colour's mean and standard deviation, on a scale of 0 to 1, that `planes` standardises by."""
        return IMAGENET

    @staticmethod
    def token_shape(settings: EncoderSettings, views: int) -> tuple[int, int]:
        """Return the number and width of a frame's tokens, over all its views."""
        return views * (settings.image_size_px // settings.patch_px) ** 2, settings.width

    @staticmethod
    def pool(tokens: Tensor, views: int) -> Tensor:
        """Pool tokens [frames, tokens, width] into the critic's input [frames, pooled width]."""
        return pool_grid(tokens, views).flatten(1)

    @staticmethod
    def join_history(recent: Tensor, now: Tensor) -> Tensor:
        """Return the critic's short history, from two frames that `pool` has pooled."""
        return (recent + now) / 2


def pool_grid(tokens: Tensor, views: int) -> Tensor:
    """Average each quarter of each view's grid of tokens, to [frames, views, 4 x width]."""
    frames, count, width = tokens.shape
    side = round((count // views) ** 0.5)
    grids = tokens.reshape(frames * views, side, side, width).permute(0, 3, 1, 2)
    return functional.adaptive_avg_pool2d(grids, POOLED_SIDE).reshape(frames, views, -1)
