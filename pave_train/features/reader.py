"""Reading one kind of feature for a list of episodes: from the cache if it has them, or else from the model."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pave_core.arrays import Bools, Ints
from pave_core.io.files import key_of
from pave_train.compute.processes import accelerator, on_device
from pave_train.data.dataset import Episode
from pave_train.features.kinds import FeatureKind
from pave_train.features.store import FORMAT_VERSION, DamagedPackError, Store, parts_of, write_pack


class Fetched(NamedTuple):
    """What can be loaded for some items without the model or the GPU."""

    rows: Tensor
    """The encoded rows of the distinct items that are cached."""
    inputs: list[Any]
    """The model's inputs for the distinct items that are not cached."""
    order: Ints
    """Each requested item's index into the rows followed by the inputs."""


class Features:
    """One kind of feature for a list of episodes. Indexing it with items gives their tokens.

    With a cache, uncached features are quantised like cached ones, so no result depends on what is cached.
    """

    def __init__(self, kind: FeatureKind, episodes: Sequence[Episode], cache: Path | None) -> None:
        self.kind = kind
        self._episodes = episodes
        self._cache = cache

    @cached_property
    def folders(self) -> list[Path]:
        """Each episode's folder in the cache. The list is empty without a cache."""
        if self._cache is None:
            return []
        folder = self._cache / key_of(FORMAT_VERSION, self.kind.key())
        return [folder / self.kind.episode_key(episode) for episode in self._episodes]

    @cached_property
    def store(self) -> Store:
        """The index of the cached packs, which is read on first use."""
        # The key needs the weights, which a mere estimate should not have to download.
        return Store(self.folders if self._cache and self._cache.is_dir() else [], self.kind.codec.row_bytes)

    def look_again(self) -> None:
        """Drop the index, so that the next read finds the packs that have been written since."""
        self.__dict__.pop("store", None)

    def holds(self, items: Ints) -> Bools:
        """Mark the items that are cached."""
        return self.store.holds(items)

    def fetch(self, items: Ints) -> Fetched:
        """Read the cached items, and load the others' inputs. Several threads may do this at once."""
        distinct, which = np.unique(items, return_inverse=True)
        store = self.store
        cached = store.holds(distinct)
        try:
            rows = store.rows(distinct[cached])
        except DamagedPackError:  # That pack is gone now, so its items are encoded on the fly.
            self.look_again()
            return self.fetch(items)
        place = np.argsort(np.argsort(~cached, kind="stable"))
        return Fetched(rows, self.inputs(distinct[~cached]), place[which])

    def inputs(self, items: Ints) -> list[Any]:
        """Load the model's input for each item."""
        parts = (part.tolist() for part in parts_of(items))
        return [self.kind.inputs(self._episodes[episode], t, other) for episode, t, other in zip(*parts, strict=True)]

    def finish(self, fetched: Fetched) -> Tensor:
        """Decode or compute what was fetched, and return tokens [items, tokens, width] on the run's device."""
        codec = self.kind.codec
        device = accelerator().device
        parts = [codec.decode(on_device(fetched.rows))] if len(fetched.rows) else []
        for tokens in map(self.kind.compute, self._calls(fetched.inputs)):
            parts.append(codec.decode(codec.encode(tokens)) if self._cache else tokens)
        if not parts:
            return torch.empty(0, codec.tokens, codec.width, device=device)
        return (torch.cat(parts) if len(parts) > 1 else parts[0])[on_device(fetched.order)]

    def __getitem__(self, items: Ints) -> Tensor:
        return self.finish(self.fetch(items))

    def write(self, items: Ints, inputs: list[Any]) -> None:
        """Encode items of one episode into the cache."""
        rows = torch.cat([self.kind.codec.encode(self.kind.compute(call)).cpu() for call in self._calls(inputs)])
        write_pack(self.folders[parts_of(items)[0][0]], items, rows.numpy())

    def _calls(self, inputs: list[Any]) -> list[list[Any]]:
        return [inputs[i : i + self.kind.per_call] for i in range(0, len(inputs), self.kind.per_call)]
