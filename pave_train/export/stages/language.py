"""The second stage: the encoder's tokens and a prompt to the placeholders' states, M_t."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from pave_core.bundle.manifest import Precision
from pave_core.bundle.prompt import PromptFormat
from pave_train.export.stages.graph import Graph
from pave_train.export.stages.layers import Affine, Rotation, attend, causal_mask, join_heads, linear, split_heads
from pave_train.export.stages.neox import NeoxLayers
from pave_train.export.stages.projectors import write_projector
from pave_train.models.actor import Actor
from pave_train.models.adapters import merged_weight
from pave_train.presets.models import LanguageSettings

_BLOCK_ROWS = 256


class Layers(Protocol):
    """Writes the layers of one family of language models into a graph."""

    def apply(self, states: str, name: str, layer: Any, read: str | None) -> str:  # noqa: ANN401
        """Write one layer. If `read` is given, only the states at those positions are returned."""

    def final_norm(self, states: str, model: Any) -> str:  # noqa: ANN401
        """Write the norm that follows the last layer."""


def write_language(
    g: Graph, actor: Actor, settings: LanguageSettings, prompt: PromptFormat, features: tuple[int, int]
) -> None:
    """Write the stage from `features`, `token_ids` and `placeholder_index` to `memory`.

    The prompt is an input of a fixed length. `features` gives the number and width of the encoder's tokens.
    """
    model = actor.backbone.model
    length = actor.projector.tokens + prompt.length
    encoded = g.input("features", [1, *features])
    table = g.narrow(g.weight("words", actor.backbone.embeddings.weight))
    words = g.op("Gather", table, g.input("token_ids", [1, prompt.length], integer=True), axis=0)
    places = g.op("Reshape", g.input("placeholder_index", [1, prompt.placeholders], integer=True), [-1])
    visual = write_projector(g, actor.projector, encoded, words, places, prompt.length)
    states = g.wide(g.op("Concat", g.cut(words, 1, 0, 1), visual, g.cut(words, 1, 1, prompt.length), axis=1))
    read = g.op("Add", places, np.array([actor.projector.tokens], np.int32))
    if actor.visual_memory:
        read = g.op("Concat", np.arange(1, 1 + actor.visual_memory, dtype=np.int32), read, axis=0)

    cos, sin = model.rotary_emb(torch.zeros(1), torch.arange(length)[None])
    family = NeoxLayers if settings.kind == "gpt_neox" else _LlamaLayers
    layers: Layers = family(g, settings, length, Rotation.of(g, cos[0], sin[0]))
    for i, layer in enumerate(model.layers):
        states = layers.apply(states, str(i), layer, read if i == settings.layers - 1 else None)
    g.output("memory", layers.final_norm(states, model), [1, actor.decoder.sizes.memory_tokens, settings.width])


class _LlamaLayers:
    """Writes the layers of a Llama or Qwen2 backbone."""

    def __init__(self, g: Graph, settings: LanguageSettings, length: int, rotation: Rotation) -> None:
        self._g = g
        self._settings = settings
        self._length = length
        self._rotation = rotation
        self._mask = causal_mask(g, length)

    def final_norm(self, states: str, model: Any) -> str:  # noqa: ANN401
        return self.norm(states, "norm", model.norm)

    def norm(self, x: str, name: str, norm: Any) -> str:  # noqa: ANN401
        g = self._g
        mean_square = g.op("ReduceMean", g.op("Pow", x, 2.0), [-1], keepdims=1)
        root = g.op("Sqrt", g.op("Add", mean_square, float(self._settings.norm_eps)))
        return g.op("Mul", g.op("Div", x, root), g.weight(name, norm.weight))

    def apply(self, states: str, name: str, layer: Any, read: str | None) -> str:  # noqa: ANN401
        """Write one layer. If `read` is given, the other positions serve only as keys and values."""
        g = self._g
        settings = self._settings
        own = layer.self_attn
        rotation = self._rotation
        mask = self._mask
        x = g.narrow(self.norm(states, f"{name}.attention_norm", layer.input_layernorm))
        key = rotation.turn(g, split_heads(g, linear(g, x, f"{name}.key", _merged(own.k_proj)), settings.kv_heads))
        value = split_heads(g, linear(g, x, f"{name}.value", _merged(own.v_proj)), settings.kv_heads)
        if read:
            x, states = (g.op("Gather", each, read, axis=1) for each in (x, states))
            cos, sin, mask = (g.op("Gather", table, read, axis=0) for table in (*rotation[:2], mask))
            rotation = Rotation(cos, sin, rotation.half)
        to_query = _merged(own.q_proj).scaled((settings.width // settings.heads) ** -0.5)
        query = rotation.turn(g, split_heads(g, linear(g, x, f"{name}.query", to_query), settings.heads))
        output, gate, up, down = map(_merged, (own.o_proj, layer.mlp.gate_proj, layer.mlp.up_proj, layer.mlp.down_proj))

        def finish(states: str, attended: str) -> str:
            states = g.op("Add", states, linear(g, join_heads(g, attended), f"{name}.output", output))
            x = self.norm(states, f"{name}.mlp_norm", layer.post_attention_layernorm)
            gated = linear(g, x, f"{name}.gate", gate)
            hidden = g.op("Mul", g.op("Mul", gated, g.op("Sigmoid", gated)), linear(g, x, f"{name}.up", up))
            return g.op("Add", states, linear(g, hidden, f"{name}.down", down))

        # A GPU fuses attention only in one piece. On a CPU, a block of rows skips what lies ahead and fits the cache.
        if read or g.precision != Precision.FP32 or self._length < 2 * _BLOCK_ROWS:
            return finish(states, attend(g, query, self._for_every_head(key), self._for_every_head(value), mask))
        edges = np.linspace(0, self._length, self._length // _BLOCK_ROWS + 1).astype(int).tolist()
        blocks = [finish(g.cut(states, 1, *rows), self._attend(query, key, value, *rows)) for rows in pairwise(edges)]
        return g.op("Concat", *blocks, axis=1)

    def _for_every_head(self, shared: str) -> str:
        g = self._g
        heads = self._settings.heads
        groups = self._settings.kv_heads
        if heads == groups:
            return shared
        repeated = g.op("Expand", g.op("Reshape", shared, [groups, 1, self._length, -1]), [1, heads // groups, 1, 1])
        return g.op("Reshape", repeated, [1, heads, self._length, -1])

    def _attend(self, query: str, key: str, value: str, start: int, end: int) -> str:
        """Write attention for query rows `start` to `end`. A group's heads share keys and values by broadcasting."""
        g = self._g
        groups = self._settings.kv_heads
        width = self._settings.width // self._settings.heads
        query = g.op("Reshape", g.cut(query, 2, start, end), [groups, -1, end - start, width])
        key, value = (g.op("Reshape", g.cut(each, 2, 0, end), [groups, 1, end, width]) for each in (key, value))
        mask = g.cut(g.cut(self._mask, 0, start, end), 1, 0, end)
        return g.op("Reshape", attend(g, query, key, value, mask), [1, -1, end - start, width])


def _merged(layer: nn.Module) -> Affine:
    return Affine(*merged_weight(layer))
