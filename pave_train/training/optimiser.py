"""One update rule for the actor and the critics: clipping, a learning-rate schedule, and AdamW or Muon."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from pave_train.presets import Schedule

_MOMENTUM = 0.95
_FINAL_SHARE = 0.05


class _Muon(torch.optim.Optimizer):
    """Momentum made orthogonal, for weight matrices.

    `torch.optim.Muon` works matrix by matrix in bfloat16, which costs more than the whole step on a CPU that must
    emulate it. This one works in float32, on all matrices of one shape at once.
    """

    def __init__(self, matrices: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices = group["params"]
            gradient = torch.stack([torch.zeros_like(m) if m.grad is None else m.grad for m in matrices])
            momentum = self.state[matrices[0]].setdefault("momentum", torch.zeros_like(gradient))
            update = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
            tall = update.shape[1] > update.shape[2]
            update = update.mT if tall else update
            update = update / (update.norm(dim=(1, 2), keepdim=True) + 1e-9)
            for _ in range(5):  # Newton-Schulz steps drive every singular value toward one.
                gram = update @ update.mT
                update = torch.baddbmm(
                    update, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), update, beta=3.4445
                )
            rate = group["lr"] * 0.2 * math.sqrt(update.shape[2])  # The size of an AdamW update.
            for matrix, change in zip(matrices, update.mT if tall else update, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(change, alpha=rate)


class Optimiser:
    """Updates a model's trainable parameters by a schedule."""

    def __init__(self, model: nn.Module, schedule: Schedule) -> None:
        self._schedule = schedule
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        rates: dict[str, Any] = {"lr": schedule.learning_rate, "weight_decay": schedule.weight_decay}
        linears = [module.weight for module in model.modules() if isinstance(module, nn.Linear)]
        matrices = [weight for weight in linears if weight.requires_grad and schedule.optimiser == "muon"]
        others = [parameter for parameter in self._parameters if not any(parameter is m for m in matrices)]
        self._rules: list[torch.optim.Optimizer] = [torch.optim.AdamW(others, fused=True, **rates)]
        if matrices:
            self._rules.append(_Muon(matrices, **rates))  # type: ignore[arg-type]

    def update(self, loss: Tensor, step: int) -> None:
        """Take the schedule's step number `step`, counted from 0, down the gradient of `loss`."""
        for rule in self._rules:
            rule.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=True)
        warm = min(1.0, (step + 1) / max(self._schedule.warmup_share * self._schedule.steps, 1))
        decay = _FINAL_SHARE + (1 - _FINAL_SHARE) * (1 + math.cos(math.pi * step / self._schedule.steps)) / 2
        for rule in self._rules:
            for group in rule.param_groups:
                group["lr"] = self._schedule.learning_rate * warm * decay
            rule.step()
