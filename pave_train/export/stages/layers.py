"""The layers that the stages share. Products take the graph's precision; norms and rotations stay in float32."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pave_core.bundle.manifest import Precision
from pave_train.export.stages.graph import Graph

_MASKED = -1e9


class Affine(NamedTuple):
    """A linear layer's numbers, which can be folded into their neighbours' before they are written."""

    weight: Tensor
    """[outputs, inputs]."""
    bias: Tensor | None = None

    @classmethod
    def of(cls, layer: nn.Module) -> Affine:
        assert isinstance(layer, nn.Linear)
        return cls(layer.weight, layer.bias)

    def scaled(self, factor: float | Tensor) -> Affine:
        """Times a number, or one for each output."""
        factor = torch.as_tensor(factor)
        return Affine(self.weight * factor[..., None], None if self.bias is None else self.bias * factor)

    def rows(self, index: Tensor | slice) -> Affine:
        """Only these outputs, in this order."""
        return Affine(self.weight[index], None if self.bias is None else self.bias[index])

    def after(self, first: Affine) -> Affine:
        """The one layer that does `first` and then this."""
        bias = self.bias if first.bias is None else nn.functional.linear(first.bias, self.weight, self.bias)
        return Affine(self.weight @ first.weight, bias)


def linear(g: Graph, x: str, name: str, layer: Affine, exact: bool = False) -> str:
    """An `exact` layer stays in float32. Those beside states and actions do: bfloat16 would cost a millimetre."""
    typed = g.wide if exact else g.narrow
    product = g.op("MatMul", typed(x), typed(g.weight(f"{name}.weight", layer.weight.T)))
    return product if layer.bias is None else g.op("Add", product, typed(g.weight(f"{name}.bias", layer.bias)))


def layer_norm(g: Graph, x: str, name: str, scale: Tensor, shift: Tensor, epsilon: float) -> str:
    """Over the last axis."""
    affine = g.weight(f"{name}.scale", scale), g.weight(f"{name}.shift", shift)
    return g.op("LayerNormalization", g.wide(x), *affine, axis=-1, epsilon=epsilon)


def standardised(g: Graph, x: str, width: int, epsilon: float = 1e-5) -> str:
    """A layer norm that has no scale and no shift of its own."""
    return layer_norm(g, x, "plain_norm", torch.ones(width), torch.zeros(width), epsilon)


def split_heads(g: Graph, x: str, heads: int) -> str:
    """[B, tokens, width] to [B, heads, tokens, head width]."""
    return g.op("Transpose", g.op("Reshape", x, [0, 0, heads, -1]), perm=[0, 2, 1, 3])


def join_heads(g: Graph, x: str) -> str:
    """The inverse of `split_heads`."""
    return g.op("Reshape", g.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, -1])


class Rotation(NamedTuple):
    """Rotary position tables [tokens, head width], for heads whose two halves are each other's partners."""

    cos: str
    signed_sin: str
    half: int

    @classmethod
    def of(cls, g: Graph, cos: Tensor, sin: Tensor) -> Rotation:
        half = cos.shape[-1] // 2
        signed = torch.cat([-sin[:, :half], sin[:, half:]], 1)
        return cls(g.weight("rotation.cos", cos), g.weight("rotation.signed_sin", signed), half)

    def turn(self, g: Graph, heads: str) -> str:
        """[B, heads, tokens, head width]."""
        partners = g.op("Concat", g.cut(heads, 3, self.half, 2 * self.half), g.cut(heads, 3, 0, self.half), axis=3)
        return g.narrow(g.op("Add", g.op("Mul", heads, self.cos), g.op("Mul", partners, self.signed_sin)))


def causal_mask(g: Graph, length: int) -> str:
    """What is added to the scores [length, length], so that no position sees a later one."""
    return g.weight("causal_mask", torch.full((length, length), _MASKED).triu(1))


def attend(g: Graph, query: str, key: str, value: str, mask: str | None = None) -> str:
    """Each is [B, heads, tokens, head width], and the query is already scaled.

    Scores and softmax are float32, as in training: Qwen's lose their differences in bfloat16, and overflow float16.
    It is written out, for TensorRT 10.7 has computed PyTorch's exported form wrongly.
    """
    scores = g.op("MatMul", g.wide(query), g.op("Transpose", g.wide(key), perm=[0, 1, 3, 2]))
    scores = scores if mask is None else g.op("Add", scores, mask)
    weights = g.op("Softmax", scores, axis=-1)
    if g.precision != Precision.FP32:
        # The reshape changes nothing. NVIDIA's TensorRT-LLM puts one here so that TensorRT 10 fuses this form.
        weights = g.op("Reshape", g.narrow(weights), [0, 0, 0, -1])
    return g.op("MatMul", weights, value)
