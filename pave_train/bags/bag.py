"""A bag: one recording, in one or more files of any storage format."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml
import zstandard

from pave_core.bag_layout import CHECKSUMS, DISCARD_MARK, METADATA, DiscardMark
from pave_core.errors import PaveError
from pave_core.files import read_json
from pave_train.bags.mcap_file import read_mcap
from pave_train.bags.records import Findings, Record
from pave_train.bags.ros1_file import read_ros1
from pave_train.bags.sqlite_file import read_sqlite

_READERS = {".mcap": read_mcap, ".db3": read_sqlite, ".bag": read_ros1}
_COMPRESSED = ".zstd"
_UNCLOSED = ".active"
MAX_EXPANSION = 1000
"""A compressed file may unpack to this many times its size, or to 1 GiB if that is more."""


def storage_suffix(name: str) -> str | None:
    """The format of a file that holds messages, such as `.mcap`; None for any other file."""
    name = name.lower().removesuffix(_COMPRESSED).removesuffix(_UNCLOSED)
    return next((suffix for suffix in _READERS if name.endswith(suffix)), None)


@dataclass(frozen=True)
class Bag:
    """The errors that its methods raise give the cause; the caller adds the path."""

    path: Path
    """Its folder; or its first file, if it shares that folder with other bags."""
    files: tuple[Path, ...]
    """The files that hold messages, in order."""
    definitions: tuple[Path, ...] = ()
    """Folders of `.msg` files, for the types that the bag does not define."""

    def read(self, findings: Findings) -> Iterator[Record]:
        """Yield every message, file by file, and fill in `findings`."""
        if not self.files:
            raise PaveError("the bag's folder holds no .mcap or .db3 file")
        count = 0
        for file in self.files:
            for record in _read_file(file, findings):
                count += 1
                yield record
        # Checksums tell more than the promised count does, and YAML takes as long to parse as a short episode.
        if not (self.path / CHECKSUMS).is_file() and count < (promised := self._promised_messages()):
            findings.losses.append(f"{METADATA} promises {promised} messages, but {count} are there")

    def discard_mark(self) -> DiscardMark | None:
        """What the operator said, if the episode was discarded after its bag had closed."""
        path = (self.path if self.path.is_dir() else self.path.parent) / DISCARD_MARK
        return read_json(DiscardMark, path) if path.is_file() else None

    def _promised_messages(self) -> int:
        """0 where the metadata is missing or unreadable; everything else in it is also in the files."""
        try:
            metadata = yaml.safe_load((self.path / METADATA).read_bytes())
            return int(metadata["rosbag2_bagfile_information"]["message_count"])
        except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError):
            return 0


def _read_file(path: Path, findings: Findings) -> Iterator[Record]:
    read = _READERS[storage_suffix(path.name) or ""]
    if path.suffix.lower() != _COMPRESSED:
        yield from read(path, findings)
        return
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
        yield from read(plain, findings)
