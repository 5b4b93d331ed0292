"""The messages that a page sends to the server.

Each `at_ms` is the time of sending on the server's steady clock, as the page estimates it. The estimate is never later
than the true time.
"""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from pave_core.io.files import Model
from pave_core.seeds import LAST_ROUND

Share = Annotated[float, Field(ge=-1, le=1)]
Text = Annotated[str, Field(max_length=500)]
Action = Literal[
    "arm",
    "home",
    "start",
    "success",
    "failure",
    "discard",
    "undo",
    "resume",
    "reset",
    "take_command",
    "give_up_command",
]


class Pad(Model):
    """A reading of the browser's gamepad, in the layout of `pave_control.teleop.gamepad`."""

    axes: Annotated[tuple[Share, ...], Field(min_length=6, max_length=6)]
    buttons: Annotated[tuple[bool, ...], Field(min_length=15, max_length=15)]


class Beat(Model):
    """A page's heartbeat with its steering input, sent thirty times a second."""

    type: Literal["beat"]
    at_ms: float
    hidden: bool = False
    held: bool = False
    """Whether the takeover key is down."""
    rates: Annotated[tuple[Share, ...], Field(min_length=12, max_length=12)] = (0,) * 12
    """Each arm's rates [2 * 6] from -1 to 1: along x, y and z, and then about them."""
    toggles: tuple[bool, bool] = (False, False)
    """For each gripper, whether its key has been pressed an odd number of times in this takeover."""
    pad: Pad | None = None


class Stop(Model):
    """A press of Stop. It is obeyed from any page, however late it arrives."""

    type: Literal["stop"]


class Command(Model):
    """A press of any button but Stop."""

    type: Literal["command"]
    at_ms: float
    action: Action
    text: Text = ""
    """The name for `take_command`, `policy` or `other` for `reset`, a reason for `discard`, an outcome for `undo`."""
    episode: Text = ""
    """For `discard` and `undo`, the episode that the page named. They are refused if another is the newest by now."""


class Settings(Model):
    """The operator's settings for the episodes that are being collected."""

    kind: Literal["demonstration", "rollout"] = "demonstration"
    task: Text = ""
    instruction: Text = ""
    round: Annotated[int, Field(ge=0, le=LAST_ROUND)] = 0
    group: Text = ""
    target: Annotated[int, Field(ge=1, le=10_000)] = 120


class Configure(Model):
    """A submission of the set-up form."""

    type: Literal["configure"]
    settings: Settings


PageMessage = Beat | Stop | Command | Configure
PAGE_MESSAGE: TypeAdapter[PageMessage] = TypeAdapter(Annotated[PageMessage, Field(discriminator="type")])
