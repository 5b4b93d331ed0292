"""ROS 1 bags. They are read front to back: one that was cut or never closed lacks the index that `rosbags` needs."""

from __future__ import annotations

import bz2
import io
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import lz4.frame

from pave_bags.storage.records import DEFINITION_ENCODING, MAX_CHUNK_BYTES, Findings, Record, Topic
from pave_core.errors import PaveError

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _CHUNK, _CHUNK_INFO, _CONNECTION = (bytes([op]) for op in (2, 3, 5, 6, 7))
_DAMAGE = (ValueError, KeyError, OSError, EOFError, RuntimeError, struct.error)
"""The errors that a damaged file causes. bz2 raises `OSError`, and lz4 raises `RuntimeError`."""

Fields = dict[bytes, bytes]


def read_ros1(path: Path, findings: Findings) -> Iterator[Record]:
    """Yield a bag's messages in the order in which they were written."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if file.read(len(_MAGIC)) != _MAGIC:
            raise PaveError(f"{path.name} is not a ROS 1 bag of format 2.0")
        topics: dict[bytes, Topic] = {}
        index_at = 0
        chunks = 0
        indexed_chunks = 0
        try:
            for outer, body in _records(file, size):
                if outer[b"op"] == _BAG_HEADER:
                    index_at = _number(outer[b"index_pos"])
                    chunks = _number(outer[b"chunk_count"])
                indexed_chunks += outer[b"op"] == _CHUNK_INFO
                # The chunk that was open has no length yet, so its records seem to follow it.
                for fields, data in _unpack(outer, body) if outer[b"op"] == _CHUNK else [(outer, body)]:
                    if fields[b"op"] == _MESSAGE:
                        seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
                        yield Record(topics[fields[b"conn"]], seconds * 1_000_000_000 + nanoseconds, data)
                    elif fields[b"op"] == _CONNECTION:
                        topic = topics[fields[b"conn"]] = _topic(fields[b"topic"], _fields(data))
                        findings.topics[topic.name] = topic
        except _DAMAGE as error:
            if file.tell() <= index_at < size:  # The file goes on to its index, so this is no cut.
                raise PaveError(f"{path.name} is damaged ({str(error) or 'a record passes its end'})") from None
            index_at = 0
        if not index_at or indexed_chunks < chunks:
            findings.losses.append(f"{path.name} is cut short, or was not closed")


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _records(file: BinaryIO, size: int) -> Iterator[tuple[Fields, bytes]]:
    while file.tell() < size:
        yield _fields(_block(file, size)), _block(file, size)


def _block(file: BinaryIO, size: int) -> bytes:
    (length,) = struct.unpack("<I", file.read(4))
    if length > min(MAX_CHUNK_BYTES, size - file.tell()):
        raise EOFError
    return file.read(length)


def _fields(data: bytes) -> Fields:
    fields = {}
    at = 0
    while at < len(data):
        start = at + 4
        at = at + 4 + _number(data[at : at + 4])
        name, value = data[start:at].split(b"=", 1)
        fields[name] = value
    return fields


def _unpack(fields: Fields, body: bytes) -> Iterator[tuple[Fields, bytes]]:
    size = _number(fields[b"size"])
    compression = fields[b"compression"]
    if size > MAX_CHUNK_BYTES:
        raise ValueError(f"a chunk is larger than the limit of {MAX_CHUNK_BYTES} bytes")
    if compression != b"none":
        decompressor = {b"bz2": bz2.BZ2Decompressor, b"lz4": lz4.frame.LZ4FrameDecompressor}[compression]()
        body = decompressor.decompress(body, size + 1)
    if len(body) != size:
        raise ValueError("a chunk's size contradicts its bytes")
    return _records(io.BytesIO(body), size)


def _topic(name: bytes, connection: Fields) -> Topic:
    package, _, kind = connection[b"type"].decode().partition("/")
    definition = connection[b"message_definition"].decode(DEFINITION_ENCODING)
    return Topic(
        name=name.decode(),
        type=f"{package}/msg/{kind}",
        encoding="ros1",
        definition_encoding="ros1msg",
        definition=definition,
    )
