"""MCAP files. They are read front to back, not by their index, so that a cut file gives every whole chunk."""

from __future__ import annotations

import io
import os
import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import lz4.frame
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from zstandard import ZstdDecompressor, ZstdError

from pave_core.bag_layout import RECOVERY_RECORD
from pave_core.errors import PaveError
from pave_train.bags.records import MAX_CHUNK_BYTES, Findings, Record, Topic

_MAGIC = b"\x89MCAP0\r\n"
_HEAD = struct.Struct("<BQ")
"""A record's opcode and length."""
_MESSAGE, _MESSAGE_OPCODE = struct.Struct("<H4xq8x"), int(Opcode.MESSAGE)
"""A message's channel and log time."""
_DESCRIPTIONS: dict[int, Callable[[ReadDataStream], records.McapRecord]] = {
    Opcode.SCHEMA: records.Schema.read,
    Opcode.CHANNEL: records.Channel.read,
    Opcode.METADATA: records.Metadata.read,
}
_DAMAGE = (McapError, ValueError, KeyError, OverflowError, struct.error, ZstdError, RuntimeError)  # The last is lz4's.


def read_mcap(path: Path, findings: Findings) -> Iterator[Record]:
    """Yield a file's messages in the order in which they were written."""
    with path.open("rb") as file:
        # A recorder that dies just after a split leaves an empty file, which is cut rather than foreign.
        if not _MAGIC.startswith(file.read(len(_MAGIC))):
            raise PaveError(f"{path.name} is not an MCAP file")
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(_MAGIC)))
        closed = file.tell() > 0 and file.read() == _MAGIC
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

    def learn(record: records.McapRecord) -> None:
        if isinstance(record, records.Schema):
            schemas[record.id] = record
        elif isinstance(record, records.Channel):
            topics[record.id] = findings.topics[record.topic] = _topic(record, schemas.get(record.schema_id))
        elif isinstance(record, records.Metadata):
            findings.metadata.setdefault(record.name, {}).update(record.metadata)

    for opcode, body in _outer_records(file):
        if opcode == Opcode.CHUNK:
            yield from _chunk_messages(records.Chunk.read(_stream(body)), topics, learn)
        elif opcode == Opcode.MESSAGE:
            channel, arrival_ns = _MESSAGE.unpack_from(body)
            yield Record(topics[channel], arrival_ns, body[_MESSAGE.size :])
        elif opcode in _DESCRIPTIONS:
            learn(_DESCRIPTIONS[opcode](_stream(body)))


def _outer_records(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    size, opcode = os.fstat(file.fileno()).st_size, None
    file.seek(len(_MAGIC))
    while opcode != Opcode.FOOTER:
        opcode, length = _HEAD.unpack(file.read(_HEAD.size))
        # A power cut can leave zeros where the last writes should be, and zero is no opcode.
        if not opcode or length > size - file.tell():
            raise ValueError("a record passes its end")
        if opcode == Opcode.ATTACHMENT:
            file.seek(length, os.SEEK_CUR)
        else:
            yield opcode, file.read(_within_limit(length))


def _chunk_messages(
    chunk: records.Chunk, topics: dict[int, Topic], learn: Callable[[records.McapRecord], None]
) -> Iterator[Record]:
    """The library's own loop takes a fifth of a whole conversion's time."""
    size, data, at = _within_limit(chunk.uncompressed_size), chunk.data, 0
    if chunk.compression == "zstd":
        data = ZstdDecompressor().stream_reader(data, read_across_frames=True).read(size + 1)
    elif chunk.compression == "lz4":
        data = lz4.frame.LZ4FrameDecompressor().decompress(data, size + 1)
    elif chunk.compression:
        raise ValueError(f"a chunk is compressed with {chunk.compression!r}")
    if len(data) != size or (chunk.uncompressed_crc and zlib.crc32(data) != chunk.uncompressed_crc):
        raise ValueError("crc or size of a chunk does not match")
    while at < size:
        opcode, length = _HEAD.unpack_from(data, at)
        start, at = at + _HEAD.size, at + _HEAD.size + length
        if at > size or not opcode:
            raise ValueError("a record passes the end of its chunk")
        if opcode == _MESSAGE_OPCODE:
            channel, arrival_ns = _MESSAGE.unpack_from(data, start)
            yield Record(topics[channel], arrival_ns, data[start + _MESSAGE.size : at])
        elif opcode in _DESCRIPTIONS:
            learn(_DESCRIPTIONS[opcode](_stream(data[start:at])))


def _within_limit(size: int) -> int:
    if size > MAX_CHUNK_BYTES:
        raise ValueError(f"a chunk is larger than the limit of {MAX_CHUNK_BYTES >> 20} MiB")
    return size


def _stream(data: bytes) -> ReadDataStream:
    return ReadDataStream(io.BytesIO(data))


def _topic(channel: records.Channel, schema: records.Schema | None) -> Topic:
    if channel.message_encoding not in ("cdr", "ros1"):
        encoding = channel.message_encoding.upper() or "unknown"
        raise PaveError(f"not a ROS bag: {channel.topic} holds {encoding} messages, and PAVE reads ROS messages only")
    if schema is None:
        return Topic(channel.topic, "", channel.message_encoding, "", "")
    return Topic(channel.topic, schema.name, channel.message_encoding, schema.encoding, schema.data.decode())
