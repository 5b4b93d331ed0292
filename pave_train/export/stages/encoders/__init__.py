"""The first stage: images to the frozen encoder's tokens. Nothing in it is trained, so every round's is the same.

An encoder is traced, unless a module here writes it out and says why.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from torch import nn

from pave_train.export.stages.encoders.colour_moments import write_colour_moments
from pave_train.export.stages.encoders.vit import write_vit
from pave_train.export.stages.graph import Graph
from pave_train.export.stages.tracing import Traced
from pave_train.models.encoders import token_shape
from pave_train.models.encoders.colour_moments import ColourMoments
from pave_train.models.encoders.vit import Vit
from pave_train.presets.models import EncoderSettings

_WRITTEN: dict[type[nn.Module], Callable[..., str]] = {ColourMoments: write_colour_moments, Vit: write_vit}


class VisionWriter:
    """Writes the stage from `images`, RGB from 0 to 255, to `features`."""

    def __init__(self, encoder: nn.Module, settings: EncoderSettings, views: int) -> None:
        self._encoder = encoder
        self._settings = settings
        self._views = views
        self._shape = [1, views, settings.image_size_px, settings.image_size_px, 3]

    @cached_property
    def _traced(self) -> Traced:
        return Traced(self._encoder, self._shape)

    def __call__(self, g: Graph) -> None:
        tokens = self._tokens(g, g.input("images", self._shape))
        g.output("features", tokens, [1, *token_shape(self._settings, self._views)])

    def _tokens(self, g: Graph, images: str) -> str:
        for kind, write in _WRITTEN.items():
            if isinstance(self._encoder, kind):
                return write(g, images, self._encoder, self._settings, self._views)
        return self._traced.write(g, images)
