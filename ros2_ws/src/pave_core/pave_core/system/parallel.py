"""Running independent jobs in worker processes, on every core."""

from __future__ import annotations

import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from pave_core.errors import PaveError
from pave_core.io.progress import track

T = TypeVar("T")
R = TypeVar("R")

MAX_WORKERS = 16
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
_THREADED = {"torch", "mujoco", "onnxruntime"}


def _end_with_parent() -> None:
    """Make a worker exit when its parent dies. It would otherwise wait for jobs for ever, holding what it inherited."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        if parent:
            while os.getppid() == parent.pid:
                time.sleep(0.1)
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_jobs(function: Callable[[T], R], jobs: Sequence[T], title: str, light: bool = False) -> Iterator[R]:
    """Yield `function(job)` for each job in order, under a progress bar. `function` must be picklable.

    `light` promises that this process has started no thread pool, except through the libraries in `_THREADED`. The
    workers may then be forked, which is faster than spawning them.
    """
    workers = min(len(jobs), len(os.sched_getaffinity(0)), MAX_WORKERS)
    if workers <= 1:
        if jobs:
            yield from track(map(function, jobs), title, len(jobs))
        return
    # A fork spares each worker its imports, but neither an OpenGL context nor a thread pool survives one.
    forkable = light and threading.active_count() == 1 and not _THREADED & sys.modules.keys()
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork" if forkable else "spawn"), _end_with_parent)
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
