"""An actor with random weights, and a made-up episode of the S1 to train it on."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path

import torch

from pave_core.errors import PaveError
from pave_core.profile import load_profile
from pave_train.compute.processes import accelerator
from pave_train.data.convert.conversion import convert
from pave_train.data.convert.tags import Tags
from pave_train.data.dataset import open_dataset
from pave_train.features.cache import fill, plan
from pave_train.models.actor import Actor
from pave_train.models.vocabulary import make_tokenizer
from pave_train.perf.s1_bags import write_s1_bag
from pave_train.perf.stand_ins import INSTRUCTION
from pave_train.presets import Preset
from pave_train.training.checkpoint import new_actor
from pave_train.training.interface import fit_interface
from pave_train.training.samples.batches import Batches
from pave_train.training.samples.sampler import make_sampler

_EPISODE_S = 10


def brief(preset: Preset, batch: int, updates: int) -> Preset:
    """Return the preset with a base of one warm-up update and `updates` more, and with nothing held out."""
    own = ["validation_share=0", "condition_dropout=0", f"base.batch_size={batch}", f"base.steps={updates + 1}"]
    return preset.changed(own)


class TrainingRig:
    """The real sampler, cache and batches, on a made-up episode. Rigs in one folder share that episode."""

    def __init__(self, folder: Path, preset: Preset) -> None:
        if accelerator().num_processes > 1:
            raise PaveError("the benchmark measures one process; run it without torchrun")
        profile = load_profile("s1")
        if not (folder / "dataset").exists():
            write_s1_bag(folder / "bag", _EPISODE_S)
            tags = Tags(task=INSTRUCTION, source="demonstration", outcome="success")
            convert([folder / "bag"], profile, folder / "dataset", tags=tags).check()
        self.preset = preset
        self.cache = folder / "features"
        self._episodes = list(open_dataset(folder / "dataset"))
        self._tokenizer, prompt = make_tokenizer(preset.language, [INSTRUCTION])
        self.interface = fit_interface(profile, self._episodes, preset, prompt)
        self.sampler = make_sampler(self._episodes, [False], {}, preset, 0, self.interface, self._tokenizer)

    def batches(self, cached: bool = True) -> Batches:
        """Return batches that have not loaded the encoder, as those of a run with a full cache never do."""
        return Batches(self.preset, self.interface.cameras, self._episodes, self.cache if cached else None)

    def fill_cache(self) -> float:
        """Fill the feature cache, and return the seconds that it took for each item."""
        batches = self.batches()
        budget_gb = self.preset.cache.budget_gb
        wants = self.sampler.wants(batches)
        estimate, _ = plan(wants, self.cache, budget_gb)
        if estimate.hit_share < 1:
            raise PaveError(
                f"{self.cache.parent}: too small for a cache of {estimate.needed_gb:.1f} GB; name another with --folder"
            )
        batches.targets[wants[-1].items[:1]]  # Load the encoder now, so that it is not timed.
        return timed(lambda: fill(wants, self.cache, budget_gb)) / estimate.items

    def actor(self, preset: Preset | None = None) -> Actor:
        """Return a new actor as a round trains it, with a frozen projector. Another preset may change its depth."""
        torch.manual_seed(0)
        actor = new_actor(preset or self.preset, self.interface, self._tokenizer)
        actor.projector.requires_grad_(False)
        return actor

    def forget_pages(self) -> None:
        """Drop the cache's files from the page cache, since a real cache is far larger than memory."""
        for path in self.cache.rglob("*.safetensors"):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def timed(work: Callable[[], object]) -> float:
    """Run `work`, and return the seconds until the device has finished it."""
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started
