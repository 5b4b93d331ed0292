"""What PAVE keeps in a bag's folder and its MCAP file, beside the messages."""

from __future__ import annotations

from pave_core.files import Stored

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


class DiscardMark(Stored):
    """The contents of `discarded.json`. An episode can be discarded after its bag has closed, and bags never change."""

    reason: str = ""
