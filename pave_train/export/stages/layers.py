"""The layers that the stages share. Matmuls take the graph's precision; norms and rotations stay in float32."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pave_core.bundle.manifest import Precision
from pave_train.export.stages.graph import Graph

_MASKED = -1e9


class Affine(NamedTuple):
    """A linear layer's weight and bias, which can be folded into a neighbouring layer's before they are written."""

    weight: Tensor
    """The matrix [outputs, inputs]."""
    bias: Tensor | None = None

    @classmethod
    def of(cls, layer: nn.Module) -> Affine:
        assert isinstance(layer, nn.Linear)
        return cls(layer.weight, layer.bias)

    def scaled(self, factor: float | Tensor) -> Affine:
        """Return the layer with its outputs multiplied by one factor, or by one for each output."""
        factor = torch.as_tensor(factor)
        return Affine(self.weight * factor[..., None], None if self.bias is None else self.bias * factor)

    def rows(self, index: Tensor | slice) -> Affine:
        """Return the layer that computes only these outputs, in this order."""
        return Affine(self.weight[index], None if self.bias is None else self.bias[index])

    def after(self, first: Affine) -> Affine:
        """Return the single layer that applies `first` and then this one."""
        bias = self.bias if first.bias is None else nn.functional.linear(first.bias, self.weight, self.bias)
        return Affine(self.weight @ first.weight, bias)


def linear(g: Graph, x: str, name: str, layer: Affine, exact: bool = False) -> str:
    """Write a linear layer in the graph's precision, or in float32 if it is `exact`.

    The layers next to states and actions are exact, since bf16 would put an error of a millimetre into them.
    """
    typed = g.wide if exact else g.narrow
    product = g.op("MatMul", typed(x), typed(g.weight(f"{name}.weight", layer.weight.T)))
    return product if layer.bias is None else g.op("Add", product, typed(g.weight(f"{name}.bias", layer.bias)))


def layer_norm(g: Graph, x: str, name: str, scale: Tensor, shift: Tensor, epsilon: float) -> str:
    """Write a layer norm over the last axis, in float32."""
    affine = g.weight(f"{name}.scale", scale), g.weight(f"{name}.shift", shift)
    return g.op("LayerNormalization", g.wide(x), *affine, axis=-1, epsilon=epsilon)


def standardised(g: Graph, x: str, width: int, epsilon: float = 1e-5) -> str:
    """Write a layer norm without a learnt scale or shift."""
    return layer_norm(g, x, "plain_norm", torch.ones(width), torch.zeros(width), epsilon)


def split_heads(g: Graph, x: str, heads: int) -> str:
    """Reshape [B, tokens, width] to [B, heads, tokens, head width]."""
    return g.op("Transpose", g.op("Reshape", x, [0, 0, heads, -1]), perm=[0, 2, 1, 3])


def join_heads(g: Graph, x: str) -> str:
    """Reshape [B, heads, tokens, head width] to [B, tokens, width]."""
    return g.op("Reshape", g.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, -1])


class Rotation(NamedTuple):
    """Rotary position tables [tokens, head width], which pair each channel with the one half a head away."""

    cos: str
    signed_sin: str
    half: int

    @classmethod
    def of(cls, g: Graph, cos: Tensor, sin: Tensor) -> Rotation:
        """Store cosines and sines [tokens, head width] in the graph's weights."""
        half = cos.shape[-1] // 2
        signed = torch.cat([-sin[:, :half], sin[:, half:]], 1)
        return cls(g.weight("rotation.cos", cos), g.weight("rotation.signed_sin", signed), half)

    def turn(self, g: Graph, heads: str) -> str:
        """Write the rotation of queries or keys [B, heads, tokens, head width]."""
        partners = g.op("Concat", g.cut(heads, 3, self.half, 2 * self.half), g.cut(heads, 3, 0, self.half), axis=3)
        return g.narrow(g.op("Add", g.op("Mul", heads, self.cos), g.op("Mul", partners, self.signed_sin)))


def causal_mask(g: Graph, length: int) -> str:
    """Return the mask [length, length] that is added to attention scores, so that no position sees a later one."""
    return g.weight("causal_mask", torch.full((length, length), _MASKED).triu(1))


def attend(g: Graph, query: str, key: str, value: str, mask: str | None = None) -> str:
    """Write attention over queries, keys and values [B, heads, tokens, head width]. The query is already scaled.

    Scores and softmax are float32, as in training: Qwen's scores lose their differences in bf16, and overflow fp16. The
    operators are written one by one, because TensorRT 10.7 has computed PyTorch's exported form wrongly.
    """
    scores = g.op("MatMul", g.wide(query), g.op("Transpose", g.wide(key), perm=[0, 1, 3, 2]))
    scores = scores if mask is None else g.op("Add", scores, mask)
    weights = g.op("Softmax", scores, axis=-1)
    if g.precision != Precision.FP32:
        # The reshape changes nothing. NVIDIA's TensorRT-LLM puts one here so that TensorRT 10 fuses this form.
        weights = g.op("Reshape", g.narrow(weights), [0, 0, 0, -1])
    return g.op("MatMul", weights, value)
