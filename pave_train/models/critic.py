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
    text: Tensor
    """[B, text width]. With `state`, it makes g_t."""
    state: Tensor
    """[B, state size]."""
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

    def __init__(self, settings: CriticSettings, widths: tuple[int, int, int], horizon: int, action_size: int) -> None:
        """`widths` are those of vision, text and state."""
        super().__init__()
        hidden, width = settings.fusion_widths
        self._prediction_weight, self._noise = settings.prediction_weight, settings.input_noise
        self.vision_scale, self.text_scale, self.state_scale = map(Standardiser, widths)
        self.action_scale = Standardiser(action_size)
        self.dropout = nn.Dropout(settings.input_dropout)
        self.fusion = nn.Sequential(*mlp(sum(widths), hidden, width), nn.LayerNorm(width))
        self.value_head = mlp(width, settings.head_width, BINS)
        self.predictor = mlp(width + horizon * action_size, settings.head_width, widths[0])

    def _fuse(self, vision: Tensor, text: Tensor, state: Tensor) -> Tensor:
        blurred = torch.cat([self.vision_scale(vision), self.text_scale(text)], -1)
        if self.training:
            blurred = self.dropout(blurred + self._noise * torch.randn_like(blurred))
        return self.fusion(torch.cat([blurred, self.state_scale(state)], -1))  # type: ignore[no-any-return]

    def forward(self, vision: Tensor, text: Tensor, state: Tensor) -> Tensor:
        """The expected return V(s) [B]. It sees no action and no future."""
        logits: Tensor = self.value_head(self._fuse(vision, text, state))
        return logits.softmax(-1) @ torch.linspace(-1, 0, BINS, device=logits.device)

    def loss(self, batch: CriticBatch) -> Tensor:
        """Equation 10."""
        fused = self._fuse(batch.vision, batch.text, batch.state)
        cross_entropy = -(two_hot(batch.returns) * self.value_head(fused).log_softmax(-1)).sum(-1)
        predicted = self.predictor(torch.cat([fused, self.action_scale(batch.actions).flatten(1)], -1))
        distance = cosine_distance(predicted, self.vision_scale(batch.future_vision))
        value_loss = masked_mean(cross_entropy, batch.value_mask)
        return value_loss + self._prediction_weight * masked_mean(distance, batch.pair_mask)
