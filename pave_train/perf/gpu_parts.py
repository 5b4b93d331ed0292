"""What `pave bench gpu` measures. Each function runs in a process of its own."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import mean

import torch

from pave_core.io.files import Model
from pave_core.policy import Policy
from pave_core.runtimes import Runtime, seconds_of
from pave_core.runtimes.inputs import GraphInputs
from pave_core.runtimes.tensorrt import Fusion, TensorRtRuntime
from pave_core.runtimes.timing import Timing
from pave_train.compute.processes import accelerator, uses_bf16
from pave_train.perf.eager import load_eager
from pave_train.perf.training_rig import TrainingRig, brief, timed
from pave_train.presets import Preset
from pave_train.training.trainer import Trainer

ROBOT = "libero"
"""The profile that is measured, because it has the two views of the paper's Table 5."""
_TIMED_S = 3
_MOST_CALLS = 200


class Inference(Timing):
    """The measurements of one way to compute a chunk."""

    description: str
    gpu_gb: float | None
    """The GPU memory that it takes, without CUDA's own context."""
    share_of_limit: float | None = None
    """The distance from the reference as a share of the limit. None for the eager model, the reference's source."""
    attention: dict[str, Fusion] | None = None

    def __str__(self) -> str:
        lines = [self.description, super().__str__()]
        if self.gpu_gb is not None:
            lines.append(f"{self.gpu_gb:.2f} GB of the GPU")
        if self.share_of_limit is not None:
            lines.append(f"{self.share_of_limit:.2g} of the allowed distance from the reference")
        lines += [
            f"{part}: {fused} of {count} attentions fused" for part, (fused, count) in (self.attention or {}).items()
        ]
        return "\n".join(lines)


class Training(Model):
    """The measurements of the trainer with a full feature cache that is read from the disk."""

    batch: int
    micro_batch: int
    checkpointing: str
    precision: str
    samples_per_s: float
    gpu_gb: float | None
    busy_share: float | None
    """The share of the time in which the GPU ran a kernel, according to nvidia-smi."""

    def __str__(self) -> str:
        lines = [
            f"batches of {self.batch} in passes of up to {self.micro_batch}, checkpointing {self.checkpointing}",
            f"{self.samples_per_s:.3g} samples/s in {self.precision}",
        ]
        if self.gpu_gb is not None:
            lines.append(f"{self.gpu_gb:.1f} GB of the GPU")
        if self.busy_share is not None:
            lines.append(f"the GPU is busy {self.busy_share:.0%} of the time")
        return "\n".join(lines)


def eager(preset: Preset, bundle: Path) -> Inference:
    """Write the bundle for the runtimes, and time the modules that it came from."""
    free_bytes = _free_bytes()
    return _inference(*load_eager(preset, ROBOT, bundle), free_bytes)


def runtime(name: str, bundle: Path, precision: str | None) -> Inference:
    """Load the bundle as the policy node does, so that a miss of its reference is an error, and time it."""
    free_bytes = _free_bytes()
    with closing(Policy(bundle, runtime=name, precision=precision)) as policy:
        found = _inference(policy.runtime, policy.inputs_of(policy.reference[0]), free_bytes)
        attention = policy.runtime.fusion() if isinstance(policy.runtime, TensorRtRuntime) else None
    return found.model_copy(update={"share_of_limit": policy.agreement.share_of_limit, "attention": attention})


def trainer(preset: Preset, folder: Path) -> Training:
    """Time the trainer, with the preset's own batch size on a GPU and with single samples on a CPU."""
    on_gpu = accelerator().device.type == "cuda"
    batch, updates = (preset.base.batch_size, 5) if on_gpu else (1, 1)
    rig = TrainingRig(folder, brief(preset, batch, updates))
    rig.fill_cache()
    own = Trainer(rig.actor(), rig.sampler, rig.batches(), preset.compute)
    run = own.updates()
    next(run)

    def finish() -> None:
        rig.forget_pages()
        for _ in run:
            rig.forget_pages()

    with busy_samples(f"GPU-{torch.cuda.get_device_properties().uuid}" if on_gpu else None) as busy:
        seconds = timed(finish)
    return Training(
        batch=batch,
        micro_batch=own.passes.micro_batch,
        checkpointing=own.passes.checkpointing,
        precision="bf16" if uses_bf16(preset.compute.precision) else "fp32",
        samples_per_s=batch * updates / seconds,
        gpu_gb=torch.cuda.max_memory_reserved() / 1e9 if on_gpu else None,
        busy_share=mean(busy) if busy else None,
    )


@contextmanager
def busy_samples(gpu: str | None) -> Iterator[list[float]]:
    """Yield a list that afterwards holds the GPU's busy share for each tenth of a second, where nvidia-smi knows it."""
    shares: list[float] = []
    if gpu is None or shutil.which("nvidia-smi") is None:
        yield shares
        return
    query = ["nvidia-smi", f"--id={gpu}", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "-lms", "100"]
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield shares
        finally:
            process.terminate()
        shares += [int(line) / 100 for line in process.communicate()[0].splitlines() if line.strip().isdigit()]


def _inference(loaded: Runtime, inputs: GraphInputs, free_bytes: int | None) -> Inference:
    call = partial(loaded.run, inputs)
    calls = min(max(round(_TIMED_S / seconds_of(call)), 2), _MOST_CALLS)
    seconds = [seconds_of(call) for _ in range(calls)]
    left_bytes = _free_bytes()
    timing = Timing.of(seconds, [loaded.stage_seconds(inputs) for _ in range(1 + calls // 10)])
    gpu_gb = None if free_bytes is None or left_bytes is None else (free_bytes - left_bytes) / 1e9
    return Inference(**timing.model_dump(), description=loaded.description, gpu_gb=gpu_gb)


def _free_bytes() -> int | None:
    return torch.cuda.mem_get_info()[0] if torch.cuda.is_available() else None
