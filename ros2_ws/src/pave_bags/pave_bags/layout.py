"""What PAVE keeps in a bag's folder and its MCAP file, beside the messages."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from pydantic import NonNegativeInt

from pave_core.episode import EpisodeFacts, Outcome
from pave_core.io.files import Model, Stored, read_json

METADATA = "metadata.yaml"
CHECKSUMS = "checksums.json"
"""Written last, so it marks a bag that was closed."""
DISCARD_MARK = "discarded.json"

OWN_RECORD = "pave"
"""The metadata record with the bag's format version, episode id and robot profile."""
DROPS_RECORD = "pave_dropped"
"""By topic, how many messages never reached the recorder."""
RECOVERY_RECORD = "pave_recovered"
"""Present if the recording was cut, and the bag made of what was left."""


class Ending(Model):
    """How an episode ended, in the fields of `EpisodeFacts`."""

    outcome: Outcome
    reason: str
    corrections_kept: bool


class DiscardMark(Stored):
    """The contents of `discarded.json`. An episode can be discarded after its bag has closed, and bags never change."""

    NEWEST_VERSION: ClassVar[int] = 2
    format_version: int = 2
    """Version 2 added `restored` and `undos`. Version 1 reads as it is."""
    reason: str = ""
    restored: Ending | None = None
    """Set once the discard has been undone: the ending that holds again."""
    undos: NonNegativeInt = 0
    """How many discards of the episode have been undone. Of two copies of a mark, it tells the later."""

    def applied_to(self, facts: EpisodeFacts) -> EpisodeFacts:
        """Return the facts that hold for an episode whose bag states `facts`."""
        verdict = dict(self.restored) if self.restored else {"outcome": Outcome.DISCARDED, "reason": self.reason}
        return facts.model_copy(update=verdict)


def read_discard_mark(folder: Path) -> DiscardMark | None:
    """Read the mark in a bag's folder, if it has one."""
    path = folder / DISCARD_MARK
    return read_json(DiscardMark, path) if path.is_file() else None
