"""A faster forward and backward pass for peft's LoRA layers, with the same parameters and the same result.

peft allocates three tensors of the output's size: the adapter's output, its scaled copy, and the sum. Here the adapter
adds into the layer's own output, within one operator, so that selective checkpointing keeps one such tensor and
recomputes none of it.
"""

from __future__ import annotations

from typing import Any

import torch
from peft.tuners.lora import Linear
from torch import Tensor, nn

_ADAPTER = "default"


def kept(rows: Tensor, dropout: float) -> Tensor:
    """Draw a uint8 dropout mask in the shape of `rows`, which is 1 where a value is kept."""
    # On a CPU PyTorch draws 64 random bits for each number, which takes a third as long as the layer. 16 are enough.
    words = torch.empty(-(-rows.numel() // 4), dtype=torch.int64, device=rows.device).random_(-(2**63), None)
    draws = words.view(torch.int16)[: rows.numel()].view(rows.shape)
    return (draws >= round((dropout - 0.5) * 2**16)).view(torch.uint8)


@torch.library.custom_op("pave::adapted_linear", mutates_args=())
def _adapted_linear(
    rows: Tensor, weight: Tensor, bias: Tensor | None, narrow: Tensor, widen: Tensor, dropout: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Apply a frozen linear layer and its adapter to `rows` [n, in].

    The adapter is dropout, then `narrow` [rank, in], then `widen` [out, rank]. Return the output, and what the backward
    pass needs: the adapter's hidden rows, and the mask, which is empty without dropout.
    """
    mask = kept(rows, dropout) if dropout else rows.new_empty(0, dtype=torch.uint8)
    hidden = (rows * mask if dropout else rows) @ narrow.T
    return nn.functional.linear(rows, weight, bias).addmm_(hidden, widen.T), hidden, mask


@_adapted_linear.register_fake
def _(
    rows: Tensor, weight: Tensor, bias: Tensor | None, narrow: Tensor, widen: Tensor, dropout: float
) -> tuple[Tensor, Tensor, Tensor]:
    mask = rows.new_empty(rows.shape if dropout else 0, dtype=torch.uint8)
    return rows.new_empty(len(rows), len(weight)), rows.new_empty(len(rows), len(narrow)), mask


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:  # noqa: ANN401
    rows, weight, _, narrow, widen, _ = inputs
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(rows, weight, narrow, widen, *output[1:])


def _backward(ctx: Any, gradient: Tensor, *_: object) -> tuple[Tensor | None, ...]:  # noqa: ANN401
    rows, weight, narrow, widen, hidden, mask = ctx.saved_tensors
    of_hidden = gradient @ widen
    of_rows = None
    if len(mask):
        mask = mask.to(rows.dtype)
        rows = rows * mask
    if ctx.needs_input_grad[0]:
        of_rows = of_hidden @ narrow
        of_rows = (of_rows.mul_(mask) if len(mask) else of_rows).addmm_(gradient, weight)
    return of_rows, None, None, of_hidden.T @ rows, gradient.T @ hidden, None


_adapted_linear.register_autograd(_backward, setup_context=_remember)


def merged_weight(layer: nn.Module) -> tuple[Tensor, Tensor | None]:
    """Return the weight and bias of a LoRA layer with its adapter merged in. The layer itself is not changed."""
    assert isinstance(layer, Linear)
    base: Any = layer.base_layer
    return base.weight + layer.get_delta_weight(_ADAPTER), base.bias


class FastLora(Linear):
    """A faster replacement for peft's LoRA `Linear`, for a layer whose own weights are frozen."""

    checkpointed = False
    """Whether the backbone is checkpointed. The layer must then run as the one operator that checkpointing keeps."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:  # noqa: ANN401
        layer: Any = self.base_layer
        device = x.device.type
        dropout = getattr(self.lora_dropout[_ADAPTER], "p", 0.0) * self.training
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype
        # A small layer's own gradient costs less than the adapter's matmuls. Merged in bf16, an adapter would vanish.
        small = layer.weight.numel() < 3 * self.r[_ADAPTER] * sum(layer.weight.shape)
        if small and not dropout and not self.checkpointed and dtype == torch.float32:
            return nn.functional.linear(x, *merged_weight(self))
        narrow = self.lora_A[_ADAPTER].get_parameter("weight") * (self.scaling[_ADAPTER] / (1 - dropout))
        tensors = x.flatten(0, -2), layer.weight, layer.bias, narrow, self.lora_B[_ADAPTER].weight
        output: Tensor = _adapted_linear(*(each if each is None else each.to(dtype) for each in tensors), dropout)[0]
        return output.view(*x.shape[:-1], -1)
