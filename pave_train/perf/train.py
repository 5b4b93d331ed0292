"""Timing the `paper` preset's trainer with a full feature cache, against the same trainer with none."""

from __future__ import annotations

import resource
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from pave_core.io.files import Model
from pave_core.io.progress import track
from pave_train.compute.processes import accelerator, autocast, hardware, uses_bf16
from pave_train.features.cache import ACTOR_SHARE, choose
from pave_train.models.actor import Actor, Deployed
from pave_train.models.encoders import load_encoder
from pave_train.perf.host_time import HostTime, chosen_passes, host_times
from pave_train.perf.stand_ins import random_paper
from pave_train.perf.training_rig import TrainingRig, brief, timed
from pave_train.presets import Preset, load_preset
from pave_train.training.samples.pool import Draw
from pave_train.training.trainer import Trainer

DISK_GB = 200
DEMONSTRATIONS = 120
ROLLOUTS = 150
FRAMES, PAIRS = 36_418, 32_698 + 136_552
"""The frames and pairs in `DEMONSTRATIONS` episodes, by the paper's Table 8. Rollouts are taken to be as long."""


class Expected(Model):
    """The cache's expected benefit for one S1 task with `DISK_GB` of disk, worked out from the measured times."""

    needed_gb: float
    hit_share: float
    gain: float
    """The speed-up over training without a cache, counting the time to fill it."""


class TrainingSpeed(Model):
    """The output of `pave bench train`."""

    ratio: float
    cached_samples_per_s: float
    uncached_samples_per_s: float
    hardware: str
    precision: str
    checkpointing: str
    layers: tuple[int, int, int]
    """The numbers of layers of the encoder, the backbone and the decoder."""
    tokens: int
    samples: int
    update_s: float
    """The time of one update with the cache."""
    batch: int
    sampling_s: float
    peak_memory_gb: float
    """The peak memory of the GPU if there is one, and otherwise of the process."""
    fill_s_per_frame: float
    bytes_per_frame: int
    """The cache's size for one frame: its own tokens and those of its five pairs."""
    base: Expected
    third_round: Expected
    hours_a_round: float | None
    """The hours that this device takes for a round's actor updates with a full cache. None unless at full depth."""
    host: tuple[HostTime, ...]

    def __str__(self) -> str:
        def expected(case: Expected) -> str:
            return f"{case.gain} times; it needs {case.needed_gb:.0f} GB, and {case.hit_share:.0%} of passes are cached"

        layers = "{} encoder, {} backbone and {} decoder layers".format(*self.layers)
        lines = {
            "Model": f"{layers}, {self.tokens} tokens a sample",
            "On": f"{self.hardware}, {self.precision}, {self.checkpointing} checkpointing",
            "With the cache": f"{self.cached_samples_per_s:.3g} samples/s over {self.samples} samples",
            "Without": f"{self.uncached_samples_per_s:.3g} samples/s",
            "Ratio": f"{self.ratio} (above 1 is better; aim: at least 2, goal 3)",
            "The cache": f"{self.bytes_per_frame / 1e6:.2f} MB and {self.fill_s_per_frame:.3g} s to fill, a frame",
            f"With {DISK_GB} GB, base": expected(self.base),
            "  and round 3": expected(self.third_round),
            "One update": f"{self.update_s:.3g} s for a batch of {self.batch}",
            "One sampling call": f"{self.sampling_s:.3g} s",
            "Peak memory": f"{self.peak_memory_gb:.1f} GB",
            "A round": f"{self.hours_a_round} hours for the actor" if self.hours_a_round else "",
        }
        lines |= {f"Host, {f'{row.gpu_gb} GB' if row.gpu_gb else 'baseline'}": str(row) for row in self.host}
        return "\n".join(f"{name:<20}{text}" for name, text in lines.items() if text)


class _Costs(NamedTuple):
    cached_s: float
    uncached_s: float
    """The time for one sample without the cache, as `cached_s` is with it."""
    item_s: float
    frame_bytes: int
    pair_bytes: int


def bench_train(
    folder: Path, depth: float, batch: int | None, updates: int, changes: Sequence[str], host: bool = True
) -> TrainingSpeed:
    """Time `updates` updates of the `paper` preset with a full feature cache and with none.

    Both trainers share one actor, and take the same batches in turn. `depth` is the share of the paper's layers, and
    `host` asks to time the host at the paper's depth too.
    """
    on_gpu = accelerator().device.type == "cuda"
    batch = batch or (32 if on_gpu else 1)
    preset = brief(random_paper(depth), batch, updates).changed(changes)
    rig = TrainingRig(folder, preset)
    item_s = rig.fill_cache()
    actor = rig.actor()
    sampler = rig.sampler
    interface = rig.interface
    cached = rig.batches()
    uncached = rig.batches(cached=False)
    trainers = [Trainer(actor, sampler, cached, preset.compute)]
    passes = trainers[0].passes
    trainers.append(Trainer(actor, sampler, uncached, preset.compute.model_copy(update=passes._asdict())))
    trainers[1].optimiser = trainers[0].optimiser
    runs = [trainer.updates() for trainer in trainers]
    times_s = []
    for _ in track(range(updates + 1), "Training", updates + 1):
        rig.forget_pages()
        times_s.append([timed(run.__next__) for run in runs])
    cached_s, uncached_s = (np.sum(times_s[1:], 0) / (updates * batch)).tolist()
    peak = torch.cuda.max_memory_allocated() if on_gpu else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    del trainers, runs, uncached

    costs = _Costs(
        cached_s=cached_s,
        uncached_s=uncached_s,
        item_s=item_s,
        frame_bytes=cached.frames.kind.codec.row_bytes,
        pair_bytes=cached.targets.kind.codec.row_bytes,
    )
    pairs = 1 + preset.masks.anchor_count
    draw = sampler.draw(0)
    round_samples = preset.retrain.steps * preset.retrain.batch_size
    return TrainingSpeed(
        ratio=round(uncached_s / cached_s, 2),
        cached_samples_per_s=1 / cached_s,
        uncached_samples_per_s=1 / uncached_s,
        hardware=hardware(),
        precision="bf16" if uses_bf16(preset.compute.precision) else "fp32",
        checkpointing=passes.checkpointing,
        layers=(preset.encoder.layers, preset.language.layers, preset.decoder.layers),
        tokens=actor.projector.tokens + int(draw.placeholder_index.max()) + 1,
        samples=updates * batch,
        update_s=cached_s * batch,
        batch=batch,
        sampling_s=_sampling_s(actor, preset, draw, len(interface.cameras)),
        peak_memory_gb=peak / 1e9,
        fill_s_per_frame=(1 + pairs) * item_s,
        bytes_per_frame=costs.frame_bytes + pairs * costs.pair_bytes,
        base=expected_gain(costs, 0, load_preset("paper")),
        third_round=expected_gain(costs, ROLLOUTS, load_preset("paper")),
        hours_a_round=round(round_samples * cached_s / 3600, 1) if depth == 1 else None,
        host=host_times(folder, chosen_passes(folder)) if host else (),
    )


def expected_gain(costs: _Costs, rollouts: int, preset: Preset) -> Expected:
    """Estimate the cache's benefit for the base if `rollouts` is 0, and otherwise for a round with that many.

    The base starts with an empty cache. A round starts with the base's cache, and adds what fits.
    """
    schedule, share = (preset.retrain, preset.demonstration_share) if rollouts else (preset.base, 1)
    room = ACTOR_SHARE * DISK_GB * 1e9
    needed = 0
    hit_share = 0.0
    added = 0
    pools = [(DEMONSTRATIONS, share), (rollouts, 1 - share)] if rollouts else [(DEMONSTRATIONS, share)]
    for episodes, drawn in pools:
        counts = [round(count * episodes / DEMONSTRATIONS) for count in (FRAMES, PAIRS)]
        sizes = np.repeat([costs.frame_bytes, costs.pair_bytes], counts)
        chosen = choose(np.ones(len(sizes)), sizes, room)
        room = room - sizes[chosen].sum()
        needed = needed + sizes.sum()
        added = int(chosen.sum())
        hit_share += drawn * chosen.mean()
    sample_s = costs.cached_s + (1 - hit_share) * (costs.uncached_s - costs.cached_s)
    sample_s += added * costs.item_s / (schedule.steps * schedule.batch_size)
    return Expected(needed_gb=needed / 1e9, hit_share=hit_share, gain=round(costs.uncached_s / sample_s, 2))


def _sampling_s(actor: Actor, preset: Preset, draw: Draw, views: int) -> float:
    """Return the time from images to a chunk. A GPU gets one call to warm up."""
    device = accelerator().device
    size_px = preset.encoder.image_size_px
    model = Deployed(load_encoder(preset.encoder), actor).to(device).eval()
    inputs = [255 * torch.rand(1, views, size_px, size_px, 3, device=device)]
    inputs += [
        torch.tensor(x[:1], device=device) for x in (draw.state, draw.token_ids, draw.placeholder_index, draw.noise)
    ]
    with torch.no_grad(), autocast(preset.compute.precision):
        return min(timed(lambda: model(*inputs).cpu()) for _ in range(1 + (device.type == "cuda")))
