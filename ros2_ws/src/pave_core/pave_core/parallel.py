"""Independent jobs on every core."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from pave_core.errors import PaveError
from pave_core.progress import track

T = TypeVar("T")
R = TypeVar("R")

MAX_WORKERS = 16
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}


def run_jobs(function: Callable[[T], R], jobs: Sequence[T], title: str) -> Iterator[R]:
    """Yield `function(job)` for each job in order, under a progress bar. `function` must be picklable."""
    workers = min(len(jobs), len(os.sched_getaffinity(0)), MAX_WORKERS)
    if workers <= 1:
        yield from track(map(function, jobs), title, len(jobs)) if jobs else ()
        return
    # Neither an OpenGL context nor torch's thread pool survives a fork.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    added = {name: value for name, value in _ONE_THREAD.items() if name not in os.environ}
    try:
        os.environ.update(added)
        try:
            results = pool.map(function, jobs)
        finally:
            for name in added:
                del os.environ[name]
        yield from track(results, title, len(jobs))
    except BrokenProcessPool:
        raise PaveError(f"{title}: a worker was killed, perhaps for lack of memory; run again to resume") from None
    finally:
        pool.shutdown(cancel_futures=True)
