"""The actor's updates. Each process takes some parts of a global batch, and their gradients add up to the batch's."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pave_core.arrays import Floats, Ints
from pave_core.errors import PaveError
from pave_train.compute.optimiser import Optimiser
from pave_train.compute.processes import accelerator, autocast, my_share, uses_bf16
from pave_train.features.ahead import ahead, reader_threads
from pave_train.models.actor import Actor, ActorBatch, ActorLosses
from pave_train.presets.training import Compute
from pave_train.training.memory import Footprint, Passes, gpu_bytes, without_a_gpu
from pave_train.training.samples.batches import Batches, totals_of
from pave_train.training.samples.pool import Draw
from pave_train.training.samples.sampler import Sampler

TERMS = ActorLosses._fields
_SAMPLES_AHEAD = 256
"""About how many samples may be read ahead. They wait in pinned memory, at 6 MB each for the paper's size."""


class _Pass(NamedTuple):
    """One forward and backward pass, over some rows of a global batch."""

    step: int
    draw: Draw
    """The global batch."""
    number: int
    rows: Ints
    last: bool
    """Whether this is the process's last pass of the update."""


def pass_count(samples: int, micro_batch: int, processes: int) -> int:
    """Return how many passes a global batch is split into: a multiple of `processes`, but at most `samples`.

    Dropout is drawn by pass, so the count is rounded up to be the same for 1, 2, 4 and 8 processes, as far as there are
    that many passes.
    """
    least = math.ceil(samples / micro_batch)
    unit = math.lcm(processes, min(8, 1 << (least - 1).bit_length()))
    return min(unit * math.ceil(least / unit), samples)


def example_batch(sampler: Sampler, batches: Batches) -> ActorBatch:
    """Return one training sample, for its shapes."""
    draw = sampler.draw(0).part(np.arange(1))
    return batches.finish(batches.prepare(draw, True), totals_of(draw))


def choose_passes(actor: Actor, sampler: Sampler, batches: Batches, compute: Compute) -> Passes:
    """Resolve the `auto` settings of `compute` for this run's devices. All of its processes get the same result."""
    if accelerator().device.type != "cuda" or "auto" not in (compute.micro_batch, compute.checkpointing):
        return without_a_gpu(compute)
    processes = accelerator().num_processes
    footprint = Footprint(actor, example_batch(sampler, batches), uses_bf16(compute.precision), processes)
    return footprint.choose(compute, gpu_bytes(), math.ceil(sampler.schedule.batch_size / processes))


class Trainer:
    """Trains an actor in place."""

    def __init__(self, actor: Actor, sampler: Sampler, batches: Batches, compute: Compute) -> None:
        self.actor = actor
        self._sampler = sampler
        self._batches = batches
        self._compute = compute
        processes = accelerator().num_processes
        if processes > sampler.schedule.batch_size:
            raise PaveError(f"{processes} processes cannot share a batch_size of {sampler.schedule.batch_size}")
        self.passes = choose_passes(actor, sampler, batches, compute)
        actor.backbone.checkpointing = self.passes.checkpointing
        self._shared = accelerator().prepare_model(actor)
        self.optimiser = Optimiser(actor, sampler.schedule)

    def _passes(self, step: int, draw: Draw) -> Iterator[_Pass]:
        count = pass_count(len(draw), self.passes.micro_batch, accelerator().num_processes)
        mine = my_share(list(enumerate(np.array_split(np.arange(len(draw)), count))))
        return (
            _Pass(step=step, draw=draw, number=number, rows=rows, last=number == mine[-1][0]) for number, rows in mine
        )

    def _loaded(self, passes: Iterable[_Pass], training: bool) -> Iterator[tuple[_Pass, ActorBatch]]:
        batches = self._batches
        threads = 0 if batches.open_stores() else min(reader_threads(), 1 + _SAMPLES_AHEAD // self.passes.micro_batch)
        for each, prepared in ahead(lambda p: (p, batches.prepare(p.draw.part(p.rows), training)), passes, threads):
            yield each, batches.finish(prepared, totals_of(each.draw))

    def updates(self, first: int = 0) -> Iterator[Floats]:
        """Run the schedule's updates from `first` on, and yield each one's losses in the order of `TERMS`."""
        steps = range(first, self._sampler.schedule.steps)
        report = None
        passes = (each for step in steps for each in self._passes(step, self._sampler.draw(step)))
        for each, batch in self._loaded(passes, training=True):
            if not self.actor.training:
                self.actor.train()
            torch.manual_seed(self._sampler.dropout_seed(each.step, each.number))
            with nullcontext() if each.last else accelerator().no_sync(self._shared):
                with autocast(self._compute.precision):
                    losses, finite = self._shared(batch)
                # The processes' gradients are averaged, and they should be added.
                accelerator().backward(losses.total * accelerator().num_processes)
            report = _add(report, losses, finite, each)
            if each.last:
                summed = self._checked(report, each.draw, f"update {each.step + 1}")
                report = None
                self.optimiser.step(each.step)
                yield summed

    @torch.no_grad()
    def validate(self) -> Floats | None:
        """Return the losses on the held-out episodes in the order of `TERMS`, or None if there are none."""
        draw = self._sampler.validation
        if draw is None:
            return None
        report = torch.zeros(len(TERMS) + len(draw), device=accelerator().device)
        self.actor.eval()
        for each, batch in self._loaded(self._passes(0, draw), training=False):
            with autocast(self._compute.precision):
                losses, finite = self.actor(batch)
            report = _add(report, losses, finite, each)
        return self._checked(report, draw, "validation")

    def held_out_batches(self) -> Iterator[ActorBatch]:
        """Yield all the validation samples in micro-batches, without sharing them among processes."""
        draw = self._sampler.validation
        if draw is not None:
            for rows in np.array_split(np.arange(len(draw)), math.ceil(len(draw) / self.passes.micro_batch)):
                yield self._batches.finish(self._batches.prepare(draw.part(rows), False), totals_of(draw))

    def _checked(self, report: Tensor, draw: Draw, when: str) -> Floats:
        """Sum a report over the processes, and return its losses. A non-finite sample stops all processes together."""
        summed = accelerator().reduce(report, "sum").double().cpu().numpy()
        bad = np.flatnonzero(summed[len(TERMS) :])
        if len(bad):
            episode = self._sampler.pool.episodes[draw.episode[bad[0]]]
            others = len(bad) - 1
            lone = "look at that episode, and leave it out with `pave dataset edit --exclude`"
            raise PaveError(
                f"{episode.path}: the loss is not finite at frame {draw.t[bad[0]]} of episode {episode.facts.id}, in "
                f"{when}, and on {others} of the batch's other {len(draw) - 1} samples; "
                + ("try a lower learning_rate" if others > len(draw) // 2 else lone)
            )
        return np.asarray(summed[: len(TERMS)])


def _add(report: Tensor | None, losses: ActorLosses, finite: Tensor, part: _Pass) -> Tensor:
    """Add a pass to a report, which holds a global batch's losses so far and then a flag for each non-finite sample."""
    if report is None:
        report = torch.zeros(len(TERMS) + len(part.draw), device=finite.device)
    report[: len(TERMS)] += torch.stack(list(losses)).detach()
    report[len(TERMS) + part.rows[0] : len(TERMS) + part.rows[-1] + 1] = ~finite
    return report
