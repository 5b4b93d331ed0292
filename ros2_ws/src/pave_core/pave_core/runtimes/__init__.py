"""Runtimes execute a bundle's graph. They register under the entry point group `pave.runtimes`."""

from __future__ import annotations

from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple, Protocol

from pave_core.arrays import Floats, Ints
from pave_core.errors import PaveError, choices_hint


class GraphInputs(NamedTuple):
    """The graph's inputs, by their names in it. Each has a leading batch of one, and is float32 or int32."""

    images: Floats
    """[1, cameras, size, size, 3], RGB from 0 to 255."""
    state: Floats
    """[1, state size], normalised."""
    token_ids: Ints
    """[1, prompt length]."""
    placeholder_index: Ints
    """[1, placeholders]."""
    noise: Floats
    """[1, horizon, action size]."""


class Runtime(Protocol):
    """One loaded graph."""

    def run(self, inputs: GraphInputs) -> Floats:
        """The normalised chunk [1, horizon, action size]."""
        ...


def load_runtime(name: str, bundle: Path) -> Runtime:
    """Load a bundle's graph into the named runtime."""
    known = {point.name: point for point in entry_points(group="pave.runtimes")}
    if name not in known:
        raise PaveError(f"no runtime {name!r}; {choices_hint(name, known)}")
    runtime: Runtime = known[name].load()(bundle)
    return runtime
