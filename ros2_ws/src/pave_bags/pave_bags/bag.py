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
    """One recording, and the files that hold its messages.

    The errors that its methods raise give only the cause; the caller adds the path.
    """

    path: Path
    """The bag's folder, or its first file if it shares that folder with other bags."""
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
        # Checksums reveal more than the metadata's message count, and parsing YAML takes as long as a short episode.
        if (self.path / CHECKSUMS).is_file():
            return
        promised = self._promised_messages()
        check_splits(self.path, self.files, findings, described=promised > 0)
        if count < promised:
            findings.losses.append(f"{METADATA} promises {promised} messages, but {count} are there")

    def discard_mark(self) -> DiscardMark | None:
        """Return the mark that says that the episode was discarded or restored after its bag closed, or None."""
        return read_discard_mark(self.path if self.path.is_dir() else self.path.parent)

    def _promised_messages(self) -> int:
        """Return the message count that `metadata.yaml` states, or 0 if that file is missing or unreadable.

        Everything else in the metadata is also in the files that hold the messages.
        """
        try:
            metadata = read_yaml(self.path / METADATA)
            return int(metadata["rosbag2_bagfile_information"]["message_count"])
        except (PaveError, LookupError, TypeError, ValueError, OverflowError):
            return 0
