"""One update rule for the actor and the critics: clipping, a learning-rate schedule, and AdamW or Muon."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pave_core.errors import PaveError
from pave_train.presets.training import Schedule

_MOMENTUM = 0.95


class _Muon(torch.optim.Optimizer):
    """The Muon optimiser, which updates weight matrices with orthogonalised momentum.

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
            rate = group["lr"] * 0.2 * math.sqrt(update.shape[2])  # Matches the size of an AdamW update.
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
        matrices = [weight for weight in matrices if min(weight.shape) <= (schedule.muon_max_size or math.inf)]
        others = [parameter for parameter in self._parameters if not any(parameter is m for m in matrices)]
        self._rules: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(others, betas=(0.9, schedule.beta2), fused=True, **rates)
        ]
        if matrices:
            self._rules.append(_Muon(matrices, **rates))  # type: ignore[arg-type]

    def rate(self, step: int) -> float:
        """Return the learning rate of a step, counted from 0."""
        schedule = self._schedule
        warm = min(1.0, (step + 1) / max(schedule.warmup_share * schedule.steps, 1))
        cosine = (1 + math.cos(math.pi * step / schedule.steps)) / 2
        return schedule.learning_rate * warm * (schedule.final_share + (1 - schedule.final_share) * cosine)

    def step(self, step: int) -> None:
        """Clip the accumulated gradients, apply them at the learning rate of `step`, and clear them."""
        if not nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=True).isfinite():
            raise PaveError(f"the gradient of update {step + 1} is not finite; try a lower learning_rate")
        for rule in self._rules:
            for group in rule.param_groups:
                group["lr"] = self.rate(step)
            rule.step()
            rule.zero_grad()

    def state(self) -> dict[str, Tensor]:
        """Return the optimiser's state as tensors, keyed `RULE/PARAMETER/NAME`."""
        return {
            f"{i}/{parameter}/{name}": value
            for i, rule in enumerate(self._rules)
            for parameter, values in rule.state_dict()["state"].items()
            for name, value in values.items()
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Load the tensors that `state` returned."""
        states: list[dict[int, dict[str, Tensor]]] = [{} for _ in self._rules]
        for key, value in state.items():
            i, parameter, name = key.split("/")
            states[int(i)].setdefault(int(parameter), {})[name] = value.clone()
        for rule, own in zip(self._rules, states, strict=True):
            rule.load_state_dict({**rule.state_dict(), "state": own})


def validation_steps(schedule: Schedule) -> set[int]:
    """Return the update counts at which to validate. They are evenly spaced, and include the last."""
    count = min(schedule.validations, schedule.steps)
    return {schedule.steps * (i + 1) // count for i in range(count)}


def out_of_patience(losses: Sequence[float], schedule: Schedule) -> bool:
    """Return whether `schedule.patience` validations have passed since the best loss. A patience of 0 never ends."""
    return 0 < schedule.patience < len(losses) and len(losses) - 1 - losses.index(min(losses)) >= schedule.patience
