"""Writes the safety log and the stop latch on a thread of its own, so that a stop never waits for the disk."""

from __future__ import annotations

import threading
import time
from collections import deque
from functools import partial

from pave_control.safety import safety_log
from pave_control.safety.latch import DamagedLatch, Latch
from pave_control.state_folder import StateFolder
from pave_core.episode import Platform
from pave_core.errors import PaveError, reason
from pave_core.io.files import read_json, write_json
from pave_core.messages.values import Event

STUCK_S = 5
"""A write that takes longer than this is a fault."""
_PAUSE_S = 0.2
"""The pause before a failed write is retried, and before a change of only the grip or the episode is written."""


class Journal:
    """The background writer of the safety log and the latch. A write that fails is retried until it succeeds."""

    def __init__(self, folder: StateFolder, platform: Platform) -> None:
        self._folder = folder
        self._platform = platform
        self._entries: deque[safety_log.Entry] = deque()
        self._latch: Latch | None = None
        self.saved: Latch | None = None
        """The latch that is on the disk."""
        self._error = ""
        self._closing = False
        self._busy_since_s: float | None = None
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def fault(self) -> str:
        """Why a stop could go unrecorded; empty while writing works."""
        since_s = self._busy_since_s
        stuck = since_s is not None and time.monotonic() - since_s > STUCK_S
        return self._error or (f"{self._folder.path}: a write has taken more than {STUCK_S} s" if stuck else "")

    def read_latch(self) -> Latch:
        """Read the latch that an earlier controller left. A latch that cannot be read counts as a stop."""
        try:
            return read_json(Latch, self._folder.latch) if self._folder.latch.exists() else Latch()
        except PaveError as error:
            return DamagedLatch(stop_cause=f"the stop latch cannot be read: {error}")

    def log(self, event: Event) -> None:
        """Queue a line of the safety log."""
        self._entries.append(safety_log.Entry.of(event, self._platform))
        self._wake.set()

    def keep(self, latch: Latch) -> None:
        """Queue the latch for writing. A change of arming or of stop cause wakes the writer at once."""
        last = self._latch
        self._latch = latch
        if last is None or (last.armed, last.stop_cause) != (latch.armed, latch.stop_cause):
            self._wake.set()

    def close(self) -> list[str]:
        """Write what is queued and end the thread. Return the log lines that are unwritten, for the caller to show."""
        self._closing = True
        self._wake.set()
        self._thread.join(STUCK_S)
        return [entry.model_dump_json() for entry in list(self._entries)]

    def _work(self) -> None:
        while True:
            self._wake.wait(_PAUSE_S)
            self._wake.clear()
            closing = self._closing
            self._busy_since_s = time.monotonic()
            self._error = "; ".join(filter(None, (self._write_entries(), self._write_latch())))
            self._busy_since_s = None
            if closing:
                return

    def _write_entries(self) -> str:
        try:
            while self._entries:
                self._folder.write(partial(safety_log.append, self._folder.log, self._entries[0]))
                self._entries.popleft()
        except OSError as error:
            return f"{self._folder.log}: cannot be written: {reason(error)}"
        return ""

    def _write_latch(self) -> str:
        try:
            latch = self._latch
            if latch is not None and latch != self.saved:
                self._folder.write(partial(write_json, self._folder.latch, latch, durable=True))
                self.saved = latch
        except OSError as error:
            return f"{self._folder.latch}: cannot be written: {reason(error)}"
        return ""
