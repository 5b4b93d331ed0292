"""Bytes kept on disk rather than in memory, so that a long recording needs no more memory than a short one."""

from __future__ import annotations

import os
import tempfile
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import overload

import numpy as np

_IMAGE_BYTES = range(1 << 12, 1 << 22)
"""The sizes of the messages that may hold a compressed image."""
_HEADER_BYTES = 512
"""An image starts within this many bytes of its message."""


class Spool:
    """An append-only temporary file without a name, which vanishes when it is closed or its process dies."""

    def __init__(self, folder: Path) -> None:
        """Create the file in `folder`, which should be on a real disk. The system's temporary folder may be in RAM."""
        self._file = tempfile.TemporaryFile(buffering=1 << 20, dir=folder)  # noqa: SIM115
        self.size = self._flushed = 0
        self._large_reads: deque[tuple[int, bytes]] = deque(maxlen=8)

    def add(self, data: bytes) -> int:
        """Append bytes, and return the offset at which they start."""
        start = self.size
        self.size += self._file.write(data)
        return start

    def read(self, start: int, size: int) -> bytes:
        if start + size > self._flushed:
            self._file.flush()
            self._flushed = self.size
        data = os.pread(self._file.fileno(), size, start)
        if size in _IMAGE_BYTES:
            self._large_reads.appendleft((start, data))
        return data

    def keep(self, image: bytes) -> int:
        """Store an image, and return its offset. One that is part of a message just read is not written again."""
        for start, message in self._large_reads:
            offset = message.find(image[:16], 0, _HEADER_BYTES)
            if offset >= 0 and message.startswith(image, offset):
                return start + offset
        return self.add(image)

    def close(self) -> None:
        self._file.close()


class SpooledImages(Sequence[bytes | None]):
    """One camera's image for each frame; None until it is set."""

    def __init__(self, spool: Spool, frames: int) -> None:
        self._spool = spool
        self._spans = np.zeros((frames, 2), np.int64)

    def __len__(self) -> int:
        return len(self._spans)

    def __setitem__(self, t: int, image: bytes) -> None:
        self._spans[t] = self._spool.keep(image), len(image)

    @overload
    def __getitem__(self, t: int) -> bytes | None: ...
    @overload
    def __getitem__(self, t: slice) -> list[bytes | None]: ...
    def __getitem__(self, t: int | slice) -> bytes | list[bytes | None] | None:
        if isinstance(t, slice):
            return [self[i] for i in range(len(self))[t]]
        start, size = self._spans[t].tolist()
        return self._spool.read(start, size) if size else None
