"""`pave doctor`'s checks of a workstation: torch, the preset's weights, OpenGL and rsync."""

from __future__ import annotations

import shutil
from collections.abc import Iterator

import torch

from pave_core.errors import PaveError
from pave_core.profile import load_profile
from pave_ops.doctor.findings import Finding, Patient, Verdict, judged, tried
from pave_train.compute.devices import check_kernels, has_usable_gpu
from pave_train.models.weights.sources import MODEL_FILES, TOKENIZER_FILES, at_hand
from pave_train.presets import load_preset
from pave_train.presets.models import RANDOM
from pave_train.workspace.folders import DEMO_PROFILE

_LEAST_GPU_GB = 23


def checks(patient: Patient) -> Iterator[Finding]:
    """Yield a finding for each check of the workstation. Weights are looked for, but never downloaded."""
    yield tried("torch", _compute, "install a CUDA build that this driver and GPU support; see pytorch.org")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [torch.cuda.get_device_properties(i) for i in range(count)]
    preset = load_preset(patient.preset)
    if gpus:
        least_gb = min(gpu.total_memory for gpu in gpus) / 1e9
        small = f"{least_gb:.0f} GB, and the paper's size needs 24" if least_gb < _LEAST_GPU_GB else ""
        yield judged("GPU memory", small, "use --preset small", f"{least_gb:.0f} GB", Verdict.WARNING)
    text = preset.critic.text
    encoders = (preset.encoder, preset.targets, preset.critic_encoder)
    models = [*(each.weights for each in (*encoders, preset.language)), text.weights if text else None]
    sources = {preset.language.tokenizer: TOKENIZER_FILES} | dict.fromkeys(models, MODEL_FILES)
    absent = [source for source, files in sources.items() if source and source != RANDOM and not at_hand(source, files)]
    remedy = "the first round downloads them; gated ones need `hf auth login`. Offline, see docs/how-to/train.md"
    fault = f"not on this computer yet: {', '.join(absent)}" if absent else ""
    yield judged("weights", fault, remedy, f"all that {preset.name} needs are here", Verdict.WARNING)
    yield tried("twin", _render, "only the twin needs it; run: make demo", Verdict.WARNING)
    fault = "it is not installed" if shutil.which("rsync") is None else ""
    yield judged("rsync", fault, "`pave sync` needs it: sudo apt-get install rsync", "found", Verdict.WARNING)


def _compute() -> str:
    """Run a kernel on each GPU, since a build that finds a GPU may have no kernels for it."""
    count = torch.cuda.device_count() if has_usable_gpu() else 0
    for index in range(count):
        check_kernels(torch.device("cuda", index))
    return f"{torch.__version__}, with {count} GPUs"


def _render() -> str:
    try:
        from pave_sim.twin import Twin
    except ModuleNotFoundError as error:
        raise PaveError(f"{error.name} is not installed") from None
    Twin(load_profile(DEMO_PROFILE)).jpeg("head")
    return "it renders"
