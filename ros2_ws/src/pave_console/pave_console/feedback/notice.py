"""The console's answer to a press that did not do what was asked."""

from __future__ import annotations

import math
import time

SHOWN_S = 8.0


class Notice:
    """One message to the operator, shown for `SHOWN_S` or until a press is accepted."""

    def __init__(self) -> None:
        self.number = 0
        """The count of texts posted, by which a page can tell a second refusal from the first."""
        self._text = ""
        self._until_s = -math.inf

    @property
    def text(self) -> str:
        """The text to show now; empty once it has expired."""
        return self._text if time.monotonic() < self._until_s else ""

    def post(self, text: str, lasting: bool = False) -> None:
        """Show a text. A `lasting` one does not expire, for the page may be out of contact or out of sight."""
        self.number += 1
        self._text = text
        self._until_s = math.inf if lasting else time.monotonic() + SHOWN_S

    def clear(self, keep_lasting: bool = False) -> None:
        """Remove the text. With `keep_lasting`, a lasting one stays."""
        if not (keep_lasting and self._until_s == math.inf):
            self._text = ""
