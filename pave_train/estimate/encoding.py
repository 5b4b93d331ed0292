"""Timing the frozen encoders, and standing in for a cache that has not been filled yet."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pave_core.arrays import Bools, Ints
from pave_train.compute.devices import host_buffer
from pave_train.compute.processes import accelerator
from pave_train.features.cache import Want, plan
from pave_train.features.store import Store


class EncodingCost(NamedTuple):
    """The time and disk space needed for the features that are not cached yet."""

    seconds: float
    gigabytes: float


class FullStore(Store):
    """A store that returns the same real row for every item, so that updates can be timed as with a full cache."""

    def __init__(self, row: Tensor) -> None:
        super().__init__([], len(row))
        self._row = row

    @property
    def in_memory(self) -> bool:
        return True

    def holds(self, items: Ints) -> Bools:
        return np.ones(len(items), bool)

    def rows(self, items: Ints) -> Tensor:
        return host_buffer(len(items), len(self._row)).copy_(self._row)


def encoding_cost(wants: Sequence[Want], cache: Path | None, budget_gb: float, share: float = 1) -> EncodingCost:
    """Estimate the cost of filling the cache, and of encoding on the fly the features that do not fit.

    As a side effect, the store of each want that has items is replaced by a `FullStore`.

    Args:
        wants: The features that training will read.
        cache: The cache's folder, or None if nothing is cached.
        budget_gb: The cache's budget of disk space.
        share: The share of the budget up to which the cache may be filled.
    """
    additions = [want.items[:0] for want in wants]
    gigabytes = 0.0
    if cache is not None:
        estimate, additions = plan(wants, cache, budget_gb, share)
        gigabytes = estimate.adding_gb
    seconds = 0.0
    for want, added in zip(wants, additions, strict=True):
        if not len(want.items):
            continue
        missing = ~want.features.holds(want.items)
        if missing.any():
            on_the_fly = want.uses[missing & ~np.isin(want.items, added)].sum()
            _encode_some(want)  # This first call loads the encoder, so it is not timed.
            started = time.perf_counter()
            rows = _encode_some(want)
            seconds += (time.perf_counter() - started) / len(rows) * (len(added) + on_the_fly)
        else:
            rows = want.features.store.rows(want.items[:1])
        want.features.store = FullStore(rows[0])
    return EncodingCost(seconds / accelerator().num_processes, gigabytes)


def _encode_some(want: Want) -> Tensor:
    kind = want.features.kind
    tokens = kind.compute(want.features.inputs(want.items[: kind.per_call]))
    return kind.codec.encode(tokens).cpu()
