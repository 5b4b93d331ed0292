"""P of Equation 1: from the frozen encoder's tokens to the backbone's visual tokens."""

from __future__ import annotations

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from pave_train.models.encoders import encoder_class, token_shape
from pave_train.models.encoders.base import POOLED_SIDE
from pave_train.models.layers import Standardiser
from pave_train.models.modulation import Modulation, Words
from pave_train.presets import Preset
from pave_train.presets.models import KeypointSettings

TOKEN_GAIN = 30.0
"""The scale of keypoint tokens. A pretrained backbone adds large vectors, which would swamp a token of unit size."""
_MODULATION_GAIN = 3.0
"""Under a weak modulation, keypoints settle on what is the same for every instruction, and never bind a name."""


class Projector(nn.Module, ABC):
    """The base class of projectors.

    `forward` maps features [B, encoder tokens, encoder width] and the prompt's `Words` to [B, tokens, width].
    """

    tokens: int
    target_width: int
    """The width of each token's predictive target, which covers a pair of frames."""
    fits_constants: bool
    trains_in_rounds: bool
    modulation: Modulation | None

    def modulated(self, hidden: Tensor, words: Words) -> Tensor:
        """Let the instruction scale and shift hidden features [B, tokens, width], if the preset says so."""
        if self.modulation is None:
            return hidden
        changed: Tensor = self.modulation(hidden, words)
        return changed

    @abstractmethod
    def fit(self, features: Tensor, targets: Tensor) -> None:
        """Fit the constants that never train to a sample of demonstrated frames' features, and to their targets."""

    @abstractmethod
    def standardised(self, target: Tensor) -> Tensor:
        """Return predictive targets [..., tokens, target width] as the heads must predict them."""


class TokenProjector(Projector):
    """Gives one token for each of the encoder's. Unnormalised tokens are standardised, and get a position embedding."""

    def __init__(self, preset: Preset, views: int) -> None:
        super().__init__()
        width = preset.language.width
        self.tokens, encoder_width = token_shape(preset.encoder, views)
        frames_side_by_side = 1 if preset.targets.encodes_pairs else 2
        self.target_width = frames_side_by_side * token_shape(preset.targets, views)[1]
        self.fits_constants = not encoder_class(preset.encoder).normalised
        self.standardiser = Standardiser(encoder_width) if self.fits_constants else None
        self.widen = nn.Linear(encoder_width, width)
        self.mix = nn.Linear(width, width)
        self.places = nn.Parameter(0.5 * torch.randn(self.tokens, width)) if self.fits_constants else None
        self.modulation = Modulation(width, width) if preset.modulated else None
        self.trains_in_rounds = preset.modulated

    def forward(self, features: Tensor, words: Words) -> Tensor:
        hidden = self.widen(features if self.standardiser is None else self.standardiser(features))
        hidden = hidden if self.places is None else hidden + self.places
        tokens: Tensor = self.mix(functional.gelu(self.modulated(hidden, words)))
        return tokens

    def fit(self, features: Tensor, targets: Tensor) -> None:
        if self.standardiser is not None:
            self.standardiser.fit(features)

    def standardised(self, target: Tensor) -> Tensor:
        if self.standardiser is None:
            return target
        each_frame: Tensor = self.standardiser(torch.unflatten(target, -1, (2, -1)))
        return each_frame.flatten(-2)


class KeypointProjector(Projector):
    """One token for each view, made of a few points that are found by soft argmax.

    A hundred demonstrations cannot teach attention over hundreds of patches, but they can teach where to look. With
    modulated features, a point can mean "the thing that was named".
    """

    fits_constants = True
    trains_in_rounds = True
    cells: Tensor

    def __init__(self, preset: Preset, settings: KeypointSettings, views: int) -> None:
        super().__init__()
        width = preset.language.width
        cells, encoder_width = token_shape(preset.encoder, 1)
        self.tokens = views
        self.target_width = 2 * POOLED_SIDE**2 * encoder_width
        self.standardiser = Standardiser(encoder_width)
        self.target_standardiser = Standardiser(views * self.target_width // 2)
        self.register_buffer("cells", cell_centres(round(cells**0.5)), persistent=False)
        self.narrow = nn.Linear(encoder_width, settings.hidden_width)
        self.modulation = Modulation(width, settings.hidden_width, _MODULATION_GAIN) if preset.modulated else None
        self.scores = nn.Linear(settings.hidden_width, settings.count, bias=False)
        self.leanings = nn.Parameter(torch.randn(views, 2, settings.count))
        """Each point's learnt bias towards a side of each view, which lets two points tell similar objects apart."""
        self.values = nn.Linear(settings.hidden_width, settings.value_width)
        self.mix = nn.ModuleList(nn.Linear(settings.count * (2 + settings.value_width), width) for _ in range(views))

    def forward(self, features: Tensor, words: Words) -> Tensor:
        weight, bias = self.folded_narrow()
        hidden = functional.relu(self.modulated(functional.linear(features, weight, bias), words))
        hidden = torch.unflatten(hidden, 1, (self.tokens, -1))
        scores = (self.scores(hidden) + self.cells @ self.leanings).transpose(2, 3)
        attention = scores.softmax(-1)
        with torch.autocast(features.device.type, enabled=False):  # A position needs more bits than bfloat16 has.
            positions = attention.float() @ self.cells
        points = torch.cat([positions, self.values(attention @ hidden)], -1).flatten(2)
        return TOKEN_GAIN * torch.stack([mix(points[:, view]) for view, mix in enumerate(self.mix)], 1)

    def folded_narrow(self) -> tuple[Tensor, Tensor]:
        """Return the layer `narrow`'s weight and bias with the standardiser folded in, which saves a pass."""
        weight = self.narrow.weight / self.standardiser.scale
        return weight, self.narrow.bias - weight @ self.standardiser.mean

    def fit(self, features: Tensor, targets: Tensor) -> None:
        self.standardiser.fit(features)
        self.target_standardiser.fit(targets.flatten(1))

    def standardised(self, target: Tensor) -> Tensor:
        scale = self.target_standardiser.scale.view(self.tokens, -1).repeat(1, 2)
        return (target - self.target_standardiser.mean.view(self.tokens, -1).repeat(1, 2)) / scale


def cell_centres(side: int) -> Tensor:
    """Return x and y [side x side, 2] of a grid, row after row. They span -2 to 2, which is near unit spread."""
    line = (torch.arange(side) + 0.5) * 4 / side - 2
    return torch.stack([line.repeat(side), line.repeat_interleave(side)], -1)


def make_projector(preset: Preset, views: int) -> Projector:
    """Build the preset's projector, with fresh weights."""
    return (
        TokenProjector(preset, views)
        if preset.keypoints is None
        else KeypointProjector(preset, preset.keypoints, views)
    )
