"""The safety log: one line of JSON for every change of control, only ever appended to."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path

from pydantic import AwareDatetime

from pave_core.episode import EventKind, Platform, Source
from pave_core.errors import PaveError, reason
from pave_core.io.files import Stored, from_json, sync, to_json
from pave_core.messages.values import Event, Origin

MAX_TEXT = 2000
"""The most characters of a cause or an operator's name that a line keeps."""
_MAX_LINE_BYTES = 1 << 20


class Entry(Stored):
    """One line of the safety log. `pave_msgs/Event` documents the fields; `source` is its `origin`."""

    id: str
    time: AwareDatetime
    kind: EventKind
    cause: str
    source: Origin
    operator: str
    episode_id: str
    policy_id: str
    platform: Platform
    in_control: Source
    joints: tuple[float, ...]
    posture: tuple[float, ...]
    command: tuple[float, ...]

    @classmethod
    def of(cls, event: Event, platform: Platform) -> Entry:
        """Make the log's entry for an event, timed by the wall clock."""
        return cls(
            id=event.id,
            time=datetime.now(timezone.utc),  # Not the event's stamp, which may be simulated.
            kind=event.kind,
            cause=event.cause[:MAX_TEXT],
            source=event.origin,
            operator=event.operator_name[:MAX_TEXT],
            episode_id=event.episode_id,
            policy_id=event.policy_id,
            platform=platform,
            in_control=event.in_control,
            **{name: getattr(event, name).round(5).tolist() for name in ("joints", "posture", "command")},
        )


def append(path: Path, entry: Entry) -> None:
    """Add a line and wait until it is on the disk. Several processes may do so at once. Raises `OSError`."""
    with path.open("a+b", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
        left = (b"\n" if torn else b"") + to_json(entry, indent=None).encode() + b"\n"
        while left:
            left = left[file.write(left) :]
        os.fsync(file.fileno())
    if not size:
        sync(path.parent)


def read(path: Path, damage: list[str]) -> Iterator[Entry]:
    """Yield the entries in order, once each. An unreadable line is skipped, and its error is added to `damage`."""
    seen = set()
    try:
        with path.open("rb") as file:
            encoding = json.detect_encoding(file.read(3))
        # An undecodable byte becomes an escape that is invalid in JSON, so only its own line is lost.
        with path.open(encoding=encoding, errors="backslashreplace") as text:
            for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE_BYTES), ""), 1):
                line = line.strip("\0 \t\r\n")
                if not line:
                    continue
                try:
                    entry = from_json(Entry, line, f"{path}: line {number}")
                except PaveError as error:
                    damage.append(str(error))
                else:
                    if entry.id not in seen:  # A write that failed at its very end is made again.
                        seen.add(entry.id)
                        yield entry
    except OSError as error:
        raise PaveError(f"{path}: {reason(error)}") from None
