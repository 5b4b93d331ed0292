"""Decoders that also know the S1's messages, which a workstation has from the twin."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

from pave_bags.storage.decoding import Decoder, plain_bytes
from pave_bags.storage.records import Record, Topic
from pave_core.observation import Message
from pave_sim import S1_DEFINITIONS


@lru_cache(1024)
def decoder(topic: Topic, folders: tuple[Path, ...] = ()) -> Decoder:
    """Return the decoder of a topic. `folders` hold the user's own `.msg` files."""
    return Decoder(topic, folders, built_in=(S1_DEFINITIONS,))


def decode(record: Record) -> Message:
    """Decode a record's message. Damaged bytes raise `InvalidFrameError`; an unknown type raises `PaveError`."""
    return decoder(record.topic)(plain_bytes(record))
