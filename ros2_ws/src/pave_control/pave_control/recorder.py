"""Sorts live messages into one bag for each episode."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

from rosbags.typesys.store import Typestore

from pave_control.bag_writer import BagWriter
from pave_control.wire import TOPICS
from pave_core.episode import EPISODE_TOPIC, STEP_TOPIC
from pave_core.errors import PaveError
from pave_core.observation import Message, stamp_ns
from pave_core.profile import Profile

LINGER_NS = 500_000_000
"""Topics overtake each other, so a bag stays open this long after its episode's end."""
ABANDONED_NS = 10_000_000_000
"""An episode of which nothing is heard for this long has lost its controller, and its bag is closed as it is."""


class _Arrival(NamedTuple):
    topic: str
    msgtype: str
    cdr: bytes
    arrival_ns: int


@dataclass
class _Recording:
    writer: BagWriter | None
    """None once writing has failed."""
    heard_ns: int
    ended_stamp_ns: int | None = None


class Recorder:
    """A bag holds its episode's own messages, and the robot's from shortly before its start to just after its end."""

    def __init__(self, folder: Path, profile: Profile, store: Typestore) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise PaveError(f"{folder}: cannot hold bags: {error.strerror}") from None
        self._folder, self._profile, self._store = folder, profile, store
        ages_ms = [camera.max_age_ms for camera in profile.cameras.values()]
        ages_ms += [signal.max_age_ms for signal in profile.state + profile.posture]
        self._pre_roll_ns = 1_000_000_000 + round(max(ages_ms) * 1e6)
        self._recent: deque[tuple[str | None, _Arrival]] = deque()
        self._open: dict[str, _Recording] = {}
        self._finished: set[str] = set()
        self._step_stamp_ns = 0
        # Checksums take long enough to delay the next episode's arrival times.
        self._closer = ThreadPoolExecutor(1)
        self._closing: list[tuple[Path, Future[None]]] = []
        self._errors: list[str] = []
        self.fault = ""
        """Why an open episode is not being recorded."""

    def add(self, topic: str, msgtype: str, cdr: bytes, arrival_ns: int) -> None:
        """Take a serialised message."""
        arrival, episode_id = _Arrival(topic, msgtype, cdr, arrival_ns), None
        if topic in TOPICS.values():
            message: Message = self._store.deserialize_cdr(cdr, msgtype)
            episode_id = message.id if topic == EPISODE_TOPIC else message.episode_id
            if topic == STEP_TOPIC:
                self._step_stamp_ns = stamp_ns(message)
            if topic == EPISODE_TOPIC and episode_id not in self._open and episode_id not in self._finished:
                self._begin(episode_id, arrival_ns)
            if episode_id in self._open:
                self._open[episode_id].heard_ns = arrival_ns
                if topic == EPISODE_TOPIC and message.ended:
                    self._open[episode_id].ended_stamp_ns = stamp_ns(message)
        for open_id, recording in self._open.items():
            if episode_id in (None, open_id):
                self._write(recording, arrival)
        self._recent.append((episode_id, arrival))
        while self._recent[0][1].arrival_ns < arrival_ns - self._pre_roll_ns:
            self._recent.popleft()

    def poll(self, now_ns: int) -> tuple[list[Path], list[str]]:
        """Close the bags that are done. Returns those finished, and the errors met, since the last call."""
        for episode_id, recording in list(self._open.items()):
            # Steps come in order, so one from after the end shows that the episode's own have all come.
            complete = recording.ended_stamp_ns is not None and self._step_stamp_ns > recording.ended_stamp_ns
            if now_ns - recording.heard_ns > (LINGER_NS if complete else ABANDONED_NS):
                self._finish(episode_id)
        return self._collect()

    def close(self) -> tuple[list[Path], list[str]]:
        """Close every bag, ended or not, and wait for them. Returns what `poll` does."""
        for episode_id in list(self._open):
            self._finish(episode_id)
        self._closer.shutdown()
        return self._collect()

    def _begin(self, episode_id: str, now_ns: int) -> None:
        started = datetime.fromtimestamp(now_ns // 1_000_000_000, timezone.utc)
        name = f"{started:%Y%m%dT%H%M%SZ}_{''.join(filter(str.isalnum, episode_id))[:8]}"
        recording = self._open[episode_id] = _Recording(None, now_ns)
        try:
            recording.writer = BagWriter(self._folder / name, self._profile, episode_id, self._store)
        except PaveError as error:
            self._fail(error)
        for owner, arrival in self._recent:
            if owner in (None, episode_id):
                self._write(recording, arrival)

    def _write(self, recording: _Recording, arrival: _Arrival) -> None:
        if recording.writer is not None:
            try:
                recording.writer.write(*arrival)
            except PaveError as error:
                recording.writer.abandon()
                recording.writer = None
                self._fail(error)

    def _fail(self, error: PaveError) -> None:
        self.fault = str(error)
        self._errors.append(self.fault)

    def _finish(self, episode_id: str) -> None:
        writer = self._open.pop(episode_id).writer
        self._finished.add(episode_id)
        if writer is not None:
            self._closing.append((writer.folder, self._closer.submit(writer.close)))
        if all(recording.writer for recording in self._open.values()):
            self.fault = ""

    def _collect(self) -> tuple[list[Path], list[str]]:
        bags, errors, self._errors = [], self._errors, []
        while self._closing and self._closing[0][1].done():
            folder, closed = self._closing.pop(0)
            if error := closed.exception():
                errors.append(str(error))
            else:
                bags.append(folder)
        return bags, errors
