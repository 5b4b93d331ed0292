"""One training run: its updates, validation, TensorBoard, and the checkpoint that it resumes from."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.io.files import DamagedFileError, atomic, sync
from pave_core.io.progress import console, track
from pave_train.compute.optimiser import out_of_patience, validation_steps
from pave_train.compute.processes import accelerator
from pave_train.compute.tensor_files import TensorRecord, load_with_record, save_with_record
from pave_train.presets.training import Schedule
from pave_train.training.board import Board
from pave_train.training.memory import Passes
from pave_train.training.trainer import TERMS, Trainer

_BOARD_PERIOD = 10


class _Progress(TensorRecord):
    """What a checkpoint holds beside its tensors."""

    seconds: float
    validations: dict[int, tuple[float, ...]]


class Run:
    """One training run, which resumes from its checkpoint if there is one.

    `history` has each update's losses, and `validations` the held-out losses by the number of updates done.
    """

    def __init__(self, trainer: Trainer, schedule: Schedule, checkpoint: Path, title: str) -> None:
        self._trainer = trainer
        self._schedule = schedule
        self._checkpoint = checkpoint
        self._title = title
        self.history: list[Floats] = []
        self.validations: dict[int, tuple[float, ...]] = {}
        self.seconds = 0.0
        if checkpoint.is_file():
            self._restore()

    def finish(self, board: Path, save_minutes: float) -> None:
        """Train until the schedule ends, or validation has stopped improving."""
        first = len(self.history)
        steps = self._schedule.steps
        main = accelerator().is_main_process
        checks = validation_steps(self._schedule)
        started = time.monotonic() - self.seconds
        saved = time.monotonic()
        writer = Board(board, first + 1) if main else None
        for done, losses in enumerate(track(self._trainer.updates(first), self._title, steps - first), first + 1):
            self.history.append(losses)
            if done == first + 2 and torch.cuda.is_available():
                _say_memory(self._trainer.passes)
            if done in checks and (held_out := self._trainer.validate()) is not None:
                self.validations[done] = tuple(held_out.tolist())
            self.seconds = time.monotonic() - started
            if writer is not None:
                self._log(writer, done)
            if out_of_patience([terms[0] for terms in self.validations.values()], self._schedule):
                console.print(f"{self._title}: validation no longer improves, so it ends after {done} updates")
                break
            if main and done < steps and time.monotonic() - saved >= 60 * save_minutes:
                self._save()
                saved = time.monotonic()

    def _log(self, writer: Board, done: int) -> None:
        values: dict[str, float] = {}
        if done % _BOARD_PERIOD == 0 or done == self._schedule.steps:
            values |= _tagged("training", np.mean(self.history[-_BOARD_PERIOD:], 0))
            values |= {"learning_rate": self._trainer.optimiser.rate(done - 1)}
        if done in self.validations:
            values |= _tagged("validation", np.array(self.validations[done]))
        if values:
            writer.add(values, done)

    def _save(self) -> None:
        tensors = {f"actor/{name}": value for name, value in self._trainer.actor.state_dict().items()}
        tensors |= {f"optimiser/{name}": value for name, value in self._trainer.optimiser.state().items()}
        progress = _Progress(seconds=self.seconds, validations=self.validations)
        tensors["history"] = torch.from_numpy(np.array(self.history))
        with atomic(self._checkpoint) as partial:
            save_with_record(tensors, partial, progress)
            sync(partial)

    def _restore(self) -> None:
        try:
            tensors, progress = load_with_record(_Progress, self._checkpoint)
            done = len(tensors["history"])
            if done > self._schedule.steps:
                raise PaveError(
                    f"{self._checkpoint}: an unfinished run of these settings has done {done} updates, more than "
                    f"the {self._schedule.steps} asked for; ask for at least as many, or delete the file"
                )
            self._trainer.actor.load_state_dict(_within("actor/", tensors))
            self._trainer.optimiser.restore(_within("optimiser/", tensors))
        except (DamagedFileError, ValueError, KeyError, TypeError, RuntimeError) as error:
            cause = str(error).removeprefix(f"{self._checkpoint}: ").splitlines()[0]
            raise PaveError(f"{self._checkpoint}: cannot be resumed from ({cause}); delete it to start anew") from None
        self.history = list(tensors["history"].numpy().copy())
        self.validations = dict(progress.validations)
        self.seconds = progress.seconds
        console.print(f"{self._title}: going on after update {done}")


def _say_memory(passes: Passes) -> None:
    used_gb = torch.cuda.max_memory_reserved() / 1e9
    total_gb = torch.cuda.mem_get_info()[1] / 1e9
    console.print(f"Training takes {used_gb:.1f} of the GPU's {total_gb:.1f} GB, in {passes}")
    if passes.checkpointing == "selective":  # Later rounds can inherit this setting from a stored base actor.
        console.print("That leaves a GPU idle; add --set 'compute={micro_batch: auto, checkpointing: auto}'")


def _tagged(section: str, losses: Floats) -> dict[str, float]:
    return {f"{section}/{term}": float(loss) for term, loss in zip(TERMS, losses, strict=True)}


def _within(prefix: str, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
