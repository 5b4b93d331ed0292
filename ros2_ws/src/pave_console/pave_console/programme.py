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
"""The wait after the twin's table is laid, so that every node has seen the new scene."""


class Progress(NamedTuple):
    """How far a programme has come and what is next, as the page shows it."""

    title: str
    done: int
    target: int
    note: str
    instruction: str
    setup: str = ""
    """How to lay the scene for the next episode."""
    objection: str = ""
    """Why no episode can start now; empty if one can."""
    advice: str = ""
    """What to do, where that is not simply to start the next episode."""
    warning: str = ""
    """What looks wrong, but blocks nothing."""


class Entry(NamedTuple):
    """An episode's name and outcome, as its collection or evaluation records them."""

    name: str
    outcome: str = ""
    """The outcome in words; empty until the episode has ended."""
    reason: str = ""


class Programme(Protocol):
    """A sequence of episodes that the operator works through. Its methods run on the server's thread."""

    @property
    def task(self) -> str:
        """The task of the next episode."""
        ...

    def progress(self) -> Progress: ...

    def entry(self, facts: EpisodeFacts) -> Entry:
        """Return an episode's name and outcome, as this programme records them."""
        ...

    def hear(self, record: Event | Episode) -> None:
        """Note an event or an episode's facts that the controller has announced."""
        ...

    async def keep(self, supervised: bool) -> None:
        """Do the background work that is due, such as saving. It is called several times a second.

        `supervised` says that a page supervises the robot, and that no action is starting motion.
        """
        ...

    async def start(self, operator: str) -> None:
        """Start the next episode, or raise `PaveError`."""
        ...

    def close(self) -> None:
        """Save whatever is still unsaved."""
        ...


async def start_on_twin(stack: Stack, seed: int, operator: str, **fields: object) -> None:
    """Disarm, lay the table, arm and start, with the layout's instruction unless `fields` has one.

    Only the twin retries a refused start. A real robot must move at once or not at all.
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
