"""What the operator is working through: a round's collection, or an evaluation's trials."""

from __future__ import annotations

import asyncio
import time
from typing import NamedTuple, Protocol

from pave_console.stack import Answer, Stack, ask
from pave_control.teleop.presses import REPEAT_NS
from pave_core.episode import EpisodeFacts
from pave_core.errors import PaveError
from pave_core.messages.values import Episode, Event, refuse

_TWIN_PATIENCE_S = 20
_STARTING_UP = "is not running", "no messages are arriving", "has not heard", "being measured"
_PASSING = *_STARTING_UP, "still coming", "came twice", "is not done"
_SETTLE_S = 0.4
"""Every node must have seen a new scene."""


class Progress(NamedTuple):
    """For the page."""

    title: str
    done: int
    target: int
    note: str
    instruction: str
    setup: str = ""
    """How to lay the scene for the next episode."""
    objection: str = ""
    """Why none can start now."""
    advice: str = ""
    """What to do, where that is not simply to start the next episode."""
    warning: str = ""
    """What looks wrong, but blocks nothing."""


class Entry(NamedTuple):
    """An episode in the words of the record that it counts in."""

    name: str
    outcome: str = ""
    """Empty until it has ended."""
    reason: str = ""


class Programme(Protocol):
    """Its methods run on the server's thread."""

    @property
    def task(self) -> str:
        """Of the next episode."""
        ...

    def progress(self) -> Progress: ...

    def entry(self, facts: EpisodeFacts) -> Entry:
        """Say how an episode stands in the record."""
        ...

    def hear(self, record: Event | Episode) -> None:
        """Take what the controller has announced."""
        ...

    async def keep(self, supervised: bool) -> None:
        """Do what is due. It is called several times a second."""
        ...

    async def start(self, operator: str) -> None:
        """Start the next episode, or raise `PaveError`."""
        ...

    def close(self) -> None:
        """Write what has not been."""
        ...


async def start_on_twin(stack: Stack, seed: int, operator: str, **fields: object) -> None:
    """Disarm, lay the table, arm and start, with the layout's instruction unless `fields` has one.

    Only here is a start tried again: a robot moves at once or not at all.
    """
    refuse("start", "the robot is stopped" if stack.snapshot.stop_cause else "")
    await ask(stack, "reset")
    layout = await _insist(stack, "twin/reset", 0.1, seed=seed)
    await asyncio.sleep(_SETTLE_S)
    await _insist(stack, "arm", REPEAT_NS / 1e9, operator_name=operator)
    await _insist(stack, "start_episode", REPEAT_NS / 1e9, **{"instruction": layout["instruction"], **fields})


async def _insist(stack: Stack, service: str, pause_s: float, **fields: object) -> Answer:
    deadline_s = time.monotonic() + _TWIN_PATIENCE_S
    while True:
        try:
            return await ask(stack, service, **fields)
        except PaveError as error:
            if time.monotonic() > deadline_s or not any(words in str(error) for words in _PASSING):
                raise
        await asyncio.sleep(pause_s + 0.05)
