"""Checking that PyTorch can use the GPU, and copying to it without blocking."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from pave_core.errors import PaveError
from pave_core.runtimes import has_nvidia_gpu


def has_usable_gpu() -> bool:
    """Return whether PyTorch has a GPU.

    An NVIDIA GPU that it cannot use raises `PaveError`, since a round on the CPU instead could take weeks.
    """
    usable = torch.cuda.is_available()
    if not usable and has_nvidia_gpu():
        built_for = f"is built for CUDA {torch.version.cuda}" if torch.version.cuda else "is built without CUDA"
        raise _unusable(f"it {built_for}, and finds no driver for that")
    return usable


def check_kernels(device: torch.device) -> None:
    """Refuse a GPU that is too old or too new for this build, which shows only when a kernel runs."""
    try:
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        raise _unusable(str(error).splitlines()[0]) from None


def _unusable(cause: str) -> PaveError:
    return PaveError(
        f"this computer has an NVIDIA GPU that torch {torch.__version__} cannot use: {cause}. Install the build for "
        "the CUDA version that nvidia-smi shows, from pytorch.org; or compute on the CPU, with CUDA_VISIBLE_DEVICES=-1"
    )


def host_buffer(rows: int, row_bytes: int) -> Tensor:
    """Return a uint8 buffer [rows, row_bytes] to read into. With a GPU it is pinned, from PyTorch's pool."""
    return torch.empty(rows, row_bytes, dtype=torch.uint8, pin_memory=torch.cuda.is_available())


def upload(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Queue a copy of `values` to the device, and return without waiting for it.

    The values are pinned first, since a copy from pageable memory would wait for all of the GPU's queued work.
    """
    tensor = torch.as_tensor(values)
    if device.type == "cuda":
        # A pinned slice keeps its strides, and the copy would then make it contiguous in pageable memory.
        tensor = tensor.contiguous().pin_memory()
    return tensor.to(device, non_blocking=True)
