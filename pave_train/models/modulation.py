"""The instruction as a scale and a shift of visual features."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Words(NamedTuple):
    """A batch of prompts, in the backbone's frozen embeddings."""

    embeddings: Tensor
    """[B, prompt length, width]: the embedding of each token."""
    spoken: Tensor
    """[B]: how many tokens come before the placeholders."""


class Modulation(nn.Module):
    """Scales and shifts visual features by a code of the instruction.

    In the paper's order the visual tokens cannot see the words, so attention must bind a name to its object. A small
    backbone needs hundreds of demonstrations to learn that. Modulated features can say "this one is named".
    """

    mean_code: Tensor
    code_scale: Tensor

    def __init__(self, word_width: int, feature_width: int, gain: float = 1) -> None:
        super().__init__()
        self.gain = gain
        self.register_buffer("mean_code", torch.zeros(word_width))
        self.register_buffer("code_scale", torch.ones(()))
        self.linear = nn.Linear(word_width, 2 * feature_width)

    def fit(self, words: Words) -> None:
        """Centre the code on the training instructions, which share most of their words."""
        self.mean_code.copy_(_code(words).mean(0))
        self.code_scale.copy_(words.embeddings.square().mean().sqrt())

    def forward(self, features: Tensor, words: Words) -> Tensor:
        """Scale and shift features [B, tokens, feature width]."""
        code = (_code(words) - self.mean_code) / self.code_scale
        # A sentence unlike any in training must not modulate more strongly than those did.
        code = code / code.square().mean(-1, keepdim=True).clamp(min=1).sqrt()
        scale, shift = (self.gain * self.linear(code))[:, None].chunk(2, -1)
        return torch.addcmul(shift, features, 1 + scale)


def place_codes(length: int, width: int) -> Tensor:
    """Return what each word's embedding is multiplied by [length, width], so that a sum of words keeps their order."""
    return torch.cos(torch.arange(length)[:, None] * torch.linspace(0, 1.5, width))


def _code(words: Words) -> Tensor:
    length, width = words.embeddings.shape[1:]
    device = words.embeddings.device
    spoken = torch.arange(length, device=device) < words.spoken[:, None]
    return (words.embeddings * place_codes(length, width).to(device, non_blocking=True) * spoken[..., None]).sum(1)
