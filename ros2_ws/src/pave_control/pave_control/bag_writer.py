"""Writes one episode as a standard rosbag2 folder (MCAP), from CDR bytes and without ROS."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import yaml
from mcap.writer import CompressionType, Writer
from rosbags.typesys.store import Typestore

from pave_control.records import Record
from pave_control.wire import serialise
from pave_core.episode import BAG_FORMAT_VERSION
from pave_core.errors import PaveError
from pave_core.files import atomic, file_digest
from pave_core.messages import typestore
from pave_core.profile import Profile

FLUSH_NS = 1_000_000_000
METADATA, CHECKSUMS = "metadata.yaml", "checksums.json"


class BagWriter:
    """A bag in a new folder. Until `close` it lacks `metadata.yaml`, and holds every message but the last second's."""

    def __init__(self, folder: Path, profile: Profile, episode_id: str, store: Typestore | None = None) -> None:
        """`store` must know every type that is written."""
        self.folder = folder
        self._store = store or typestore()
        self._path = folder / f"{folder.name}_0.mcap"
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, tuple[int, str]] = {}
        self._counts: Counter[str] = Counter()
        self._first_ns = self._last_ns = self._flushed_ns = 0
        if folder.exists():
            raise PaveError(f"{folder}: already exists, and a recording is never overwritten")
        with self._disk():
            folder.mkdir(parents=True)
            self._file = self._path.open("xb")
            # Most of a bag is JPEG, which does not compress.
            self._writer = Writer(self._file, compression=CompressionType.NONE)
            self._writer.start(profile="ros2", library="pave")
            facts = {"format_version": str(BAG_FORMAT_VERSION), "episode_id": episode_id}
            self._writer.add_metadata("pave", {**facts, "profile": profile.model_dump_json()})
            self._flush()

    def write(self, topic: str, msgtype: str, cdr: bytes, arrival_ns: int) -> None:
        """Store a message as it was received."""
        with self._disk():
            if topic not in self._channels:
                self._add_topic(topic, msgtype)
            if not self._counts:
                self._first_ns = self._flushed_ns = arrival_ns
            self._writer.add_message(self._channels[topic][0], arrival_ns, cdr, arrival_ns, self._counts[topic])
            self._counts[topic] += 1
            self._first_ns, self._last_ns = min(self._first_ns, arrival_ns), max(self._last_ns, arrival_ns)
            if abs(arrival_ns - self._flushed_ns) >= FLUSH_NS:
                self._flushed_ns = arrival_ns
                self._flush()

    def write_record(self, record: Record, arrival_ns: int) -> None:
        """Store a step, chunk, event or episode's facts under its topic."""
        self.write(*serialise(record, self._store), arrival_ns)

    def close(self) -> None:
        """Finish the bag: its index, `metadata.yaml`, and last the checksums. A second call does nothing."""
        if self._file.closed:
            return
        with self._disk():
            with self._file:
                self._writer.finish()  # type: ignore[no-untyped-call]
            with atomic(self.folder / METADATA) as partial:
                partial.write_text(yaml.dump(self._metadata(), Dumper=_DUMPER, sort_keys=False), encoding="utf-8")
            digests = {name: file_digest(self.folder / name) for name in (self._path.name, METADATA)}
            with atomic(self.folder / CHECKSUMS) as partial:
                partial.write_text(json.dumps({"format_version": 1, "sha256": digests}, indent=1) + "\n")

    def abandon(self) -> None:
        """Let go of a bag that could not be written. It stays on disk as a cut recording."""
        with suppress(OSError):
            self._file.close()

    def _add_topic(self, topic: str, msgtype: str) -> None:
        if msgtype not in self._schemas:
            if msgtype not in self._store.types:
                raise PaveError(f"{self.folder}: no definition of {msgtype}, the type of {topic}")
            self._schemas[msgtype] = self._writer.register_schema(msgtype, "ros2msg", _definition(self._store, msgtype))
        channel = self._writer.register_channel(topic, "cdr", self._schemas[msgtype], {"offered_qos_profiles": ""})
        self._channels[topic] = channel, msgtype

    def _flush(self) -> None:
        self._writer.flush()  # type: ignore[no-untyped-call]

    def _metadata(self) -> dict[str, object]:
        def span() -> dict[str, object]:  # Fresh each time, or the YAML would hold aliases.
            return {
                "starting_time": {"nanoseconds_since_epoch": self._first_ns},
                "duration": {"nanoseconds": self._last_ns - self._first_ns},
                "message_count": self._counts.total(),
            }

        common = {"serialization_format": "cdr", "offered_qos_profiles": ""}
        topics = [
            {"topic_metadata": {"name": topic, "type": msgtype, **common}, "message_count": self._counts[topic]}
            for topic, (_, msgtype) in self._channels.items()
        ]
        information = {
            "version": 5,  # Humble's; later distributions read it too.
            "storage_identifier": "mcap",
            **span(),
            "topics_with_message_count": topics,
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._path.name],
            "files": [{"path": self._path.name, **span()}],
        }
        return {"rosbag2_bagfile_information": information}

    @contextmanager
    def _disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PaveError(f"{self.folder}: cannot be written: {error.strerror}") from None


_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


@cache
def _definition(store: Typestore, msgtype: str) -> bytes:
    return store.generate_msgdef(msgtype, ros_version=2)[0].encode()
