"""The layers of a GPT-NeoX backbone in a graph."""

from __future__ import annotations

from typing import Any

import torch

from pave_train.export.stages.graph import Graph
from pave_train.export.stages.layers import (
    Affine,
    Rotation,
    attend,
    causal_mask,
    join_heads,
    layer_norm,
    linear,
    split_heads,
)
from pave_train.models.adapters import merged_weight
from pave_train.presets.models import LanguageSettings


class NeoxLayers:
    """Writes GPT-NeoX layers, whose attention and MLP read the same states. Only the start of each head is rotated."""

    def __init__(self, g: Graph, settings: LanguageSettings, length: int, rotation: Rotation) -> None:
        self._g = g
        self._heads = settings.heads
        self._head_width = settings.width // settings.heads
        self._rotation = rotation
        self._mask = causal_mask(g, length)

    def final_norm(self, states: str, model: Any) -> str:  # noqa: ANN401
        """See `Layers`."""
        return self._norm(states, "norm", model.final_layer_norm)

    def apply(self, states: str, name: str, layer: Any, read: str | None) -> str:  # noqa: ANN401
        """Write one layer. The model is small, so all positions are computed, and those not in `read` dropped."""
        g = self._g
        x = self._norm(states, f"{name}.attention_norm", layer.input_layernorm)
        fused = Affine(*merged_weight(layer.attention.query_key_value))
        rows = torch.arange(len(fused.weight)).view(self._heads, 3, -1)
        to_query, to_key, to_value = (fused.rows(rows[:, part].flatten()) for part in range(3))
        query = self._rotated(self._by_head(x, f"{name}.query", to_query.scaled(self._head_width**-0.5)))
        key = self._rotated(self._by_head(x, f"{name}.key", to_key))
        attended = join_heads(g, attend(g, query, key, self._by_head(x, f"{name}.value", to_value), self._mask))
        x = self._norm(states, f"{name}.mlp_norm", layer.post_attention_layernorm)
        hidden = g.op("Gelu", linear(g, x, f"{name}.widen", Affine(*merged_weight(layer.mlp.dense_h_to_4h))))
        states = g.op(
            "Add", states, linear(g, attended, f"{name}.output", Affine(*merged_weight(layer.attention.dense)))
        )
        states = g.op(
            "Add", states, linear(g, hidden, f"{name}.narrow", Affine(*merged_weight(layer.mlp.dense_4h_to_h)))
        )
        return g.op("Gather", states, read, axis=1) if read else states

    def _norm(self, x: str, name: str, norm: Any) -> str:  # noqa: ANN401
        return layer_norm(self._g, x, name, norm.weight, norm.bias, norm.eps)

    def _by_head(self, x: str, name: str, layer: Affine) -> str:
        return split_heads(self._g, linear(self._g, x, name, layer), self._heads)

    def _rotated(self, heads: str) -> str:
        g = self._g
        turning = 2 * self._rotation.half
        turned = self._rotation.turn(g, g.cut(heads, 3, 0, turning))
        return g.op("Concat", turned, g.cut(heads, 3, turning, self._head_width), axis=3)
