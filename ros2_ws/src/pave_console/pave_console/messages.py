"""What a page sends. Each `at_ms` is the server's steady time of sending, as the page reckons it, and never later."""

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
    """A gamepad of the browser's, in the layout of `pave_control.teleop.gamepad`."""

    axes: Annotated[tuple[Share, ...], Field(min_length=6, max_length=6)]
    buttons: Annotated[tuple[bool, ...], Field(min_length=15, max_length=15)]


class Beat(Model):
    """Thirty times a second."""

    type: Literal["beat"]
    at_ms: float
    hidden: bool = False
    held: bool = False
    """The takeover key."""
    rates: Annotated[tuple[Share, ...], Field(min_length=12, max_length=12)] = (0,) * 12
    """For each arm, along and about x, y and z."""
    toggles: tuple[bool, bool] = (False, False)
    """For each gripper, whether its key has been pressed an odd number of times in this takeover."""
    pad: Pad | None = None


class Stop(Model):
    """From any page, however old."""

    type: Literal["stop"]


class Command(Model):
    """A button."""

    type: Literal["command"]
    at_ms: float
    action: Action
    text: Text = ""
    """The name for `take_command`, `policy` or `other` for `reset`, a reason for `discard`, an outcome for `undo`."""
    episode: Text = ""
    """For `discard` and `undo`, the episode that the page named. They are refused if another is the newest by now."""


class Settings(Model):
    """What is being collected."""

    kind: Literal["demonstration", "rollout"] = "demonstration"
    task: Text = ""
    instruction: Text = ""
    round: Annotated[int, Field(ge=0, le=LAST_ROUND)] = 0
    group: Text = ""
    target: Annotated[int, Field(ge=1, le=10_000)] = 120


class Configure(Model):
    """The form."""

    type: Literal["configure"]
    settings: Settings


PageMessage = Beat | Stop | Command | Configure
PAGE_MESSAGE: TypeAdapter[PageMessage] = TypeAdapter(Annotated[PageMessage, Field(discriminator="type")])
