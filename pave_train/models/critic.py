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
    """Spread each return in [-1, 0] over its two nearest bins, as a distribution [..., BINS] with that mean."""
    position = (returns[..., None] + 1) * (BINS - 1)
    return (1 - (position - torch.arange(BINS, device=returns.device)).abs()).clamp(min=0)


def expected_return(output: Tensor) -> Tensor:
    """Return V of Equation 9 [B], from a head's logits [B, BINS] or a scalar head's output [B, 1]."""
    if output.shape[-1] == 1:
        return output[:, 0]
    return output.softmax(-1) @ torch.linspace(-1, 0, BINS, device=output.device)


def return_given_success(logits: Tensor) -> Tensor:
    """Return the mean [B] over the bins above -1/2. Only successes lie there, as a failure costs at least 1/2."""
    returns = torch.linspace(-1, 0, BINS, device=logits.device)[BINS // 2 + 1 :]
    return logits[:, BINS // 2 + 1 :].softmax(-1) @ returns


def return_loss(output: Tensor, returns: Tensor) -> Tensor:
    """Return each frame's loss [B]: Equation 9's cross-entropy, or a scalar head's squared error."""
    if output.shape[-1] == 1:
        return (output[:, 0] - returns).square()
    return -(two_hot(returns) * output.log_softmax(-1)).sum(-1)


class Widths(NamedTuple):
    """The widths of the critic's inputs."""

    vision: int
    text: int
    state: int
    action: int


@dataclass(frozen=True)
class CriticBatch:
    """A critic's inputs and targets for B frames."""

    vision: Tensor
    """[B, vision width]: the pooled visual features v_t."""
    text: Tensor
    """[B, text width]: the text features g_t."""
    state: Tensor
    """[B, state size]: the binned state. Only a critic without a language model reads it."""
    returns: Tensor
    """[B]: the value targets, from -1 to 0."""
    value_mask: Tensor
    """[B]: 1 where the frame trains the value loss."""
    actions: Tensor
    """[B, horizon, action size]: the chunk that was executed from the frame."""
    chunk_mask: Tensor
    """[B]: 1 where those actions are all in the frame's segment."""
    future_vision: Tensor
    """[B, vision width]: the visual features one chunk later, v_(t + H)."""
    pair_mask: Tensor
    """[B]: 1 where the frame trains the predictive loss."""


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
        """The function from a head's output to the value that chunks are ranked by."""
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
        """Return the value head's output, which depends on no action and no future, or with `of_chunk` the Q head's."""
        fused = self._fuse(batch)
        output = self.q_head(self._with_chunk(fused, batch)) if of_chunk and self.q_head else self.value_head(fused)
        return output / self.temperature  # type: ignore[no-any-return]

    def losses(self, batch: CriticBatch) -> tuple[Tensor, Tensor]:
        """Return the two terms of Equation 10: the value loss, including any Q head's, and the predictive loss L_J."""
        fused = self._fuse(batch)
        with_chunk = self._with_chunk(fused, batch)
        value = masked_mean(return_loss(self.value_head(fused), batch.returns), batch.value_mask)
        if self.q_head is not None:
            known = batch.value_mask * batch.chunk_mask
            value = value + masked_mean(return_loss(self.q_head(with_chunk), batch.returns), known)
        distance = cosine_distance(self.predictor(with_chunk), self.vision_scale(batch.future_vision))
        return value, masked_mean(distance, batch.pair_mask)
