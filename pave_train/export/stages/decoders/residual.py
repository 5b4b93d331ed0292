"""The residual decoder's network in a graph."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from pave_train.export.stages.graph import Graph
from pave_train.export.stages.layers import Affine, linear, standardised


class ResidualNetwork:
    """Writes the residual decoder. Whatever depends on the flow time and the condition is precomputed for each step.

    It is small, and guidance multiplies its rounding errors, so it stays in float32 at every precision.
    """

    def __init__(self, g: Graph, decoder: Any, memory: str, state: str, count: str, conditions: Tensor | None) -> None:  # noqa: ANN401
        self._g = g
        self._decoder = decoder
        self._conditions = conditions
        horizon = decoder.sizes.horizon
        by_count = decoder.committed_input(torch.ones(horizon + 1, horizon).tril(-1))
        memory = g.op("Div", memory, g.op("Sqrt", g.op("ReduceMean", g.op("Mul", memory, memory), [-1], keepdims=1)))
        fixed = linear(g, g.op("Reshape", memory, [1, -1]), "memory_input", Affine.of(decoder.memory_input), exact=True)
        of_state = linear(g, g.op("Reshape", state, [1, -1]), "state_input", Affine.of(decoder.state_input), exact=True)
        fixed = g.op("Add", fixed, of_state)
        self._fixed = g.op("Add", fixed, g.op("Gather", g.weight("committed_input", by_count), count, axis=0))

    def output(self, chunk: str, step: int) -> str:
        """See `Network`."""
        g = self._g
        decoder = self._decoder
        width = decoder.settings.width
        code = decoder.code(torch.tensor([step / decoder.settings.euler_steps]), self._conditions)
        hidden = linear(g, g.op("Reshape", chunk, [1, -1]), "chunk_input", Affine.of(decoder.chunk_input), exact=True)
        hidden = g.op("Add", hidden, self._fixed)
        for i, block in enumerate(decoder.blocks):
            scale, shift = block.modulation(code).chunk(2, -1)
            x = g.op("Mul", standardised(g, hidden, width), g.weight(f"{i}.scale.{step}", 1 + scale))
            x = g.op("Add", x, g.weight(f"{i}.shift.{step}", shift))
            x = g.op("Gelu", linear(g, x, f"{i}.widen", Affine.of(block.widen), exact=True))
            hidden = g.op("Add", hidden, linear(g, x, f"{i}.narrow", Affine.of(block.narrow), exact=True))
        output = linear(g, standardised(g, hidden, width), "output", Affine.of(decoder.output), exact=True)
        return g.op("Reshape", output, [-1, decoder.sizes.horizon, decoder.sizes.action])
