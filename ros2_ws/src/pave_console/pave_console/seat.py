"""Which of the open pages commands, and whether it is still supervising."""

from __future__ import annotations

import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from pave_core.messages.values import refuse

PAGE_TIMEOUT_MS = 500
_SILENT = "the operator's page lost contact"


@dataclass(eq=False)
class Viewer:
    """One open page."""

    name: str = ""
    heard_s: float = -math.inf
    """When the page sent its last beat, on the steady clock."""
    hidden: bool = False
    commands_heard: int = 0
    """The number of commands received from the page. It tells a page that lost contact whether its press arrived."""


class Supervision(NamedTuple):
    """A page's unbroken watch over the robot. The controller stops an armed robot when the token changes."""

    token: str
    """The id of this supervision; empty while no page supervises."""
    lapse: str
    """Why the last supervision ended."""


class Seat:
    """Tracks the one page that is in command, and its supervision.

    A supervision that has lapsed never comes back: the same page gets another token.
    """

    def __init__(self, steady_s: Callable[[], float], timeout_s: float) -> None:
        self._steady_s = steady_s
        self.timeout_s = timeout_s
        self.holder: Viewer | None = None
        self._state = Supervision("", "")

    def supervision(self) -> Supervision:
        """Return the present supervision. Another thread may call this, and sees a lapse if the server's has hung."""
        holder = self.holder
        state = self._state
        return Supervision("", _SILENT) if state.token and holder and self._silent(holder) else state

    def objection(self, viewer: Viewer, armed: bool) -> str:
        """Return why a page may not take command, or an empty string if it may.

        A forgotten page locks nobody out, since any page may take command once the robot is stopped.
        """
        other = self.holder if self.holder is not viewer else None
        return f"{other.name or 'another page'} commands the armed robot; stop it first" if other and armed else ""

    def take(self, viewer: Viewer, armed: bool) -> None:
        """Put a page in command. Raises `PaveError` if another page commands the armed robot."""
        refuse("take command", self.objection(viewer, armed))
        if self.holder is not viewer:
            self.lapse("another page took command")
            self.holder = viewer
            self._renew(viewer)

    def give_up(self, viewer: Viewer, why: str) -> None:
        """Take command away from this page, if it has it."""
        if self.holder is viewer:
            self.lapse(why)
            self.holder = None

    def beat(self, viewer: Viewer, sent_s: float, hidden: bool) -> None:
        """Record a page's heartbeat. For the page in command, this renews or ends its supervision."""
        if viewer is self.holder and (hidden or self._silent(viewer)):
            self.lapse("the operator's page was hidden or closed" if hidden else _SILENT)
        viewer.heard_s = min(sent_s, self._steady_s())
        viewer.hidden = hidden
        if viewer is self.holder:
            self._renew(viewer)

    def lapse(self, why: str) -> None:
        """End the present supervision."""
        if self._state.token:
            now = self.supervision()
            self._state = Supervision("", why) if now.token else now

    def _renew(self, holder: Viewer) -> None:
        if not (self._state.token or holder.hidden or self._silent(holder)):
            self._state = self._state._replace(token=secrets.token_hex(8))

    def _silent(self, viewer: Viewer) -> bool:
        return self._steady_s() - viewer.heard_s > self.timeout_s
