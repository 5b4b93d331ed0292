"""The low-level MCAP reader. It scans front to back, not by the index, so that a cut file gives every whole chunk."""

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

from pave_bags.storage.records import MAX_CHUNK_BYTES
from pave_core.errors import PaveError

MAGIC = b"\x89MCAP0\r\n"
_HEAD = struct.Struct("<BQ")
"""A record's opcode and length."""
_MESSAGE = struct.Struct("<HIqq")
_CHUNK = struct.Struct("<16xQII")
"""A chunk's unpacked size, its CRC, and the length of its compression's name."""
_FOOTER = struct.Struct("<BQQ12x8s")
"""The layout of a file's end: the footer's opcode and length, where the summary starts, and the magic."""
_CHUNK_INDEX = struct.Struct("<16xQ")
"""The field of a chunk index record that says where the chunk starts."""
_MESSAGE_OPCODE = int(Opcode.MESSAGE)
_DESCRIPTIONS: dict[int, Callable[[ReadDataStream], records.McapRecord]] = {
    Opcode.SCHEMA: records.Schema.read,
    Opcode.CHANNEL: records.Channel.read,
    Opcode.METADATA: records.Metadata.read,
}
_DAMAGE = (McapError, ValueError, OverflowError, struct.error, ZstdError, RuntimeError)  # The last is lz4's.
_PAST_THE_END = "a record passes its end"

Entry = tuple[int, int, int, int, bytes] | records.McapRecord
"""A message as its channel, sequence, log time, publish time and data; or a schema, a channel or metadata."""


def only_mcap(folder: Path) -> Path:
    """Return the single MCAP file in the folder of a bag that PAVE recorded, or raise `PaveError`."""
    files = [path for path in sorted(folder.glob("*.mcap")) if not path.name.startswith(".")]
    if len(files) != 1:
        raise PaveError(f"{folder}: holds {len(files)} .mcap files, and a bag that PAVE recorded holds one")
    return files[0]


class Scan:
    """A pass over an MCAP file. Iterating yields its schemas, channels, messages and metadata, up to any damage."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = os.fstat(file.fileno()).st_size
        self._schema_ids: set[int] = set()
        self._channel_ids: set[int] = set()
        self.whole_bytes = 0
        """How much of the file has been read and found whole."""
        self.finished = False
        """Whether the scan reached the file's footer."""
        self.damage = ""
        """What stopped the scan before the footer, or an empty string."""

    def __iter__(self) -> Iterator[records.McapRecord]:
        for block in self.blocks():
            for entry in block:
                if isinstance(entry, tuple):
                    channel_id, sequence, log_time, publish_time, data = entry
                    yield records.Message(
                        channel_id=channel_id,
                        sequence=sequence,
                        log_time=log_time,
                        publish_time=publish_time,
                        data=data,
                    )
                else:
                    yield entry

    def blocks(self) -> Iterator[list[Entry]]:
        """Yield what each outer record holds, once all of it has passed its checks.

        Messages are plain tuples here, because the library's objects take a fifth of a whole conversion's time.
        """
        file = self._file
        file.seek(0)
        if file.read(len(MAGIC)) != MAGIC:
            self.damage = "it does not start as MCAP does"
            return
        while not self.finished:
            try:
                entries = self._next_block()
            except _DAMAGE as error:
                self.damage = str(error) or _PAST_THE_END
                return
            self.whole_bytes = file.tell()
            yield entries

    def blocks_from_end(self) -> Iterator[list[Entry]]:
        """Yield the schemas and channels of a finished file, and then what each chunk holds, from the last chunk on.

        This uses the file's index. If there is none, or the file is damaged, it stops and sets `damage`.
        """
        try:
            descriptions, chunk_starts = self._summary()
            yield descriptions
            for start in sorted(chunk_starts, reverse=True):
                self._file.seek(min(start, self._size))
                yield self._next_block()
        except _DAMAGE as error:
            self.damage = str(error) or _PAST_THE_END

    def _summary(self) -> tuple[list[Entry], list[int]]:
        """Return the schemas and channels that the summary repeats, and where each chunk starts."""
        file = self._file
        end = file.seek(max(0, self._size - _FOOTER.size))
        opcode, _, start, magic = _FOOTER.unpack(file.read(_FOOTER.size))
        if opcode != Opcode.FOOTER or magic != MAGIC or not 0 < start <= end:
            raise ValueError("it has no index at its end")
        descriptions: list[Entry] = []
        chunk_starts: list[int] = []
        file.seek(start)
        while (place := file.tell()) < end:
            if _HEAD.unpack(file.read(_HEAD.size))[0] == Opcode.CHUNK_INDEX:
                chunk_starts += _CHUNK_INDEX.unpack(file.read(_CHUNK_INDEX.size))
            file.seek(place)
            descriptions += self._next_block()
        return descriptions, chunk_starts

    def _next_block(self) -> list[Entry]:
        file = self._file
        head = file.read(_HEAD.size)
        opcode, length = _HEAD.unpack(head)
        # A power cut can leave zeros where the last writes should be, and zero is no opcode.
        if not opcode or length > self._size - file.tell():
            raise ValueError(_PAST_THE_END)
        if opcode == Opcode.CHUNK:
            return self._entries(_read_chunk(file, _within_limit(length)))
        if opcode == Opcode.MESSAGE or opcode in _DESCRIPTIONS:
            return self._entries(head + file.read(_within_limit(length)))
        file.seek(length, os.SEEK_CUR)
        if opcode == Opcode.FOOTER:
            if file.read(len(MAGIC)) != MAGIC:
                raise ValueError("its footer is not at its end")
            self.finished = True
        return []

    def _entries(self, data: bytes) -> list[Entry]:
        entries: list[Entry] = []
        size = len(data)
        end = 0
        # This loop runs for every message, so its lookups are made once.
        head_size = _HEAD.size
        message_size = _MESSAGE.size
        unpack_head = _HEAD.unpack_from
        unpack_message = _MESSAGE.unpack_from
        while end < size:
            opcode, length = unpack_head(data, end)
            start = end + head_size
            end = start + length
            if end > size or not opcode:
                raise ValueError("a record passes the end of its chunk")
            if opcode == _MESSAGE_OPCODE:
                channel_id, sequence, log_time, publish_time = unpack_message(data, start)
                if channel_id not in self._channel_ids:
                    raise ValueError("a message belongs to no channel")
                entries.append((channel_id, sequence, log_time, publish_time, data[start + message_size : end]))
            elif opcode in _DESCRIPTIONS:
                description = _DESCRIPTIONS[opcode](_stream(data[start:end]))
                if self._is_new(description):
                    entries.append(description)
        return entries

    def _is_new(self, description: records.McapRecord) -> bool:
        """Return whether a record is new to this scan. Later chunks and the summary repeat schemas and channels."""
        if isinstance(description, records.Schema):
            known = self._schema_ids
        elif isinstance(description, records.Channel):
            known = self._channel_ids
            if not description.message_encoding and not description.topic:
                raise ValueError("a channel is blank")
        else:
            return True
        if description.id in known:
            return False
        known.add(description.id)
        return True


def _read_chunk(file: BinaryIO, length: int) -> bytes:
    """Return the checked and decompressed bytes of the records in the chunk at the file's position.

    They are read straight from the file, since they are most of a bag.
    """
    end = file.tell() + length
    size, crc, name_length = _CHUNK.unpack(file.read(_CHUNK.size))
    compression = file.read(min(name_length, length))
    packed_size = int.from_bytes(file.read(8), "little")
    if file.tell() + packed_size > end:
        raise ValueError(_PAST_THE_END)
    _within_limit(size)
    data = file.read(packed_size)
    file.seek(end)
    if compression == b"zstd":
        data = ZstdDecompressor().stream_reader(data, read_across_frames=True).read(size + 1)
    elif compression == b"lz4":
        data = lz4.frame.LZ4FrameDecompressor().decompress(data, size + 1)
    elif compression:
        raise ValueError(f"a chunk is compressed with {compression[:20]!r}")
    if len(data) != size or (crc and zlib.crc32(data) != crc):
        raise ValueError("crc or size of a chunk does not match")
    return data


def _within_limit(size: int) -> int:
    if size > MAX_CHUNK_BYTES:
        raise ValueError(f"a chunk is larger than the limit of {MAX_CHUNK_BYTES >> 20} MiB")
    return size


def _stream(data: bytes) -> ReadDataStream:
    return ReadDataStream(io.BytesIO(data))
