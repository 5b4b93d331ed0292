"""Deciding what the cache should hold within its budget, and filling it."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pave_core.arrays import Bools, Floats, Ints
from pave_core.io.files import Model, user_path
from pave_core.io.progress import console, track
from pave_train.compute.processes import accelerator, my_share, on_main
from pave_train.features.ahead import ahead, reader_threads
from pave_train.features.reader import Features
from pave_train.features.store import INDEX_BYTES, PACK_BYTES, parts_of
from pave_train.presets.training import CacheSettings

ACTOR_SHARE = 0.98
"""The share of the budget that the actor's features may fill. The critics' save far more time for each byte."""
_OVERHEAD_BYTES = 256
"""An item's worst-case overhead: the header and index of a pack that holds nothing else."""
_SPARE_DISK_GB = 40
"""The disk space that stays free, enough for two checkpoints, an actor and a bundle at the paper's size."""
_SMALL_NEED_GB = 4
"""Features that need less than this in total may use half of the free disk space, however little that is."""
_MOST_IN_A_PACK = 256


class Want(NamedTuple):
    """The distinct items of one kind of feature that a run needs, and how often it will ask for each."""

    features: Features
    items: Ints
    uses: Floats


class Estimate(Model):
    """What a run needs of the cache."""

    items: int
    needed_gb: float
    """The size of all the run's items."""
    cached_gb: float
    """The size of the run's items that are already cached."""
    adding_gb: float
    others_gb: float
    """The size of everything else in the cache's folder."""
    budget_gb: float
    hit_share: float
    """The share of the run's encoder passes that the cache will save once it is filled."""

    def __str__(self) -> str:
        text = (
            f"{self.items:,} items need {size(self.needed_gb)}, of which {size(self.cached_gb)} are cached; "
            f"with {size(self.adding_gb)} more, it answers {self.hit_share:.1%} of the encoder's passes"
        )
        limit = f"the budget of {self.budget_gb:g} GB, of which other features take {size(self.others_gb)}"
        return text + (
            f". The rest are encoded on the fly, to keep to the free disk and {limit}" if self.hit_share < 1 else ""
        )


def size(gigabytes: float) -> str:
    """Format a size in GB, or in MB if it is below 1 GB."""
    return f"{gigabytes:,.1f} GB" if gigabytes >= 1 else f"{1e3 * gigabytes:.1f} MB"


def cache_folder(settings: CacheSettings, usual: Path) -> Path | None:
    """Return the folder that the settings name, or else `usual`. Return None if the budget is 0."""
    return (user_path(settings.folder) if settings.folder else usual) if settings.budget_gb else None


def choose(uses: Floats, sizes_bytes: Floats | Ints, room_bytes: float) -> Bools:
    """Mark the items that save the most encoder passes for each byte, as many as fit in `room_bytes`."""
    order = np.argsort(-uses / sizes_bytes, kind="stable")
    chosen = np.zeros(len(uses), bool)
    chosen[order] = np.cumsum(sizes_bytes[order]) <= room_bytes
    return chosen


def folder_bytes(folder: Path) -> int:
    """Return the total size of the packs under a folder."""
    return sum(path.stat().st_size for path in folder.rglob("[!.]*.safetensors"))


def plan(wants: Sequence[Want], folder: Path, budget_gb: float, share: float = 1) -> tuple[Estimate, list[Ints]]:
    """Return an estimate, and for each want the items to add to the cache. Nothing is ever evicted.

    The folder may grow to `share` of `budget_gb`, as far as the free disk space allows.
    """
    used = folder_bytes(folder)
    free = shutil.disk_usage(next(path for path in (folder, *folder.absolute().parents) if path.exists())).free
    uses = np.concatenate([want.uses for want in wants])
    sizes = np.concatenate(
        [np.full(len(want.items), want.features.kind.codec.row_bytes + INDEX_BYTES) for want in wants]
    )
    cached = np.concatenate([want.features.holds(want.items) for want in wants])
    spare = min(_SPARE_DISK_GB * 1e9, free / 2 if sizes.sum() < _SMALL_NEED_GB * 1e9 else np.inf)
    room = min(share * budget_gb * 1e9 - used, free - spare)
    adding = np.zeros(len(uses), bool)
    adding[~cached] = choose(uses[~cached], sizes[~cached] + _OVERHEAD_BYTES, room)
    estimate = Estimate(
        items=len(uses),
        needed_gb=sizes.sum() / 1e9,
        cached_gb=sizes[cached].sum() / 1e9,
        adding_gb=sizes[adding].sum() / 1e9,
        others_gb=max(used - sizes[cached].sum(), 0) / 1e9,
        budget_gb=budget_gb,
        hit_share=1 - uses[~(cached | adding)].sum() / max(uses.sum(), 1e-9),
    )
    by_want = np.split(adding, np.cumsum([len(want.items) for want in wants])[:-1])
    return estimate, [want.items[chosen] for want, chosen in zip(wants, by_want, strict=True)]


def fill(wants: Sequence[Want], folder: Path | None, budget_gb: float, share: float = 1) -> None:
    """Encode the missing items that fit in `share` of the budget. All of a run's processes share the work."""
    if folder is None:
        return
    estimate, additions = on_main(lambda: plan(wants, folder, budget_gb, share))
    if estimate.adding_gb or estimate.hit_share < 1:
        console.print(f"Feature cache {folder}: {estimate}")
    for want, items in zip(wants, additions, strict=True):
        if len(items):
            _write(want.features, items)
            # One kind at a time, since a later one may be derived from an earlier.
            accelerator().wait_for_everyone()
            want.features.look_again()


def _write(features: Features, items: Ints) -> None:
    count = int(np.clip(PACK_BYTES // features.kind.codec.row_bytes, 1, _MOST_IN_A_PACK))
    by_episode = np.split(items, np.flatnonzero(np.diff(parts_of(items)[0])) + 1)
    packs = my_share([part[i : i + count] for part in by_episode for i in range(0, len(part), count)])
    decoded = ahead(lambda pack: (pack, features.inputs(pack)), packs, reader_threads())
    for pack, inputs in track(decoded, f"Encoding {features.kind.title}", len(packs)):
        features.write(pack, inputs)


def prune(folder: Path, keep: set[Path]) -> int:
    """Delete packs outside the episode folders in `keep`, and killed runs' partial files. Return the bytes freed."""
    stale = [path for path in folder.glob("*/*/[!.]*.safetensors") if path.parent not in keep]
    stale += [*folder.glob("*/*/.partial-*"), *folder.glob("*/*/.tmp*")]
    stale = [path for path in stale if all(len(name) == 16 for name in path.parts[-3:-1])]
    freed = sum(path.stat().st_size for path in stale)
    for path in stale:
        path.unlink()
    for each in [*{path.parent for path in stale}, *{path.parent.parent for path in stale}]:
        if not any(each.iterdir()):
            each.rmdir()
    return freed
