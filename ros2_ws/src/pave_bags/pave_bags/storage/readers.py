"""Choosing the reader of a bag's file by its name."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import zstandard

from pave_bags.storage.mcap_file import read_mcap
from pave_bags.storage.records import Findings, Record
from pave_bags.storage.ros1_file import read_ros1
from pave_bags.storage.sqlite_file import read_sqlite
from pave_core.errors import PaveError

_READERS = {".mcap": read_mcap, ".db3": read_sqlite, ".bag": read_ros1}
_COMPRESSED = ".zstd"
_UNCLOSED = ".active"
MAX_EXPANSION = 1000
"""A compressed file may unpack to this many times its size, or to 1 GiB if that is more."""


def storage_suffix(name: str) -> str | None:
    """Return the storage format that a file's name implies, such as `.mcap`, or None if it holds no messages."""
    name = name.lower().removesuffix(_COMPRESSED).removesuffix(_UNCLOSED)
    return next((suffix for suffix in _READERS if name.endswith(suffix)), None)


def visible_entries(folder: Path) -> list[Path]:
    """Return a folder's entries that are not hidden, in natural order: `run_2` comes before `run_10`."""

    def natural_order(path: Path) -> list[str | int]:
        return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", path.name))]

    return sorted((entry for entry in folder.iterdir() if not entry.name.startswith(".")), key=natural_order)


def storage_files(entries: list[Path]) -> list[Path]:
    """Return those of a folder's entries that are files of messages."""
    files = [entry for entry in entries if storage_suffix(entry.name) and entry.is_file()]
    # Playing a compressed bag leaves the plain file beside the compressed one.
    return [file for file in files if not (file.suffix == _COMPRESSED and file.with_suffix("").is_file())]


def read_file(path: Path, findings: Findings) -> Iterator[Record]:
    """Yield a file's messages in the order in which they were written, and fill in `findings`."""
    suffix = storage_suffix(path.name)
    if suffix is None:
        raise PaveError(f"{path.name} is not a .mcap, .db3 or .bag file")
    if path.suffix.lower() == _COMPRESSED:
        return _read_compressed(path, findings)
    return _READERS[suffix](path, findings)


def _read_compressed(path: Path, findings: Findings) -> Iterator[Record]:
    with tempfile.TemporaryDirectory(prefix="pave-") as folder:
        plain = Path(folder) / path.stem
        try:
            with path.open("rb") as source, plain.open("wb") as target:
                reader = zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True)
                while block := reader.read(1 << 22):
                    if target.tell() > max(1 << 30, MAX_EXPANSION * path.stat().st_size):
                        raise PaveError(f"{path.name} unpacks to more than the limit of {MAX_EXPANSION} times its size")
                    target.write(block)
        except zstandard.ZstdError as error:
            raise PaveError(f"{path.name} cannot be decompressed ({error})") from None
        yield from read_file(plain, findings)
