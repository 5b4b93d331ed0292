"""The hashes that a dataset's files carry, and that are checked before a file is trusted."""

from __future__ import annotations

import hashlib
import json
import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pave_core.errors import PaveError, reason
from pave_core.files import Stored, validate, write_text

S = TypeVar("S", bound=Stored)
Gap = tuple[int, int]
"""Where some bytes start in a file, and where they end."""

_JSON_KEY = "sha256"
_ARROW_TAIL = struct.Struct("<I6s")
"""An Arrow file ends with the size of its footer and a magic word."""
_ARROW_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_GAP = struct.Struct("<QQ")
_SEAL = struct.Struct("<Q32s8s")
"""The number of gaps that precede it, the SHA-256, and a mark whose digit is the seal's version."""
_SEAL_MARK = b"PAVESUM1"


class DamagedFileError(PaveError):
    """A stored file is not as it was written."""


def write_sealed_json(path: Path, value: Stored, exclude_none: bool = False) -> None:
    """Write `value` in its newest version, atomically and durably, with a hash of all its keys and values."""
    data = value.model_dump(mode="json", exclude_none=exclude_none) | {"format_version": value.NEWEST_VERSION}
    data[_JSON_KEY] = _json_digest(data)
    write_text(path, json.dumps(data, indent=1, ensure_ascii=False) + "\n", durable=True)


def read_sealed_json(model: type[S], path: Path) -> S:
    """Read what `write_sealed_json` wrote, or a file of version 1 from before files had a hash."""
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise PaveError(f"{path}: {reason(error)}") from None
    except (ValueError, RecursionError) as error:
        raise DamagedFileError(f"{path}: not valid JSON ({error})") from None
    if not isinstance(data, dict):
        raise DamagedFileError(f"{path}: not a JSON object")
    stated = data.pop(_JSON_KEY, None)
    version = data.get("format_version")
    if isinstance(version, int) and version > model.NEWEST_VERSION:
        # A later release may hash in another way. Its file is refused for its version, and never made again.
        return validate(model, data, path)
    if (stated is not None or version != 1) and stated != _json_digest(data):
        raise DamagedFileError(f"{path}: has changed since it was written")
    try:
        return validate(model, data, path)
    except PaveError as error:
        raise DamagedFileError(str(error)) from None


def _json_digest(data: dict[str, Any]) -> str:
    """Spacing and line endings do not count. The order of keys does, since that of the cameras has a meaning."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()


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
    """Where the footer starts, and all bytes from there on."""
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
