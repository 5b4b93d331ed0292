"""Small pieces that the actor and the critic share."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

_MIN_SCALE = 0.02


def mlp(inputs: int, hidden: int, outputs: int, activation: type[nn.Module] = nn.GELU) -> nn.Sequential:
    """Build a perceptron with one hidden layer."""
    return nn.Sequential(nn.Linear(inputs, hidden), activation(), nn.Linear(hidden, outputs))


def masked_mean(values: Tensor, weights: Tensor, total: float | None = None) -> Tensor:
    """Return the weighted mean, or zero if all weights are zero. A value with zero weight has no effect, even NaN.

    Given the `total` weight of a larger batch, return this part's contribution to that batch's mean.
    """
    divisor = weights.sum().clamp(min=1e-9) if total is None else max(total, 1e-9)
    return (torch.where(weights > 0, values, 0) * weights).sum() / divisor


def cosine_distance(predicted: Tensor, target: Tensor) -> Tensor:
    """Return one minus the cosine similarity along the last axis. No gradient reaches the target."""
    return 1 - _Cosine.apply(predicted.float(), target.detach().float())  # type: ignore[no-any-return, no-untyped-call]


class _Cosine(torch.autograd.Function):
    """Cosine similarity with its own backward pass.

    Autograd's would allocate several tensors of the targets' size, which is tens of megabytes a sample.
    """

    @staticmethod
    def forward(ctx: Any, predicted: Tensor, target: Tensor) -> Tensor:  # noqa: ANN401
        own, other = (torch.linalg.vector_norm(each, dim=-1, keepdim=True) + 1e-6 for each in (predicted, target))
        cosine: Tensor = (predicted * target).sum(-1, keepdim=True) / (own * other)
        ctx.save_for_backward(predicted, target, 1 / (own * other), -cosine / own**2)
        return cosine[..., 0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:  # noqa: ANN401
        (predicted, target, toward, away) = ctx.saved_tensors
        scale = gradient[..., None]
        return (target * (scale * toward)).addcmul_(predicted, scale * away), None


class Standardiser(nn.Module):
    """Gives each feature zero mean and unit spread. It is fitted once, and never trained."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, rows: Tensor) -> None:
        """Set the mean and scale from `rows` [..., width]."""
        rows = rows.flatten(0, -2)
        self.mean.copy_(rows.mean(0))
        self.scale.copy_(rows.std(0, correction=0).clamp(min=_MIN_SCALE))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.scale
