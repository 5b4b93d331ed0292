"""Writing one episode as a standard rosbag2 folder (MCAP), from CDR bytes and without ROS."""

from __future__ import annotations

import fcntl
import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import yaml
from mcap.writer import CompressionType, Writer
from rosbags.typesys.store import Typestore

from pave_bags.layout import CHECKSUMS, METADATA, OWN_RECORD
from pave_core.episode import BAG_FORMAT_VERSION
from pave_core.errors import PaveError, reason
from pave_core.io.files import atomic, file_digest, sync, write_text
from pave_core.messages.ros_types import typestore
from pave_core.messages.values import Record
from pave_core.messages.wire import serialise
from pave_core.profile import Profile

_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


class McapFile:
    """A new MCAP file of CDR messages. It is locked while open, so that recovery does not take it for a cut one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("xb")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        # Most of a bag is JPEG, which does not compress.
        self._writer = Writer(self._file, compression=CompressionType.NONE)
        self._writer.start(profile="ros2", library="pave")
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}
        self.types: dict[str, str] = {}
        """The message type of each topic that has been added."""
        self._counts: Counter[str] = Counter()
        self._span_ns: tuple[int, int] | None = None

    @property
    def closed(self) -> bool:
        return self._file.closed

    def add_topic(self, topic: str, msgtype: str, definition: bytes) -> None:
        """Register a topic before its first message. `definition` is the `.msg` text of its type."""
        if msgtype not in self._schemas:
            self._schemas[msgtype] = self._writer.register_schema(msgtype, "ros2msg", definition)
        qos = {"offered_qos_profiles": ""}
        self._channels[topic] = self._writer.register_channel(topic, "cdr", self._schemas[msgtype], qos)
        self.types[topic] = msgtype

    def add_message(self, topic: str, cdr: bytes, arrival_ns: int) -> None:
        self._writer.add_message(self._channels[topic], arrival_ns, cdr, arrival_ns, self._counts[topic])
        self._counts[topic] += 1
        first_ns, last_ns = self._span_ns or (arrival_ns, arrival_ns)
        self._span_ns = min(first_ns, arrival_ns), max(last_ns, arrival_ns)

    def add_metadata(self, name: str, values: Mapping[str, str]) -> None:
        self._writer.add_metadata(name, dict(values))

    def flush(self) -> None:
        """Hand everything to the operating system, which keeps it if this process is killed."""
        self._writer.flush()  # type: ignore[no-untyped-call]

    def finish(self) -> None:
        """Write the index, and wait for the disk."""
        self._writer.finish()  # type: ignore[no-untyped-call]
        self._file.flush()
        os.fsync(self._file.fileno())

    def describe(self, path: Path) -> None:
        """Write `metadata.yaml` and then the checksums beside `path`, which is this file's final name."""
        first_ns, last_ns = self._span_ns or (0, 0)

        def span() -> dict[str, object]:  # Fresh each time, or the YAML would hold aliases.
            return {
                "starting_time": {"nanoseconds_since_epoch": first_ns},
                "duration": {"nanoseconds": last_ns - first_ns},
                "message_count": self._counts.total(),
            }

        common = {"serialization_format": "cdr", "offered_qos_profiles": ""}
        topics = [
            {"topic_metadata": {"name": topic, "type": msgtype, **common}, "message_count": self._counts[topic]}
            for topic, msgtype in self.types.items()
        ]
        information = {
            "version": 5,  # Humble's; later distributions read it too.
            "storage_identifier": "mcap",
            **span(),
            "topics_with_message_count": topics,
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [path.name],
            "files": [{"path": path.name, **span()}],
        }
        text = yaml.dump({"rosbag2_bagfile_information": information}, Dumper=_DUMPER, sort_keys=False)
        write_text(path.with_name(METADATA), text, durable=True)
        digests = {name: file_digest(path.with_name(name)) for name in (path.name, METADATA)}
        text = json.dumps({"format_version": 1, "sha256": digests}, indent=1) + "\n"
        write_text(path.with_name(CHECKSUMS), text, durable=True)

    def release(self) -> None:
        """Close the file and release its lock, whether or not it is finished."""
        with suppress(OSError):
            self._file.close()


class BagWriter:
    """A bag in a new folder. Until `close` it lacks `metadata.yaml`, and holds the messages up to the last `flush`."""

    def __init__(self, folder: Path, profile: Profile, episode_id: str, store: Typestore | None = None) -> None:
        """Create the folder, which must not exist, and start the bag. `store` must know every type that is written."""
        self.folder = folder
        self._store = store or typestore()
        self._named = False
        if folder.exists():
            raise PaveError(f"{folder}: already exists, and a recording is never overwritten")
        with self._disk():
            folder.mkdir(parents=True)
            self._file = McapFile(folder / f"{folder.name}_0.mcap")
        facts = {"format_version": str(BAG_FORMAT_VERSION), "episode_id": episode_id}
        try:
            self.note(OWN_RECORD, {**facts, "profile": profile.model_dump_json()})
            self.flush()
        except PaveError:
            self.abandon()
            raise

    def write(self, topic: str, msgtype: str, cdr: bytes, arrival_ns: int) -> None:
        """Store a message as it was received."""
        try:
            if topic not in self._file.types:
                if msgtype not in self._store.types:
                    raise PaveError(f"{self.folder}: no definition of {msgtype}, the type of {topic}")
                self._file.add_topic(topic, msgtype, _definition(self._store, msgtype))
            self._file.add_message(topic, cdr, arrival_ns)
        except OSError as error:
            raise self._error(error) from None

    def write_record(self, record: Record, arrival_ns: int) -> None:
        """Store a step, chunk, event or episode's facts under its topic."""
        self.write(*serialise(record, self._store), arrival_ns)

    def note(self, name: str, values: Mapping[str, str]) -> None:
        """Store a metadata record. If two have the same name, the later one's values hold."""
        with self._disk():
            self._file.add_metadata(name, values)

    def flush(self) -> None:
        """Hand what has been written to the operating system, so that it survives if this process is killed."""
        with self._disk():
            self._file.flush()

    def sync(self) -> None:
        """Wait until what has been flushed would survive a power cut. This is slow, and another thread may call it."""
        with self._disk():
            for path in (self._file.path,) if self._named else (self._file.path, self.folder, self.folder.parent):
                sync(path)
        self._named = True

    def close(self) -> None:
        """Finish the bag: its index, `metadata.yaml`, and last the checksums. A second call does nothing."""
        if not self._file.closed:
            try:
                with self._disk():
                    self._file.finish()
                    # Writing the metadata would create the folder again, as a bag without a recording.
                    if not self._file.path.exists():
                        raise PaveError(f"{self.folder}: the bag was moved or deleted while it was being written")
                    self._file.describe(self._file.path)
            finally:
                self._file.release()

    def abandon(self) -> None:
        """Close a bag that could not be written, without finishing it. It stays on disk as a cut recording."""
        self._file.release()

    @contextmanager
    def _disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._error(error) from None

    def _error(self, error: OSError) -> PaveError:
        return PaveError(f"{self.folder}: cannot be written: {reason(error)}")


@contextmanager
def finished_bag(bag: Path) -> Iterator[Path]:
    """Yield a folder to record in, whose files become `bag` only if the block succeeds.

    This is for simulations, where a killed run must leave no bag that looks finished, since the next run skips those.
    """
    with atomic(bag) as unfinished:
        yield unfinished / bag.name
        for file in (unfinished / bag.name).iterdir():
            file.rename(unfinished / file.name)
        (unfinished / bag.name).rmdir()


@cache
def _definition(store: Typestore, msgtype: str) -> bytes:
    return store.generate_msgdef(msgtype, ros_version=2)[0].encode()
