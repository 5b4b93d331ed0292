"""The transformer decoder's network in a graph."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pave_train.export.stages.graph import Graph
from pave_train.export.stages.layers import Affine, attend, join_heads, linear, split_heads, standardised


class TransformerNetwork:
    """Writes the transformer decoder.

    Whatever depends on the flow time is precomputed as a table, with a row for each Euler step and a last one for
    committed actions. The conditions form the batch, and each has its own table.
    """

    def __init__(self, g: Graph, decoder: Any, memory: str, state: str, count: str, conditions: Tensor | None) -> None:  # noqa: ANN401
        self._g = g
        self._decoder = decoder
        self._horizon = horizon = decoder.sizes.horizon
        self._steps = decoder.settings.euler_steps
        self._width = decoder.settings.width
        self._first = 1 + len(decoder.queries)
        times = torch.arange(self._steps + 1)[None] / self._steps
        self._action_time, self._time = decoder.time_codes(times, None if conditions is None else conditions[:, None])
        # The state and the queries are never committed.
        rows = np.concatenate([np.full(self._first, horizon), np.arange(horizon)]).astype(np.int32)
        self._clean = g.op("Less", rows, count)

        hidden = g.op("Relu", linear(g, state, "state.0", Affine.of(decoder.state_encoder[0]), exact=True))
        token = linear(g, hidden, "state.1", Affine.of(decoder.state_encoder[2]), exact=True)
        self._leading = g.op("Concat", token, g.weight("queries", decoder.queries[None]), axis=1)
        if conditions is not None:
            memory = g.op("Expand", memory, [len(conditions), 1, 1])
        self._memories = {i: self._context(memory, i) for i in range(0, len(decoder.blocks), 2)}

    def output(self, chunk: str, step: int) -> str:
        """See `Network`."""
        g = self._g
        decoder = self._decoder
        rows = g.op("Where", self._clean, np.array([self._steps], np.int32), np.array([step], np.int32))
        tokens = g.op("Concat", self._leading, self._embed(chunk, self._own(rows, 0)), axis=1)
        for i in range(len(decoder.blocks)):
            tokens = self._block(tokens, i, rows)
        shift, scale = decoder.output_modulation(self._time[:, step, None]).chunk(2, -1)
        x = g.op("Mul", standardised(g, tokens, self._width, 1e-6), g.weight(f"output.scale.{step}", 1 + scale))
        x = g.op("Add", x, g.weight(f"output.shift.{step}", shift))
        head = Affine.of(decoder.action_decoder[0]).after(Affine.of(decoder.output))
        hidden = g.op("Relu", linear(g, x, "output.0", head, exact=True))
        return linear(g, hidden, "output.1", Affine.of(decoder.action_decoder[2]), exact=True)

    def _embed(self, actions: str, rows: str) -> str:
        g = self._g
        decoder = self._decoder
        (first, _, second) = self._decoder.action_encoder
        of_action, of_time = first.weight.chunk(2, 1)
        folded = Affine(of_action, first.bias).after(Affine.of(decoder.action_input))
        x = linear(g, actions, "actions.0", Affine(folded.weight), exact=True)
        x = g.op("Add", x, self._looked_up("actions.time", self._action_time @ of_time.T + folded.bias, rows))
        x = linear(g, g.op("Mul", x, g.op("Sigmoid", x)), "actions.1", Affine(second.weight), exact=True)
        return g.op("Add", x, g.weight("positions", decoder.positions[: self._horizon] + second.bias))

    def _block(self, tokens: str, i: int, rows: str) -> str:
        g = self._g
        block = self._decoder.blocks[i]
        scale, shift = block.modulation(self._time).chunk(2, -1)
        x = g.op("Mul", standardised(g, tokens, self._width), self._looked_up(f"{i}.scale", 1 + scale, rows))
        x = g.narrow(g.op("Add", x, self._looked_up(f"{i}.shift", shift, rows)))
        key, value = self._memories.get(i) or self._context(x, i)
        if i == len(self._decoder.blocks) - 1:  # Only the actions' tokens are read after it.
            x = self._own(x, 1)
            tokens = self._own(tokens, 1)
        query = linear(g, x, f"{i}.query", Affine.of(block.query).scaled((self._width // block.heads) ** -0.5))
        attended = join_heads(g, attend(g, split_heads(g, query, block.heads), key, value))
        tokens = g.op("Add", tokens, linear(g, attended, f"{i}.output", Affine.of(block.output)))
        x = g.op(
            "Gelu",
            linear(g, standardised(g, tokens, self._width), f"{i}.widen", Affine.of(block.widen)),
            approximate="tanh",
        )
        return g.op("Add", tokens, linear(g, x, f"{i}.narrow", Affine.of(block.narrow)))

    def _context(self, x: str, i: int) -> tuple[str, str]:
        g = self._g
        block = self._decoder.blocks[i]
        key, value = (linear(g, x, f"{i}.{name}", Affine.of(getattr(block, name))) for name in ("key", "value"))
        return split_heads(g, key, block.heads), split_heads(g, value, block.heads)

    def _own(self, x: str, axis: int) -> str:
        return self._g.cut(x, axis, self._first, self._first + self._horizon)

    def _looked_up(self, name: str, table: Tensor, rows: str) -> str:
        return self._g.op("Gather", self._g.weight(name, table), rows, axis=1)
