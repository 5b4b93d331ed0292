"""Reading and decoding on other threads, a bounded way ahead of the model."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")


def ahead(function: Callable[[T], R], jobs: Iterable[T], threads: int) -> Iterator[R]:
    """Yield `function(job)` for each job in order, working ahead on `threads` threads. With 0, this is `map`."""
    if not threads:
        yield from map(function, jobs)
        return
    pool = ThreadPoolExecutor(threads)
    pending = deque[Future[R]]()
    try:
        for job in jobs:
            pending.append(pool.submit(function, job))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def reader_threads() -> int:
    """Return how many threads should read and decode features.

    A GPU needs several to keep it fed. On a CPU, one hides the disk's latency, and more only take cores from the model.
    """
    return 8 if torch.cuda.is_available() else 1
