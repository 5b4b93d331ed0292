"""Ending a long-running program between two steps of its work."""

from __future__ import annotations

import signal


def noted_interrupts() -> list[int]:
    """A list that from now on gets each Ctrl-C, SIGTERM and closed terminal, also in a shell's background job."""
    noted: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: noted.append(number))
    return noted
