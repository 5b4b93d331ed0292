"""A bag: one recording, in one or more files of any storage format."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pave_bags.layout import CHECKSUMS, METADATA, DiscardMark, read_discard_mark
from pave_bags.splits import check_splits
from pave_bags.storage.readers import read_file
from pave_bags.storage.records import Findings, Record
from pave_core.errors import PaveError
from pave_core.io.settings import read_yaml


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
            for record in read_file(file, findings):
                count += 1
                yield record
        # Checksums tell more than the promised count does, and YAML takes as long to parse as a short episode.
        if (self.path / CHECKSUMS).is_file():
            return
        promised = self._promised_messages()
        check_splits(self.path, self.files, findings, described=promised > 0)
        if count < promised:
            findings.losses.append(f"{METADATA} promises {promised} messages, but {count} are there")

    def discard_mark(self) -> DiscardMark | None:
        """What the operator said, if the episode was discarded or restored after its bag had closed."""
        return read_discard_mark(self.path if self.path.is_dir() else self.path.parent)

    def _promised_messages(self) -> int:
        """0 where the metadata is missing or unreadable; everything else in it is also in the files."""
        try:
            metadata = read_yaml(self.path / METADATA)
            return int(metadata["rosbag2_bagfile_information"]["message_count"])
        except (PaveError, LookupError, TypeError, ValueError, OverflowError):
            return 0
