"""An encoder of one's own: random projections of an image's patches.

With this folder on PYTHONPATH:

    pave round work --preset compact \
        --set "encoder={kind: 'patch_encoder:PatchEncoder', weights: random, width: 32, patch_px: 4}"
"""

from __future__ import annotations

from torch import Tensor, nn

from pave_train.models.encoders.base import Encoder
from pave_train.presets.models import EncoderSettings


class PatchEncoder(Encoder):
    """A pretrained encoder would load `settings.weights` here instead."""

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__(settings)
        self.patches = nn.Conv2d(3, settings.width, settings.patch_px, stride=settings.patch_px)

    def forward(self, images: Tensor) -> Tensor:
        """Return a grid of tokens for each view, row after row."""
        maps: Tensor = self.patches(self.planes(images)).relu()
        return maps.permute(0, 2, 3, 1).reshape(len(images), -1, maps.shape[1])
