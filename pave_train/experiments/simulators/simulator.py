"""A simulator in a process of its own, under its own Python, and a pool of them that works through jobs."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path
from typing import ClassVar, TypeVar

from pave_core.errors import PaveError
from pave_core.io.progress import track as progress
from pave_train.experiments.simulators.design import Benchmark, Track
from pave_train.experiments.simulators.host_process import HostProcess

T = TypeVar("T")
R = TypeVar("R")


class SimulatorError(PaveError):
    """A simulator raised an error, exited or timed out. Its next call starts it again."""


class Simulator(HostProcess):
    """The host process of a track. All its output goes to `logs/TRACK.log`."""

    error = SimulatorError
    usual_variables: ClassVar[Mapping[str, str]] = {"MUJOCO_GL": "egl", "OMP_NUM_THREADS": "1"}

    def __init__(self, benchmark: Benchmark, track: Track, folder: Path) -> None:
        """Prepare a track's simulator, with its log under the run's `folder`."""
        super().__init__(
            benchmark.simulators[track.simulator],  # type: ignore[index]
            key=f"simulators.{track.simulator}",
            title=f"the simulator {track}",
            module=track.robot,
            arguments={"track": track.value, "image_size_px": benchmark.image_size_px},
            log=folder / "logs" / f"{track}.log",
        )
        self.track = track


def on_simulators(
    benchmark: Benchmark, track: Track, folder: Path, work: Callable[[Simulator, T], R], jobs: Sequence[T], title: str
) -> list[R]:
    """Run `work` for each job on a pool of simulators, and return the results in the jobs' order.

    Each worker is a thread with its own simulator. The first error ends all of them. `title` labels the progress bar.
    """
    if not jobs:
        return []
    count = min(benchmark.workers, len(jobs), len(os.sched_getaffinity(0)))
    simulators = [Simulator(benchmark, track, folder) for _ in range(count)]
    idle = deque(simulators)
    own = threading.local()

    def run(job: T) -> R:
        own.simulator = getattr(own, "simulator", None) or idle.pop()
        return work(own.simulator, job)

    workers = ThreadPoolExecutor(count, "simulator")
    try:
        futures = [workers.submit(run, job) for job in jobs]
        for future in progress(as_completed(futures), title, len(jobs)):
            future.result()
        return [future.result() for future in futures]
    finally:
        workers.shutdown(wait=False, cancel_futures=True)
        for simulator in simulators:
            simulator.dismiss()
        workers.shutdown()
        for simulator in simulators:
            simulator.close()


def one_simulator(benchmark: Benchmark, track: Track, folder: Path) -> closing[Simulator]:
    """Return a single simulator as a context manager that closes it."""
    return closing(Simulator(benchmark, track, folder))
