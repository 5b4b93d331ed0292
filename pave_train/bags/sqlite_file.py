"""rosbag2's SQLite files, of every schema version."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from pave_core.errors import PaveError
from pave_train.bags.records import Findings, Record, Topic


def read_sqlite(path: Path, findings: Findings) -> Iterator[Record]:
    """Yield a file's messages in the order in which they were written.

    The database alone is asked. `rosbags` matches its topics against `metadata.yaml`, and yields nothing where the two
    spell a type differently.
    """
    log = path.with_name(f"{path.name}-wal")
    if log.is_file() and log.stat().st_size:
        findings.losses.append(f"{path.name} was not closed, and the messages in {log.name} are not read")
    try:
        # Immutable, or SQLite would write a journal beside the recording.
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            topics = _topics(database)
            findings.topics.update((topic.name, topic) for topic in topics.values())
            for topic_id, time_ns, data in database.execute("SELECT topic_id, timestamp, data FROM messages"):
                yield Record(topics[topic_id], time_ns, data)
    except (sqlite3.Error, KeyError) as error:
        raise PaveError(f"{path.name} is not a sound rosbag2 database ({error})") from None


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
