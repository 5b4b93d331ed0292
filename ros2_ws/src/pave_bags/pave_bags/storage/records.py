"""The values that the reader of every storage format yields."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from pave_bags.layout import DROPS_RECORD

MAX_MESSAGE_BYTES = 1 << 28
MAX_CHUNK_BYTES = 1 << 29
DEFINITION_ENCODING = "latin-1"
"""How a definition's bytes, which a bag holds as their author saved them, are decoded.

The fields of a definition are ASCII, so any code page gives the same fields.
"""


class Topic(NamedTuple):
    """A topic, and how to decode its messages."""

    name: str
    type: str
    encoding: str
    """How the messages are serialised: `cdr` or `ros1`."""
    definition_encoding: str
    """The language of the definition: `ros2msg`, `ros2idl` or `ros1msg`."""
    definition: str
    """The text that defines the type. It is empty if the bag does not carry it."""


class Record(NamedTuple):
    """One message, still serialised."""

    topic: Topic
    arrival_ns: int
    data: bytes


@dataclass
class Findings:
    """What a pass over a bag learns besides its messages. It is complete only when the pass has ended."""

    topics: dict[str, Topic] = field(default_factory=dict)
    metadata: dict[str, dict[str, str]] = field(default_factory=dict)
    """MCAP's metadata records, by name."""
    losses: list[str] = field(default_factory=list)
    """The signs that the bag is not all there; empty for a complete bag."""
    notes: dict[str, None] = field(default_factory=dict)
    """Other things that the user should know, as the keys of a dict so that each appears once."""

    @property
    def dropped(self) -> dict[str, int]:
        """How many messages PAVE's recorder knows that it never received, by topic."""
        return {topic: int(count) for topic, count in self.metadata.get(DROPS_RECORD, {}).items() if count.isdecimal()}
