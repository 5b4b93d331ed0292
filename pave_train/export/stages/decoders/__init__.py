"""The last stage: the Euler steps, unrolled, from noise to a normalised chunk. Each module writes one network."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch

from pave_core.bundle.manifest import CONDITIONS, Interface
from pave_train.export.stages.decoders.residual import ResidualNetwork
from pave_train.export.stages.decoders.transformer import TransformerNetwork
from pave_train.export.stages.graph import Graph
from pave_train.export.stages.layers import Affine, linear
from pave_train.models.decoders.flow import FlowDecoder


class Network(Protocol):
    """A decoder's network in a graph, under several conditions at once."""

    def output(self, chunk: str, step: int) -> str:
        """Write the network's output [conditions, horizon, action size] for one chunk at an Euler step."""


_NETWORKS: dict[str, Callable[..., Network]] = {"transformer": TransformerNetwork, "residual": ResidualNetwork}


def write_decoder(g: Graph, decoder: FlowDecoder, interface: Interface) -> None:
    """Write the stage from `memory`, `state`, `noise`, `prefix`, `committed` and `guidance` to float32 `actions`."""
    sizes = decoder.sizes
    settings = decoder.settings
    shape = [1, sizes.horizon, sizes.action]
    memory = g.input("memory", [1, sizes.memory_tokens, sizes.memory_width])
    state = g.op("Reshape", g.input("state", [1, sizes.state]), [1, 1, -1])
    noise = g.input("noise", shape)
    prefix = g.input("prefix", shape)
    count = g.input("committed", [1], integer=True)
    committed = g.op("Less", np.arange(sizes.horizon, dtype=np.int32)[:, None], count)
    guidance = None if interface.guidance is None else g.input("guidance", [1, len(CONDITIONS)])
    conditions = None if guidance is None else torch.arange(len(CONDITIONS))
    network = _NETWORKS[settings.kind](g, decoder, memory, state, count, conditions)

    space = _Space(g, decoder, state, count)
    given = space.to_flow(prefix)
    chunk = g.op("Where", committed, given, noise)
    for step in range(settings.euler_steps):
        output = network.output(chunk, step)
        if guidance is not None:  # The weights add up to one, so mixing the outputs is mixing the velocities.
            output = g.op("Reshape", g.op("MatMul", guidance, g.op("Reshape", output, [len(CONDITIONS), -1])), shape)
        chunk = g.op("Where", committed, given, g.op("Add", chunk, space.change(chunk, output, step)))
    g.output("actions", g.op("Where", committed, prefix, space.from_flow(chunk)), shape)


class _Space:
    """Writes `FlowDecoder`'s maps to and from the flow's space, and its Euler step."""

    def __init__(self, g: Graph, decoder: Any, state: str, count: str) -> None:  # noqa: ANN401
        self._g = g
        self._decoder = decoder
        self._state = state
        self._count = count

    def to_flow(self, actions: str) -> str:
        if not self._decoder.settings.relative:
            return actions
        return self._g.op("Div", self._g.op("Sub", actions, self._start()), self._spread())

    def from_flow(self, chunk: str) -> str:
        if not self._decoder.settings.relative:
            return chunk
        return self._g.op("Add", self._g.op("Mul", chunk, self._spread()), self._start())

    def change(self, chunk: str, output: str, step: int) -> str:
        """Write what one Euler step adds to the chunk."""
        g = self._g
        decoder = self._decoder
        steps = decoder.settings.euler_steps
        if decoder.settings.output == "velocity":
            return g.op("Div", output, float(steps))
        # The output is the clean chunk, and each remaining step covers an equal part of the distance to it.
        clean = output if decoder.settings.relative else g.op("Add", output, self._start())
        way = g.op("Sub", clean, chunk)
        carry = g.op("Gather", g.weight("carry", decoder.carry), self._count, axis=0)
        carried = g.op("Div", g.op("MatMul", carry, g.op("Mul", way, self._spread())), self._spread())
        return g.op("Div", g.op("Sub", way, carried), float(steps - step))

    def _start(self) -> str:
        return linear(self._g, self._state, "state_to_action", Affine.of(self._decoder.state_to_action), exact=True)

    def _spread(self) -> str:
        return self._g.weight("spread", self._decoder.spread)
