"""Reporting what TensorRT is doing during a build, which takes minutes at full size."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from rich.text import Text

from pave_core.io.progress import LOG_PERIOD_S, console

CANCELLED = threading.Event()
"""Set this as the process ends, to make a running build give up at its next step."""


@contextmanager
def build_progress(trt: Any, part: str) -> Iterator[object]:  # noqa: ANN401
    """Yield a progress monitor for a builder's configuration.

    A separate thread reports, since a single phase can be silent for minutes.
    """
    phases: dict[str, tuple[int, int]] = {}
    started = time.monotonic()
    done = threading.Event()
    interrupted = threading.Event()

    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            phases[phase_name] = 0, num_steps

        def step_complete(self, phase_name: str, step: int) -> bool:
            phases[phase_name] = step + 1, phases.get(phase_name, (0, step + 1))[1]
            return not (CANCELLED.is_set() or interrupted.is_set())

        def phase_finish(self, phase_name: str) -> None:
            phases.pop(phase_name, None)

    def line() -> str:
        doing = " > ".join(f"{name} {step}/{steps}" for name, (step, steps) in phases.copy().items())
        return f"{part}, {time.monotonic() - started:.0f} s: {doing or 'building'}"

    def report() -> None:
        if console.is_terminal:
            with console.status("") as status:
                while not done.wait(0.25):
                    status.update(Text(line()))
        while not done.wait(LOG_PERIOD_S):
            console.print(line())

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    with ExitStack() as stack:
        stack.callback(reporter.join)
        stack.callback(done.set)
        # TensorRT would swallow a KeyboardInterrupt that is raised inside the monitor.
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, lambda *_: interrupted.set()))
        yield Monitor()
    if interrupted.is_set():
        raise KeyboardInterrupt
