"""Runtimes execute a bundle's graph. They register under the entry point group `pave.runtimes`."""

from __future__ import annotations

import ctypes
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from pave_core.arrays import Floats
from pave_core.bundle.manifest import Manifest, Precision
from pave_core.errors import PaveError, choices_hint
from pave_core.runtimes.inputs import GraphInputs

AUTO = "auto"
_WITHOUT_A_GPU = (34, 100)
"""The codes that `cuInit` returns for a toolkit's stub library, and when it finds no device or no kernel module."""
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_JETSON = Path("/etc/nv_tegra_release")
_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"


class Runtime(Protocol):
    """One loaded graph. Its class takes the bundle's folder, its manifest, and the text of `Precisions` or None."""

    precision: Precision
    """The coarsest precision of any stage."""
    description: str
    """A description of what runs where, for a log."""

    def run(self, inputs: GraphInputs) -> Floats:
        """Run the graph, and return the normalised chunk [1, horizon, action size]."""

    def stage_seconds(self, inputs: GraphInputs) -> dict[str, float]:
        """Run the graph, and return the seconds that each stage takes."""

    def close(self) -> None:
        """Release the runtime's memory. It cannot run afterwards."""


@runtime_checkable
class Staged(Protocol):
    """A runtime that can run one stage alone, so that a miss can be traced to it."""

    def run_stage(self, stage: str, values: Mapping[str, np.ndarray]) -> Floats:
        """Return the stage's output, given the graph's inputs and the earlier stages' outputs by name."""


def has_nvidia_gpu() -> bool:
    """Return whether this computer has an NVIDIA GPU that `CUDA_VISIBLE_DEVICES` does not hide.

    A GPU whose driver is missing or broken counts too, so that it causes an error and not a silent fallback to the CPU.
    """
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    for device in _PCI_DEVICES.glob("*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
            if vendor.startswith(_NVIDIA) and kind.startswith(_DISPLAY_CLASS):
                return True
    try:
        return _JETSON.exists() or ctypes.CDLL("libcuda.so.1").cuInit(0) not in _WITHOUT_A_GPU
    except OSError:
        return False


def runtime_named(name: str) -> str:
    """Resolve a runtime's name: `auto` is TensorRT wherever there is an NVIDIA GPU, and ONNX Runtime elsewhere."""
    return ("tensorrt" if has_nvidia_gpu() else "onnx") if name == AUTO else name


def load_runtime(name: str, bundle: Path, manifest: Manifest, precision: str | None = None) -> Runtime:
    """Load a bundle's graph into the named runtime. If that fails, no other is tried."""
    known = {point.name: point for point in entry_points(group="pave.runtimes")}
    name = runtime_named(name)
    if name not in known:
        raise PaveError(f"no runtime {name!r} is installed; {choices_hint(name, [AUTO, *known])}")
    try:
        kind: Callable[[Path, Manifest, str | None], Runtime] = known[name].load()
    except ImportError as error:
        raise PaveError(f"the {name} runtime needs {error.name}, which is not installed here") from None
    return kind(bundle, manifest, precision)


def seconds_of(work: Callable[[], object]) -> float:
    """Call `work`, and return the seconds that it took."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
