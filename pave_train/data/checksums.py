"""The seal that an episode's Arrow file carries, and that is checked before the file is parsed."""

from __future__ import annotations

import hashlib
import os
import struct
from collections.abc import Sequence
from pathlib import Path

Gap = tuple[int, int]
"""The start and end offsets of a range of bytes that the seal's hash leaves out."""

_ARROW_TAIL = struct.Struct("<I6s")
"""An Arrow file ends with the size of its footer and a magic word."""
_ARROW_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_GAP = struct.Struct("<QQ")
_SEAL = struct.Struct("<Q32s8s")
"""The seal's layout: the number of gaps listed before it, the SHA-256, and a mark whose digit is its version."""
_SEAL_MARK = b"PAVESUM1"


def seal_arrow(path: Path, gaps: Sequence[Gap]) -> None:
    """Put a hash into a new Arrow file, between its last record batch and its footer, where Arrow reads nothing.

    It covers every byte but those of `gaps`, which another hash must cover.
    """
    with path.open("r+b") as file:
        seal_start, footer = _footer(file.fileno())
        listed = b"".join(_GAP.pack(*gap) for gap in sorted(gaps))
        digest = _arrow_digest(file.fileno(), seal_start, listed, footer)
        file.seek(seal_start)
        file.write(listed + _SEAL.pack(len(gaps), digest, _SEAL_MARK) + footer)


def check_arrow(descriptor: int) -> bool:
    """Say whether an open Arrow file has a seal, without parsing it. Raise `ValueError` if the seal is broken."""
    footer_start, footer = _footer(descriptor)
    before = os.pread(descriptor, _SEAL.size, footer_start - _SEAL.size)
    if before.endswith(_ARROW_END_OF_STREAM):
        return False
    count, digest, mark = _SEAL.unpack(before)
    seal_start = footer_start - _SEAL.size - count * _GAP.size
    if mark != _SEAL_MARK or seal_start < 0:
        raise ValueError("its hash is missing")
    listed = os.pread(descriptor, count * _GAP.size, seal_start)
    if digest != _arrow_digest(descriptor, seal_start, listed, footer):
        raise ValueError("it has changed since it was written")
    return True


def _footer(descriptor: int) -> tuple[int, bytes]:
    """Return the offset at which the footer starts, and all bytes from there on."""
    size = os.fstat(descriptor).st_size
    if size < _SEAL.size + _ARROW_TAIL.size:
        raise ValueError("it is cut short")
    footer_size, magic = _ARROW_TAIL.unpack(os.pread(descriptor, _ARROW_TAIL.size, size - _ARROW_TAIL.size))
    start = size - _ARROW_TAIL.size - footer_size
    if magic != b"ARROW1" or start < _SEAL.size:
        raise ValueError("it is cut short, or its end has changed")
    return start, os.pread(descriptor, size - start, start)


def _arrow_digest(descriptor: int, seal_start: int, listed_gaps: bytes, footer: bytes) -> bytes:
    digest = hashlib.sha256(listed_gaps + footer)
    position = 0
    for start, end in (*_GAP.iter_unpack(listed_gaps), (seal_start, seal_start)):
        if not position <= start <= end <= seal_start:
            raise ValueError("it has changed since it was written")
        digest.update(os.pread(descriptor, start - position, position))
        position = end
    return digest.digest()
