"""Reading rosbag2's SQLite files, of every schema version."""

from __future__ import annotations

import os
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pave_bags.storage.records import Findings, Record, Topic
from pave_core.errors import PaveError

_MAGIC = b"SQLite format 3\0"


def read_sqlite(path: Path, findings: Findings) -> Iterator[Record]:
    """Yield a file's messages in the order in which they were written.

    Only the database is read. `rosbags` matches its topics against `metadata.yaml`, and yields nothing where the two
    spell a type differently.
    """
    whole_bytes = _whole_pages_if_cut(path)
    count = 0
    beside = (Path(f"{path}{end}") for end in ("-wal", "-journal"))
    journals = [file for file in beside if file.is_file() and file.stat().st_size]
    if whole_bytes or journals:
        findings.losses.append(f"{path.name} {'is cut short' if whole_bytes else 'was not closed'}")
    try:
        with _connect(path, journals, whole_bytes) as database:
            topics = _topics(database)
            findings.topics.update((topic.name, topic) for topic in topics.values())
            for topic_id, time_ns, data in database.execute("SELECT topic_id, timestamp, data FROM messages"):
                count += 1
                yield Record(topics[topic_id], int(time_ns), bytes(memoryview(data)))
    except (sqlite3.Error, KeyError, TypeError, ValueError) as error:
        if not (whole_bytes and count):
            raise PaveError(f"{path.name} is not a sound rosbag2 database ({error})") from None


def _whole_pages_if_cut(path: Path) -> int:
    """Return the size in bytes of a cut file's whole pages, or 0 if the file is as long as its header says."""
    with path.open("rb") as file:
        head = file.read(32)
        size = os.fstat(file.fileno()).st_size
    if len(head) < 32 or not head.startswith(_MAGIC):
        return 0
    page_bytes, pages = struct.unpack_from(">H10xI", head, 16)
    page_bytes = page_bytes if page_bytes > 1 else 65536
    return size - size % page_bytes if size < pages * page_bytes or size % page_bytes else 0


@contextmanager
def _connect(path: Path, journals: list[Path], whole_bytes: int) -> Iterator[sqlite3.Connection]:
    if not (journals or whole_bytes):
        # Immutable, or SQLite would write a journal beside the recording.
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            yield database
        return
    with tempfile.TemporaryDirectory(prefix="pave-") as folder:  # Applying a journal writes, so work on a copy.
        for file in (path, *journals):
            shutil.copyfile(file, Path(folder, file.name))
        if whole_bytes:  # SQLite would fill a partial page with zeros, inside a message.
            os.truncate(Path(folder, path.name), whole_bytes)
        with closing(sqlite3.connect(Path(folder, path.name))) as database:
            database.execute("PRAGMA writable_schema = ON")  # Without it, SQLite refuses a short file outright.
            yield database


def _topics(database: sqlite3.Connection) -> dict[int, Topic]:
    definitions = {}
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'").fetchone():
        rows = database.execute("SELECT topic_type, encoding, encoded_message_definition FROM message_definitions")
        definitions = {type_name: (encoding, text) for type_name, encoding, text in rows}
    rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {
        topic_id: Topic(name, type_name, encoding, *definitions.get(type_name, ("", "")))
        for topic_id, name, type_name, encoding in rows
    }
