"""Reads one of PAVE's own MCAP files front to back, as far as it is whole."""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.stream_reader import breakup_chunk

from pave_core.errors import PaveError

_MAGIC = b"\x89MCAP0\r\n"
_HEAD = struct.Struct("<BQ")
_OPCODES = frozenset(Opcode)


def only_mcap(folder: Path) -> Path:
    """The file of one of PAVE's bags."""
    files = [path for path in sorted(folder.glob("*.mcap")) if not path.name.startswith(".")]
    if len(files) != 1:
        raise PaveError(f"{folder}: holds {len(files)} .mcap files, and a bag that PAVE recorded holds one")
    return files[0]


class Scan:
    """Iterating gives the schemas, channels, messages and metadata. Each chunk is checked against its CRC first."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, os.fstat(file.fileno()).st_size
        self.whole_bytes = 0
        """How much of the file has been read and found whole."""
        self.finished = False
        """Whether the file's own end was reached."""

    def __iter__(self) -> Iterator[records.McapRecord]:
        file = self._file
        file.seek(0)
        if file.read(len(_MAGIC)) != _MAGIC:
            return
        while not self.finished and len(head := file.read(_HEAD.size)) == _HEAD.size:
            opcode, length = _HEAD.unpack(head)
            # A power cut can leave zeros where the last writes should be, and zero is no opcode.
            if opcode not in _OPCODES or length > self._size - file.tell():
                return
            try:
                found = _parse(opcode, ReadDataStream(io.BytesIO(file.read(length))))
            except (McapError, ValueError, OverflowError, struct.error):
                return
            self.finished = opcode == Opcode.FOOTER and file.read(len(_MAGIC)) == _MAGIC
            self.whole_bytes = file.tell()
            yield from found


def _parse(opcode: int, body: ReadDataStream) -> list[records.McapRecord]:
    if opcode == Opcode.CHUNK:
        return breakup_chunk(records.Chunk.read(body), validate_crc=True)
    return [records.Metadata.read(body)] if opcode == Opcode.METADATA else []
