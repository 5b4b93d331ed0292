"""Small pieces that the actor and the critic share."""

from __future__ import annotations

import torch
from torch import Tensor, nn

_MIN_SCALE = 0.02


def mlp(inputs: int, hidden: int, outputs: int, activation: type[nn.Module] = nn.GELU) -> nn.Sequential:
    """A perceptron with one hidden layer."""
    return nn.Sequential(nn.Linear(inputs, hidden), activation(), nn.Linear(hidden, outputs))


def masked_mean(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean, or zero without any weight. What lies under a zero weight has no effect."""
    return (torch.where(weights > 0, values, 0) * weights).sum() / weights.sum().clamp(min=1e-9)


def cosine_distance(predicted: Tensor, target: Tensor) -> Tensor:
    """One minus the cosine along the last axis. No gradient reaches the target."""
    squares = (predicted * predicted).sum(-1) * (target * target).sum(-1).detach()
    return 1 - (predicted * target.detach()).sum(-1) * (squares + 1e-12).rsqrt()


class Standardiser(nn.Module):
    """Gives each feature zero mean and unit spread. It is fitted once, and never trained."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, rows: Tensor) -> None:
        """Fit to [..., width]."""
        rows = rows.flatten(0, -2)
        self.mean.copy_(rows.mean(0))
        self.scale.copy_(rows.std(0, correction=0).clamp(min=_MIN_SCALE))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.scale
