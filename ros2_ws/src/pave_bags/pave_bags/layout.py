"""What PAVE keeps in a bag's folder and its MCAP file, beside the messages."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from pydantic import NonNegativeInt

from pave_core.episode import EpisodeFacts, Outcome
from pave_core.io.files import Model, Stored, read_json

METADATA = "metadata.yaml"
CHECKSUMS = "checksums.json"
"""The name of the checksums file. It is written last, so it marks a bag that was closed."""
DISCARD_MARK = "discarded.json"

OWN_RECORD = "pave"
"""The metadata record with the bag's format version, episode id and robot profile."""
DROPS_RECORD = "pave_dropped"
"""The metadata record that counts, by topic, the messages that never reached the recorder."""
RECOVERY_RECORD = "pave_recovered"
"""The metadata record that marks a bag which was rebuilt from what was left of a cut recording."""


class Ending(Model):
    """How an episode ended, in the fields of `EpisodeFacts`."""

    outcome: Outcome
    reason: str
    corrections_kept: bool


class DiscardMark(Stored):
    """The contents of `discarded.json`. An episode can be discarded after its bag has closed, and bags never change."""

    NEWEST_VERSION: ClassVar[int] = 2
    format_version: int = 2
    """Version 2 added `restored` and `undos`. Version 1 needs no migration."""
    reason: str = ""
    restored: Ending | None = None
    """The ending that holds again once the discard has been undone. It is None until then."""
    undos: NonNegativeInt = 0
    """How many discards of the episode have been undone. It shows which of two copies of a mark is the later."""

    def applied_to(self, facts: EpisodeFacts) -> EpisodeFacts:
        """Return the facts that hold for an episode whose bag states `facts`."""
        verdict = dict(self.restored) if self.restored else {"outcome": Outcome.DISCARDED, "reason": self.reason}
        return facts.model_copy(update=verdict)


def read_discard_mark(folder: Path) -> DiscardMark | None:
    """Read the discard mark in a bag's folder, or return None if it has none."""
    path = folder / DISCARD_MARK
    return read_json(DiscardMark, path) if path.is_file() else None
