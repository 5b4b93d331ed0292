"""Ending a long-running program between two steps of its work."""

from __future__ import annotations

import signal


def noted_interrupts() -> list[int]:
    """Catch Ctrl-C, SIGTERM and a closed terminal from now on, and return the list that their numbers are added to.

    This also works in a shell's background job.
    """
    noted: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: noted.append(number))
    return noted
