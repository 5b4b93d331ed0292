"""MCAP files. They are read front to back, not by their index, so that a cut file gives every whole chunk."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader, breakup_chunk
from zstandard import ZstdError

from pave_core.bag_layout import RECOVERY_RECORD
from pave_core.errors import PaveError
from pave_train.bags.records import MAX_RECORD_BYTES, Findings, Record, Topic

_MAGIC = b"\x89MCAP0\r\n"
_DAMAGE = (McapError, ValueError, KeyError, OverflowError, struct.error, ZstdError, RuntimeError)  # The last is lz4's.


def read_mcap(path: Path, findings: Findings) -> Iterator[Record]:
    """Yield a file's messages in the order in which they were written."""
    with path.open("rb") as file:
        # A recorder that dies just after a split leaves an empty file, which is cut rather than foreign.
        if not _MAGIC.startswith(file.read(len(_MAGIC))):
            raise PaveError(f"{path.name} is not an MCAP file")
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(_MAGIC)))
        closed = file.tell() > 0 and file.read() == _MAGIC
        file.seek(0)
        try:
            yield from _messages(file, findings)
        except _DAMAGE as error:
            if closed:
                raise PaveError(f"{path.name} is damaged ({str(error) or 'a record passes its end'})") from None
        if not closed:
            findings.losses.append(f"{path.name} is cut short")
        elif RECOVERY_RECORD in findings.metadata:
            findings.losses.append(f"{path.name} was recovered from a cut recording")


def _messages(file: BinaryIO, findings: Findings) -> Iterator[Record]:
    schemas: dict[int, records.Schema] = {}
    topics: dict[int, Topic] = {}
    for outer in StreamReader(file, emit_chunks=True, record_size_limit=MAX_RECORD_BYTES).records:
        inner = [outer]
        if isinstance(outer, records.Chunk):
            if outer.uncompressed_size > MAX_RECORD_BYTES:
                raise ValueError(f"a chunk is larger than the limit of {MAX_RECORD_BYTES} bytes")
            inner = breakup_chunk(outer, validate_crc=True)
        for record in inner:
            if isinstance(record, records.Message):
                yield Record(topics[record.channel_id], record.log_time, record.data)
            elif isinstance(record, records.Schema):
                schemas[record.id] = record
            elif isinstance(record, records.Channel):
                topics[record.id] = findings.topics[record.topic] = _topic(record, schemas.get(record.schema_id))
            elif isinstance(record, records.Metadata):
                findings.metadata.setdefault(record.name, {}).update(record.metadata)


def _topic(channel: records.Channel, schema: records.Schema | None) -> Topic:
    if channel.message_encoding not in ("cdr", "ros1"):
        encoding = channel.message_encoding.upper() or "unknown"
        raise PaveError(f"not a ROS bag: {channel.topic} holds {encoding} messages, and PAVE reads ROS messages only")
    if schema is None:
        return Topic(channel.topic, "", channel.message_encoding, "", "")
    return Topic(channel.topic, schema.name, channel.message_encoding, schema.encoding, schema.data.decode())
