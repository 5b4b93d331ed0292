"""The processes of one run: this one alone, or those that `torchrun` started, on one machine or several."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import cache
from typing import TypeVar, cast

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.utils import broadcast_object_list, check_cuda_p2p_ib_support

from pave_core.errors import PaveError
from pave_core.io.progress import console
from pave_core.system.memory import keep_freed_tensors
from pave_train.compute.devices import check_kernels, has_usable_gpu, upload

T = TypeVar("T")

_PATIENCE = timedelta(days=14)
"""The process group's timeout. The others wait while the main one converts a day's bags or runs a benchmark."""


@cache
def accelerator() -> Accelerator:
    """Return this process's `Accelerator`. The first call joins the other processes, and mutes all but the main one."""
    gpu = has_usable_gpu()
    if gpu and not check_cuda_p2p_ib_support():  # As `accelerate launch` does for RTX 40 cards on old drivers.
        os.environ.update({"NCCL_P2P_DISABLE": "1", "NCCL_IB_DISABLE": "1"})
    if not gpu:
        keep_freed_tensors()
    handlers = [
        InitProcessGroupKwargs(timeout=_PATIENCE),
        DistributedDataParallelKwargs(broadcast_buffers=False, gradient_as_bucket_view=True),
    ]
    # accelerate fixes its own precision for the life of the process, so `autocast` sets it instead.
    joined = Accelerator(cpu=not gpu, mixed_precision="no", kwargs_handlers=handlers)
    check_kernels(joined.device)
    console.quiet = not joined.is_main_process
    return joined


def on_main(work: Callable[[], T]) -> T:
    """Run `work` on the main process once all have arrived, and give each its result or raise its error in each."""
    if accelerator().num_processes == 1:
        return work()
    accelerator().wait_for_everyone()
    try:
        outcome = [work() if accelerator().is_main_process else None, ""]
    except (PaveError, OSError) as error:
        outcome = [None, str(error)]
    result, failure = broadcast_object_list(outcome)
    if failure:
        raise PaveError(failure)
    return cast("T", result)


def my_share(jobs: Sequence[T]) -> Sequence[T]:
    """Return this process's jobs, which are dealt out round-robin."""
    return jobs[accelerator().process_index :: accelerator().num_processes]


def on_device(values: np.ndarray | torch.Tensor) -> torch.Tensor:
    """Copy values to this process's device without blocking. Use it for index arrays too."""
    return upload(values, accelerator().device)


def uses_bf16(precision: str) -> bool:
    """Return whether a precision setting means bf16 on this device.

    `auto` chooses bf16 only where the hardware has it, since emulated bf16 is several times slower than float32.
    """
    if precision != "auto":
        return precision == "bf16"
    if accelerator().device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def autocast(precision: str) -> AbstractContextManager[object]:
    """Return a context that, in bf16, runs matmuls in bf16 and keeps weights, norms and losses in float32."""
    return torch.autocast(accelerator().device.type, torch.bfloat16, enabled=uses_bf16(precision))


def hardware() -> str:
    """Return the name of this process's GPU, or `CPU`."""
    return torch.cuda.get_device_name() if accelerator().device.type == "cuda" else "CPU"


def finish(result: object) -> None:
    """Print a command's result on the main process, and leave the process group.

    A process that fails must simply exit. Leaving would wait for the others, who are waiting for it.
    """
    if accelerator().is_main_process:
        print(result)
    accelerator().wait_for_everyone()
    accelerator().state.destroy_process_group()
