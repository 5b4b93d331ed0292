"""The looks of the twin's table. A look alters the pictures, and never the physics."""

from __future__ import annotations

from pave_core.episode import Word

_CLUTTERED_VERSION = 1
"""The cluttered look's version. Raise it when the look changes, so that episodes get new ids and evaluations rerun."""


class Look(Word):
    """What the cameras see besides the task."""

    PLAIN = "plain"
    CLUTTERED = "cluttered"

    @property
    def key(self) -> dict[str, str]:
        """The fields that this look adds to the hash of an episode or an evaluation. The plain look adds none."""
        return {} if self == Look.PLAIN else {"look": f"{self}-{_CLUTTERED_VERSION}"}
