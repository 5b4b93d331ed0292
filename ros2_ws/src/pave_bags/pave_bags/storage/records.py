"""What every storage format yields."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from pave_bags.layout import DROPS_RECORD

MAX_MESSAGE_BYTES = 1 << 28
MAX_CHUNK_BYTES = 1 << 29
DEFINITION_ENCODING = "latin-1"
"""A bag holds a definition's bytes as its author saved them. Its fields are ASCII, so any code page gives the same."""


class Topic(NamedTuple):
    """A topic, and how to decode its messages."""

    name: str
    type: str
    encoding: str
    """`cdr` or `ros1`."""
    definition_encoding: str
    """`ros2msg`, `ros2idl` or `ros1msg`."""
    definition: str
    """Empty where the bag does not carry it."""


class Record(NamedTuple):
    """One message, still serialised."""

    topic: Topic
    arrival_ns: int
    data: bytes


@dataclass
class Findings:
    """What a pass over a bag learns besides its messages. It is whole only when the pass has ended."""

    topics: dict[str, Topic] = field(default_factory=dict)
    metadata: dict[str, dict[str, str]] = field(default_factory=dict)
    """MCAP's metadata records, by name."""
    losses: list[str] = field(default_factory=list)
    """The signs that the bag is not all there; empty for a complete bag."""
    notes: dict[str, None] = field(default_factory=dict)
    """What else the user should know, once each."""

    @property
    def dropped(self) -> dict[str, int]:
        """By topic, the messages that PAVE's recorder knows it never received."""
        return {topic: int(count) for topic, count in self.metadata.get(DROPS_RECORD, {}).items() if count.isdecimal()}
