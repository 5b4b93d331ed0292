"""Rebuilding a standard bag from a recording that was cut short by a kill, a power cut or a full disk."""

from __future__ import annotations

import fcntl
import shutil
from pathlib import Path
from typing import BinaryIO

from mcap import records

from pave_bags.layout import CHECKSUMS, OWN_RECORD, RECOVERY_RECORD
from pave_bags.storage.mcap_scan import Scan, only_mcap
from pave_bags.writer import McapFile
from pave_core.errors import PaveError, reason
from pave_core.io.files import Model, atomic, sync

TAIL = "unreadable_tail.bin"


class Recovered(Model):
    """The result of recovering one bag."""

    bag: Path
    messages: int
    cut: bool
    """Whether the MCAP file was cut short. If not, only the bag's metadata or checksums were missing."""
    tail_bytes: int
    """How many bytes followed the last whole chunk. They are kept in the file `TAIL`."""


class NotRecoverable(PaveError):
    """The bag is still being written, or is not PAVE's to repair."""


def unclosed_bags(folder: Path) -> list[Path]:
    """Return the folders at or below `folder` that hold an MCAP file but no checksums."""
    files = (file.relative_to(folder) for file in folder.rglob("*_0.mcap"))
    bags = {folder / file.parent for file in files if not any(part.startswith(".") for part in file.parts)}
    return sorted(bag for bag in bags if not (bag / CHECKSUMS).exists())


def recover(bag: Path) -> Recovered:
    """Repair a bag in place. Every byte of the old file is in the new one or in `TAIL`. A failure changes nothing."""
    path = only_mcap(bag)
    try:
        with path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise NotRecoverable(f"{bag}: still being written") from None
            first = next(iter(Scan(file)), None)
            if first is None:
                raise PaveError(f"{path}: no whole record is left in it")
            if not (isinstance(first, records.Metadata) and first.name == OWN_RECORD):
                raise NotRecoverable(f"{bag}: PAVE did not record it; `pave convert` reads it as it is")
            return _rewrite(path, file)
    except OSError as error:
        raise PaveError(f"{bag}: cannot be recovered: {reason(error)}") from None


def _rewrite(path: Path, file: BinaryIO) -> Recovered:
    for leftover in path.parent.glob(".partial-*"):
        leftover.unlink()
    scan = Scan(file)
    messages = 0
    schemas: dict[int, records.Schema] = {}
    topics: dict[int, str] = {}
    with atomic(path) as partial:
        copy = McapFile(partial)
        try:
            for record in scan:
                if isinstance(record, records.Message):
                    copy.add_message(topics[record.channel_id], record.data, record.log_time)
                    messages += 1
                elif isinstance(record, records.Schema):
                    schemas[record.id] = record
                elif isinstance(record, records.Channel):
                    topics[record.id] = record.topic
                    schema = schemas[record.schema_id]
                    copy.add_topic(record.topic, schema.name, schema.data)
                elif isinstance(record, records.Metadata):
                    copy.add_metadata(record.name, record.metadata)
            tail_bytes = path.stat().st_size - scan.whole_bytes
            if not scan.finished:
                copy.add_metadata(RECOVERY_RECORD, {"tail_bytes": str(tail_bytes)})
            copy.finish()
        finally:
            copy.release()
        if tail_bytes:
            file.seek(scan.whole_bytes)
            with path.with_name(TAIL).open("wb") as tail:
                shutil.copyfileobj(file, tail)
            sync(path.with_name(TAIL))
    copy.describe(path)
    return Recovered(bag=path.parent, messages=messages, cut=not scan.finished, tail_bytes=tail_bytes)
