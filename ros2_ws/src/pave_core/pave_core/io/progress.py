"""Progress bars with time left. They go to standard error, so that `--json` output stays clean."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

T = TypeVar("T")

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

LOG_PERIOD_S = 30


def track(items: Iterable[T], title: str, total: int) -> Iterator[T]:
    """Yield `items` while showing a progress bar, or a line every half minute if the output is not a terminal."""
    if console.is_terminal:
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        times = TimeElapsedColumn(), TextColumn("left"), TimeRemainingColumn()
        with Progress(*columns, *times, console=console, refresh_per_second=2) as progress:
            yield from progress.track(items, total, description=title)
        return
    start = logged = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - logged >= LOG_PERIOD_S:
            logged = now
            console.print(f"{title}: {done}/{total}, {(now - start) * (total - done) / done:.0f} s left")
    console.print(f"{title}: {total} done in {time.monotonic() - start:.0f} s")
