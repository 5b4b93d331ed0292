"""The host's time for an update at the paper's depth, which is what a fast GPU would wait for.

The model has all of the paper's layers, and so makes all of its calls, but is so narrow that they compute next to
nothing. What little they do compute counts against the larger passes.
"""

from __future__ import annotations

from pathlib import Path

import torch

from pave_core.io.files import Model
from pave_core.io.progress import track
from pave_train.perf.stand_ins import random_paper
from pave_train.perf.training_rig import TrainingRig, brief, timed
from pave_train.presets.training import Compute
from pave_train.training.memory import ON_A_CPU, Footprint, Passes
from pave_train.training.trainer import Trainer, example_batch, pass_count

GPUS_GB = (24, 80)
"""The GPU memory sizes that passes are chosen for. They are as advertised, which is in GiB."""
_DRIVER_BYTES = 700 * 10**6
"""The GPU memory that the driver and CUDA's context take before a run begins."""
_TIMED_UPDATES = 2
_NARROW = [
    "encoder={image_size_px: 16, layers: 1, width: 24, heads: 1, mlp_width: 24}",
    "language={width: 16, heads: 2, kv_heads: 1, mlp_width: 16, lora_rank: 2, vocabulary: null, placeholder_id: 0}",
    "language={placeholders: 1, prompt_length: 8, template: '<start> {instruction}'}",
    "decoder={width: 8, heads: 1, mlp_width: 8, state_width: 8, queries: 1}",
    "prediction.hidden_width=8",
]


class HostTime(Model):
    """The host's time for one way to divide the paper's batch into passes."""

    gpu_gb: int | None
    """The GPU memory that the passes were chosen for. None for the baseline, which has the passes of a CPU."""
    micro_batch: int
    checkpointing: str
    passes: int
    ms_a_sample: float
    share: float
    """The time as a share of the baseline's."""

    def __str__(self) -> str:
        return (
            f"{self.ms_a_sample:.1f} ms a sample, {self.share:.2f} of the baseline: "
            f"{self.passes} passes of up to {self.micro_batch}, checkpointing {self.checkpointing}"
        )


def chosen_passes(folder: Path) -> dict[int, Passes]:
    """Return the passes that the trainer chooses for the whole `paper` preset, for each size in `GPUS_GB`."""
    paper = random_paper()
    wide = TrainingRig(folder, brief(random_paper(1 / 24), 1, 1))  # One layer gives a sample the same shapes.
    example = example_batch(wide.sampler, wide.batches(cached=False))
    with torch.device("meta"):
        actor = wide.actor(paper)
    footprint = Footprint(actor, example, bf16=True, processes=1)
    return {gb: footprint.choose(Compute(), gb * 2**30 - _DRIVER_BYTES, paper.base.batch_size) for gb in GPUS_GB}


def host_times(folder: Path, chosen: dict[int, Passes]) -> tuple[HostTime, ...]:
    """Time the baseline and then each choice, in turns, with the real trainer, cache and optimiser."""
    paper = random_paper()
    batch = paper.base.batch_size
    rig = TrainingRig(folder, brief(paper.changed(_NARROW), batch, _TIMED_UPDATES))
    rig.fill_cache()
    ways: dict[int | None, Passes] = {None: ON_A_CPU}
    ways.update(chosen.items())
    runs = {
        gb: Trainer(rig.actor(), rig.sampler, rig.batches(), Compute.model_validate(way._asdict())).updates()
        for gb, way in ways.items()
    }
    turns = track(range(1 + _TIMED_UPDATES), "Timing the host", 1 + _TIMED_UPDATES)
    seconds = [{gb: timed(run.__next__) for gb, run in runs.items()} for _ in turns]
    update_s = {gb: min(turn[gb] for turn in seconds[1:]) for gb in ways}
    return tuple(
        HostTime(
            gpu_gb=gb,
            micro_batch=way.micro_batch,
            checkpointing=way.checkpointing,
            passes=pass_count(batch, way.micro_batch, 1),
            ms_a_sample=1e3 * update_s[gb] / batch,
            share=update_s[gb] / update_s[None],
        )
        for gb, way in ways.items()
    )
