"""`pave bench gpu`: measuring inference and training at the paper's size, within a time limit, into one file."""

from __future__ import annotations

import multiprocessing
import os
import platform
import signal
import textwrap
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from pave_core.bundle.manifest import MANIFEST
from pave_core.errors import PaveError
from pave_core.io.files import Stored, write_json
from pave_core.io.progress import console
from pave_core.runtimes import has_nvidia_gpu
from pave_core.runtimes.precisions import Precisions
from pave_train.perf import gpu_parts
from pave_train.perf.gpu_parts import Inference, Training
from pave_train.presets import Preset
from pave_train.workspace.release import Release, this_release

EAGER = "eager"
TRAINER = "trainer"
GOALS = "Goals at the paper's size: 16 ms and 4 GB for a call, and a GPU that is 80% busy in training"
_TRAINER_SHARE = 0.35
"""The largest share of the time limit that the trainer may take. Building engines needs the larger part."""


class Report(Stored):
    """The output of `pave bench gpu`. It names no user and no computer, so that it can be shared."""

    code: Release
    system: str
    torch: str
    gpu: str | None
    layers: tuple[int, int, int]
    """The numbers of layers of the encoder, the backbone and the decoder."""
    seconds: float
    ratio: float | None
    """The eager model's median time divided by the fastest runtime's."""
    inference: dict[str, Inference]
    training: Training | None
    failures: dict[str, str]
    """For each part that was not measured, the reason."""

    def __str__(self) -> str:
        parts: dict[str, object] = {**self.inference, **({TRAINER: self.training} if self.training else {})}
        parts |= {name: f"not measured: {cause}" for name, cause in self.failures.items()}
        layers = "{} encoder, {} backbone and {} decoder layers".format(*self.layers)
        lines = [f"{self.gpu or 'No GPU that torch can use'}; torch {self.torch}; {layers}; {self.seconds:.0f} s"]
        lines += [f"{name}\n{textwrap.indent(str(part), '  ')}" for name, part in parts.items()]
        return "\n".join([*lines, *([f"Ratio: {self.ratio} (above 1 is better)"] if self.ratio else []), GOALS])


def bench_gpu(
    folder: Path, out: Path, preset: Preset, runtimes: Sequence[str], precision: str | None, limit_s: float
) -> Report:
    """Measure the eager model, the trainer and each runtime in turn, within `limit_s` in all.

    The report in `out` is rewritten after each part, and a part that fails does not affect the others' figures.
    `folder` is for scratch files.
    """
    started = time.monotonic()
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    bundle = folder / "bundle"
    Precisions(precision)  # Refuse a misspelt precision before any work.
    parts: dict[str, Callable[[], Inference | Training]] = {
        EAGER: partial(gpu_parts.eager, preset, bundle),
        TRAINER: partial(gpu_parts.trainer, preset, folder),
    }
    # TensorRT may work on a GPU that this build of torch cannot use.
    for name in runtimes or (["tensorrt", "torch"] if gpu or has_nvidia_gpu() else ["onnx"]):
        parts[name] = partial(gpu_parts.runtime, name, bundle, precision)
    found: dict[str, Inference | Training | str] = dict.fromkeys(parts, "the run ended before its turn")

    def report() -> Report:
        inference = {name: each for name, each in found.items() if isinstance(each, Inference)}
        others_ms = [each.p50_ms for name, each in inference.items() if name != EAGER]
        return Report(
            code=this_release(),
            system=f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
            torch=str(torch.__version__),
            gpu=gpu,
            layers=(preset.encoder.layers, preset.language.layers, preset.decoder.layers),
            seconds=round(time.monotonic() - started, 1),
            ratio=round(inference[EAGER].p50_ms / min(others_ms), 2) if others_ms and EAGER in inference else None,
            inference=inference,
            training=next((each for each in found.values() if isinstance(each, Training)), None),
            failures={name: each.replace(str(folder), ".") for name, each in found.items() if isinstance(each, str)},
        )

    for name, part in parts.items():
        write_json(out, report())
        left_s = limit_s - (time.monotonic() - started)
        if name not in (EAGER, TRAINER) and not (bundle / MANIFEST).is_file():
            found[name] = "no bundle was made for it"
        else:
            console.print(f"Measuring {name}")
            found[name] = _within(min(left_s, _TRAINER_SHARE * limit_s) if name == TRAINER else left_s, part, folder)
    final = report()
    write_json(out, final)
    return final


def _within(seconds: float, part: Callable[[], Inference | Training], folder: Path) -> Inference | Training | str:
    """Run a part with a timeout, and return its result or the cause of its failure.

    The part runs in a process of its own, since only killing that stops an engine's build or a compilation.
    """
    if seconds <= 0:
        return "no time was left; give more with --minutes"
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_measure, args=(part, folder, sender))
    process.start()
    sender.close()
    assert process.pid is not None
    try:
        if not receiver.poll(seconds):
            return f"it did not end within {seconds:.0f} s; give more with --minutes"
        result: Inference | Training | str = receiver.recv()
        return result
    except EOFError:
        return "its process was killed, perhaps for lack of memory"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # The group includes the compiler's workers.
        process.kill()
        process.join()


def _measure(part: Callable[[], Inference | Training], folder: Path, sender: Connection) -> None:
    os.setsid()
    os.environ["PAVE_ENGINES"] = str(folder / "engines")  # Do not evict real policies' engines from the cache.
    try:
        sender.send(part())
    except Exception as error:  # The report exists to record whatever goes wrong on an untested GPU.
        cause = " ".join(str(error).split())[:500]
        sender.send(cause if isinstance(error, PaveError) else f"{type(error).__name__}: {cause}")
