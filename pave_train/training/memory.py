"""The micro-batch and the checkpointing that a device's memory allows."""

from __future__ import annotations

import copy
import math
import weakref
from dataclasses import fields, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pave_core.errors import PaveError
from pave_train.compute.processes import accelerator
from pave_train.models.actor import Actor, ActorBatch
from pave_train.presets.training import Compute

_USABLE_SHARE = 0.88
"""The share of GPU memory to plan for. The rest is for fragmentation, longer prompts, and decoding the next batch."""
_RESERVE_BYTES = 2 * 10**9
"""The memory kept for a frozen ViT-L that encodes what the cache lacks, and for the libraries' workspaces."""
_BUSY_SAMPLES = 16
"""The micro-batch that keeps a GPU busy. A pass costs the host the same at any size, so smaller ones leave it idle."""


class Passes(NamedTuple):
    """`Compute`'s `micro_batch` and `checkpointing`, with `auto` resolved."""

    micro_batch: int
    checkpointing: str

    def __str__(self) -> str:
        return f"passes of up to {self.micro_batch} samples, with checkpointing: {self.checkpointing}"


ON_A_CPU = Passes(3, "selective")
"""The defaults on a CPU, where larger passes gain nothing and a recomputed matmul costs its full time."""


def without_a_gpu(compute: Compute) -> Passes:
    """Return the passes that `compute` asks for, with the values of `ON_A_CPU` in place of `auto`."""
    return Passes(
        ON_A_CPU.micro_batch if compute.micro_batch == "auto" else compute.micro_batch,
        ON_A_CPU.checkpointing if compute.checkpointing == "auto" else compute.checkpointing,
    )


def gpu_bytes() -> int:
    """Return the least memory that any of the run's GPUs can give it, including what it already holds there."""
    own = torch.tensor([torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()], device=accelerator().device)
    return int(accelerator().gather(own).min())


class Footprint:
    """The memory that training an actor takes, counted on tensors that have shapes and types but no storage."""

    def __init__(self, actor: Actor, example: ActorBatch, bf16: bool, processes: int) -> None:
        """Prepare to measure. Only the shapes of `actor` and of one sample of `example` matter."""
        self._actor = actor
        self._example = example
        self._bf16 = bf16
        self._peaks: dict[Passes, int] = {}
        # A trainable parameter also has a gradient, Adam's two moments, and if distributed a copy of the gradient.
        copies = 4 + (processes > 1)
        self.lasting_bytes = sum(each.nbytes * (copies if each.requires_grad else 1) for each in actor.parameters())

    def choose(self, compute: Compute, memory_bytes: float, samples: int) -> Passes:
        """Resolve the `auto` settings of `compute`, for a process that takes `samples` of each update.

        Checkpointing costs a GPU a third more work, so it is chosen only to make passes large enough to keep it busy.
        Selective checkpointing is never chosen, because it sends every operator through Python.
        """
        room_bytes = _USABLE_SHARE * memory_bytes - _RESERVE_BYTES - self.lasting_bytes
        asked = None if compute.micro_batch == "auto" else compute.micro_batch
        enough = min(asked or _BUSY_SAMPLES, samples)
        checkpointing: str = compute.checkpointing
        if checkpointing == "auto":
            checkpointing = "none" if self.pass_bytes(Passes(enough, "none")) <= room_bytes else "full"
        if asked:
            return Passes(asked, checkpointing)
        most_bytes = self.pass_bytes(Passes(samples, checkpointing))
        if most_bytes <= room_bytes:
            return Passes(samples, checkpointing)
        least_bytes = self.pass_bytes(Passes(1, checkpointing))
        if least_bytes > room_bytes:
            needed_gb = (least_bytes + _RESERVE_BYTES + self.lasting_bytes) / _USABLE_SHARE / 1e9
            raise PaveError(
                f"training this actor takes about {needed_gb:.0f} GB, and the GPU has {memory_bytes / 1e9:.0f} free; "
                "use --preset compact or small, or set compute.micro_batch to try all the same"
            )
        # The peak is convex in the number of samples, so the line between these two never lies below it.
        sample_bytes = (most_bytes - least_bytes) / (samples - 1)
        return Passes(1 + math.floor((room_bytes - least_bytes) / sample_bytes), checkpointing)

    def pass_bytes(self, passes: Passes) -> int:
        """Return the peak memory of one forward and backward pass, on top of `lasting_bytes`."""
        if passes not in self._peaks:
            with FakeTensorMode():
                actor = _hollow(self._actor).train()
                actor.backbone.checkpointing = passes.checkpointing
                with _Counter() as counter:
                    with torch.autocast("cpu", torch.bfloat16, enabled=self._bf16):
                        losses, _ = actor(_resized(self._example, passes.micro_batch))
                    losses.total.backward()
            self._peaks[passes] = counter.peak_bytes
        return self._peaks[passes]


def _hollow(actor: Actor) -> Actor:
    """Copy the modules, with fake tensors in place of their own."""
    stand_ins: dict[int, Any] = {id(each): torch.empty(each.shape, dtype=each.dtype) for each in actor.buffers()}
    for each in actor.parameters():
        stand_ins[id(each)] = parameter = nn.Parameter(torch.empty(each.shape, dtype=each.dtype), each.requires_grad)
        parameter.grad = torch.empty_like(parameter) if each.requires_grad else None
    return copy.deepcopy(actor, stand_ins)


def _resized(batch: ActorBatch, samples: int) -> ActorBatch:
    given = {field.name: getattr(batch, field.name) for field in fields(batch)}
    tensors: dict[str, Any] = {
        name: torch.empty(samples, *each.shape[1:], dtype=each.dtype)
        for name, each in given.items()
        if isinstance(each, Tensor)
    }
    return replace(batch, **tensors)


class _Counter(TorchDispatchMode):
    """Finds the most bytes that the tensors made under it hold at once."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._alive: dict[int, int] = {}
        self.peak_bytes = 0

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:  # noqa: ANN401
        result = operation(*arguments, **(options or {}))
        given = _storages((arguments, options))
        for key, storage in _storages(result).items():
            if key not in given and key not in self._alive:
                self._alive[key] = storage.nbytes()
                weakref.finalize(storage, self._alive.pop, key)
                self.peak_bytes = max(self.peak_bytes, sum(self._alive.values()))
        return result


def _storages(values: object) -> dict[int, torch.UntypedStorage]:
    storages = (each.untyped_storage() for each in tree_leaves(values) if isinstance(each, Tensor))
    return {id(storage): storage for storage in storages}
