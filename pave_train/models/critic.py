"""The dual-head distributional critic: Equations 8 to 10 and 12."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pave_train.models.layers import Standardiser, cosine_distance, masked_mean, mlp
from pave_train.presets import CriticSettings

BINS = 201


def two_hot(returns: Tensor) -> Tensor:
    """Returns in [-1, 0] as distributions [..., BINS] over the two nearest bins, with the same mean."""
    position = (returns[..., None] + 1) * (BINS - 1)
    return (1 - (position - torch.arange(BINS, device=returns.device)).abs()).clamp(min=0)


@dataclass(frozen=True)
class CriticBatch:
    """B training frames."""

    vision: Tensor
    """[B, vision width]: v_t."""
    context: Tensor
    """[B, context width]: g_t, from the instruction and the robot's state."""
    returns: Tensor
    """[B]."""
    value_mask: Tensor
    """[B]."""
    actions: Tensor
    """[B, horizon, action size], as executed."""
    future_vision: Tensor
    """[B, vision width]: v_(t + H)."""
    pair_mask: Tensor
    """[B]."""


class Critic(nn.Module):
    """A shared fusion, a return head, and a head that predicts what the executed chunk leads to."""

    def __init__(
        self, settings: CriticSettings, vision_width: int, context_width: int, horizon: int, action_size: int
    ) -> None:
        super().__init__()
        hidden, width = settings.fusion_widths
        self._prediction_weight = settings.prediction_weight
        self.vision_scale, self.context_scale = Standardiser(vision_width), Standardiser(context_width)
        self.action_scale = Standardiser(action_size)
        self.dropout = nn.Dropout(settings.vision_dropout)
        self.fusion = nn.Sequential(*mlp(vision_width + context_width, hidden, width), nn.LayerNorm(width))
        self.value_head = mlp(width, settings.head_width, BINS)
        self.predictor = mlp(width + horizon * action_size, settings.head_width, vision_width)

    def _fuse(self, vision: Tensor, context: Tensor) -> Tensor:
        features = torch.cat([self.dropout(self.vision_scale(vision)), self.context_scale(context)], -1)
        return self.fusion(features)  # type: ignore[no-any-return]

    def forward(self, vision: Tensor, context: Tensor) -> Tensor:
        """The expected return V(s) [B]. It sees no action and no future."""
        logits: Tensor = self.value_head(self._fuse(vision, context))
        return logits.softmax(-1) @ torch.linspace(-1, 0, BINS, device=logits.device)

    def loss(self, batch: CriticBatch) -> Tensor:
        """Equation 10."""
        state = self._fuse(batch.vision, batch.context)
        cross_entropy = -(two_hot(batch.returns) * self.value_head(state).log_softmax(-1)).sum(-1)
        predicted = self.predictor(torch.cat([state, self.action_scale(batch.actions).flatten(1)], -1))
        distance = cosine_distance(predicted, self.vision_scale(batch.future_vision))
        value_loss = masked_mean(cross_entropy, batch.value_mask)
        return value_loss + self._prediction_weight * masked_mean(distance, batch.pair_mask)
