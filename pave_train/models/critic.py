"""The dual-head distributional critic: Equations 8 to 10 and 12."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pave_train.models.layers import Standardiser, cosine_distance, masked_mean, mlp
from pave_train.presets.training import CriticSettings

BINS = 201


def two_hot(returns: Tensor) -> Tensor:
    """Returns in [-1, 0] as distributions [..., BINS] over the two nearest bins, with the same mean."""
    position = (returns[..., None] + 1) * (BINS - 1)
    return (1 - (position - torch.arange(BINS, device=returns.device)).abs()).clamp(min=0)


def expected_return(output: Tensor) -> Tensor:
    """V of Equation 9 [B], from a head's logits [B, BINS] or its one number [B, 1]."""
    if output.shape[-1] == 1:
        return output[:, 0]
    return output.softmax(-1) @ torch.linspace(-1, 0, BINS, device=output.device)


def return_given_success(logits: Tensor) -> Tensor:
    """The mean [B] over the bins above -1/2. A failure's penalty alone is that much, so only successes lie there."""
    returns = torch.linspace(-1, 0, BINS, device=logits.device)[BINS // 2 + 1 :]
    return logits[:, BINS // 2 + 1 :].softmax(-1) @ returns


def return_loss(output: Tensor, returns: Tensor) -> Tensor:
    """Equation 9's cross-entropy [B], or a scalar head's squared error."""
    if output.shape[-1] == 1:
        return (output[:, 0] - returns).square()
    return -(two_hot(returns) * output.log_softmax(-1)).sum(-1)


class Widths(NamedTuple):
    """Of the critic's inputs."""

    vision: int
    text: int
    state: int
    action: int


@dataclass(frozen=True)
class CriticBatch:
    """B frames."""

    vision: Tensor
    """[B, vision width]: v_t."""
    text: Tensor
    """[B, text width]: g_t."""
    state: Tensor
    """[B, state size]. Only a critic without a language model reads it."""
    returns: Tensor
    """[B]."""
    value_mask: Tensor
    """[B]."""
    actions: Tensor
    """[B, horizon, action size], as executed."""
    chunk_mask: Tensor
    """[B]: 1 where those actions are all in the frame's segment."""
    future_vision: Tensor
    """[B, vision width]: v_(t + H)."""
    pair_mask: Tensor
    """[B]."""


class Critic(nn.Module):
    """A shared fusion, a return head, and a head that predicts what the executed chunk leads to."""

    temperature: Tensor

    def __init__(self, settings: CriticSettings, widths: Widths, horizon: int) -> None:
        super().__init__()
        hidden, width = settings.fusion_widths
        self._noise = settings.input_noise
        outputs = BINS if settings.head == "distribution" else 1
        self.vision_scale, self.text_scale, self.state_scale, self.action_scale = map(Standardiser, widths)
        self._reads_state = settings.text is None
        self.dropout = nn.Dropout(settings.input_dropout)
        inputs = widths.vision + widths.text + widths.state * self._reads_state
        self.fusion = nn.Sequential(*mlp(inputs, hidden, width), nn.LayerNorm(width))
        self.value_head = mlp(width, settings.head_width, outputs)
        with_chunk = width + horizon * widths.action
        self.predictor = mlp(with_chunk, settings.head_width, widths.vision)
        self.q_head = mlp(with_chunk, settings.head_width, outputs) if settings.score == "q_minus_v" else None
        self.value_of = return_given_success if settings.ranks_given_success else expected_return
        """From a head's output to the value that chunks are ranked by."""
        self.register_buffer("temperature", torch.ones(()))

    def _fuse(self, batch: CriticBatch) -> Tensor:
        inputs = torch.cat([self.vision_scale(batch.vision), self.text_scale(batch.text)], -1)
        if self.training:
            inputs = self.dropout(inputs + self._noise * torch.randn_like(inputs))
        if self._reads_state:
            inputs = torch.cat([inputs, self.state_scale(batch.state)], -1)
        return self.fusion(inputs)  # type: ignore[no-any-return]

    def _with_chunk(self, fused: Tensor, batch: CriticBatch) -> Tensor:
        return torch.cat([fused, self.action_scale(batch.actions).flatten(1)], -1)

    def forward(self, batch: CriticBatch, of_chunk: bool = False) -> Tensor:
        """The value head's output, which depends on no action and no future; with `of_chunk`, the Q head's."""
        fused = self._fuse(batch)
        output = self.q_head(self._with_chunk(fused, batch)) if of_chunk and self.q_head else self.value_head(fused)
        return output / self.temperature  # type: ignore[no-any-return]

    def losses(self, batch: CriticBatch) -> tuple[Tensor, Tensor]:
        """The two terms of Equation 10: the value loss, with a Q head's if there is one, and L_J."""
        fused = self._fuse(batch)
        with_chunk = self._with_chunk(fused, batch)
        value = masked_mean(return_loss(self.value_head(fused), batch.returns), batch.value_mask)
        if self.q_head is not None:
            known = batch.value_mask * batch.chunk_mask
            value = value + masked_mean(return_loss(self.q_head(with_chunk), batch.returns), known)
        distance = cosine_distance(self.predictor(with_chunk), self.vision_scale(batch.future_vision))
        return value, masked_mean(distance, batch.pair_mask)
