"""Reading the messages of an MCAP file, and detecting whether it is cut or damaged."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from mcap import records

from pave_bags.layout import RECOVERY_RECORD
from pave_bags.storage.mcap_scan import MAGIC, Scan
from pave_bags.storage.records import DEFINITION_ENCODING, Findings, Record, Topic
from pave_core.errors import PaveError


def read_mcap(path: Path, findings: Findings) -> Iterator[Record]:
    """Yield a file's messages in the order in which they were written."""
    with path.open("rb") as file:
        # A recorder that dies just after a split leaves an empty file, which is cut rather than foreign.
        if not MAGIC.startswith(file.read(len(MAGIC))):
            raise PaveError(f"{path.name} is not an MCAP file")
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(MAGIC)))
        closed = file.tell() > 0 and file.read() == MAGIC
        scan = Scan(file)
        schemas: dict[int, records.Schema] = {}
        topics: dict[int, Topic] = {}
        for block in scan.blocks():
            for entry in block:
                if isinstance(entry, tuple):
                    channel_id, _, arrival_ns, _, data = entry
                    # A named tuple's own constructor is written in Python, and takes twice as long.
                    yield tuple.__new__(Record, (topics[channel_id], arrival_ns, data))
                elif isinstance(entry, records.Schema):
                    schemas[entry.id] = entry
                elif isinstance(entry, records.Channel):
                    topics[entry.id] = findings.topics[entry.topic] = _topic(entry, schemas.get(entry.schema_id))
                elif isinstance(entry, records.Metadata):
                    findings.metadata.setdefault(entry.name, {}).update(entry.metadata)
    if not closed:
        findings.losses.append(f"{path.name} is cut short")
    elif scan.damage:
        raise PaveError(f"{path.name} is damaged ({scan.damage})")
    elif RECOVERY_RECORD in findings.metadata:
        findings.losses.append(f"{path.name} was recovered from a cut recording")


def read_mcap_backward(path: Path) -> Iterator[Record]:
    """Yield a finished file's messages from the last to the first, reading no more of it than is asked for."""
    with path.open("rb") as file:
        scan = Scan(file)
        blocks = scan.blocks_from_end()
        descriptions = next(blocks, [])
        schemas = {entry.id: entry for entry in descriptions if isinstance(entry, records.Schema)}
        channels = [entry for entry in descriptions if isinstance(entry, records.Channel)]
        topics = {channel.id: _topic(channel, schemas.get(channel.schema_id)) for channel in channels}
        for block in blocks:
            for entry in reversed(block):
                if isinstance(entry, tuple):
                    channel_id, _, arrival_ns, _, data = entry
                    if channel_id not in topics:
                        raise PaveError(f"{path.name} is damaged (its index lacks a channel)")
                    yield Record(topics[channel_id], arrival_ns, data)
    if scan.damage:
        raise PaveError(f"{path.name} is damaged ({scan.damage})")


def _topic(channel: records.Channel, schema: records.Schema | None) -> Topic:
    if channel.message_encoding not in ("cdr", "ros1"):
        encoding = channel.message_encoding.upper() or "unknown"
        raise PaveError(f"not a ROS bag: {channel.topic} holds {encoding} messages, and PAVE reads ROS messages only")
    if schema is None:
        return Topic(
            name=channel.topic, type="", encoding=channel.message_encoding, definition_encoding="", definition=""
        )
    definition = schema.data.decode(DEFINITION_ENCODING)
    return Topic(
        name=channel.topic,
        type=schema.name,
        encoding=channel.message_encoding,
        definition_encoding=schema.encoding,
        definition=definition,
    )
