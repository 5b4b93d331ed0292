"""The contenders that `pave bench infer` times. Each has its own process, so that its memory can be measured."""

from __future__ import annotations

import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from pave_core.errors import PaveError
from pave_core.policy import Policy
from pave_core.runtimes import Runtime, seconds_of
from pave_core.runtimes.inputs import GraphInputs

T = TypeVar("T")
Loader = Callable[[], tuple[Runtime, GraphInputs]]

_loaded: list[tuple[Runtime, GraphInputs]] = []
"""The runtime and its inputs, once they are loaded in a contender's process."""


def load_policy(bundle: Path, runtime: str) -> tuple[Runtime, GraphInputs]:
    """Load and verify a bundle as the policy node does, so that a runtime that misses the reference is not timed."""
    policy = Policy(bundle, runtime=runtime)
    return policy.runtime, policy.inputs_of(policy.reference[0])


class Contender:
    """One runtime in a process of its own, which is idle except during these methods."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def load(self, loader: Loader) -> str:
        """Run `loader` in the process, and return the runtime's description."""
        return self._ask(partial(_load, loader))

    def call_seconds(self, calls: int) -> list[float]:
        """Call the runtime `calls` times, and return the time of each call."""
        return self._ask(partial(_call_seconds, calls))

    def stage_seconds(self, calls: int) -> list[dict[str, float]]:
        """Call the runtime `calls` times, and return the time of each call by stage."""
        return self._ask(partial(_stage_seconds, calls))

    def resident_gb(self) -> float:
        """Return the process's peak resident memory since it loaded the runtime."""
        return self._ask(_resident_gb)

    def close(self) -> None:
        self._process.shutdown(cancel_futures=True)

    def _ask(self, work: Callable[[], T]) -> T:
        try:
            return self._process.submit(work).result()
        except BrokenProcessPool:
            raise PaveError(f"the process of {self.name} was killed, perhaps for lack of memory") from None


def _load(loader: Loader) -> str:
    _loaded.append(loader())
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # Linux then forgets the peak so far.
    return _loaded[0][0].description


def _call_seconds(calls: int) -> list[float]:
    runtime, inputs = _loaded[0]
    return [seconds_of(partial(runtime.run, inputs)) for _ in range(calls)]


def _stage_seconds(calls: int) -> list[dict[str, float]]:
    runtime, inputs = _loaded[0]
    return [runtime.stage_seconds(inputs) for _ in range(calls)]


def _resident_gb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9
