"""Sorts live messages into one bag for each episode."""

from __future__ import annotations

import shutil
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rosbags.serde import SerdeError
from rosbags.typesys.store import Typestore

from pave_bags import recovery
from pave_bags.layout import CHECKSUMS, DISCARD_MARK, DiscardMark, Ending, read_discard_mark
from pave_bags.open_bag import Arrival, Recording
from pave_bags.own_episode import read_own_episode
from pave_bags.writer import BagWriter
from pave_control.clocks import Clock
from pave_core.episode import EPISODE_TOPIC, EVENT_TOPIC, STEP_TOPIC, EpisodeFacts, EventKind, Outcome
from pave_core.errors import PaveError, reason
from pave_core.io.files import write_json
from pave_core.messages.wire import REPLAYED_NS, TOPICS, facts_from_message
from pave_core.observation import Message, stamp_ns
from pave_core.profile import Profile

LINGER_NS = 500_000_000
"""How long a bag stays open after its episode's end, since topics can overtake each other."""
ABANDONED_NS = 10_000_000_000
"""An episode of which nothing is heard for this long has lost its controller, and its bag is closed as it is."""
AFTER_STOP_NS = 5_000_000_000
"""A stopped episode may wait long for its reset, so the robot's messages are kept only for this long after the stop."""
LOW_WATER_SHARE = 0.1
"""The share of `DiskLimits.least_free_mb` below which a running episode stops, while its bag can still be closed."""
_MARK_AGAIN_NS = 1_000_000_000
_OWN_TOPICS = frozenset(TOPICS.values())


class DiskLimits(NamedTuple):
    """What the bags' disk must offer."""

    least_free_mb: float = 2000
    max_unsynced_ms: float = 1000
    """The most recording time that a power cut may lose. A disk that falls further behind stops the robot."""


class _Unmarked(NamedTuple):
    """A discard, or the undoing of one, that could not be written to the disk yet."""

    message: Message
    fault: str
    tried_ns: int


class Recorder:
    """Writes one bag for each episode.

    A bag holds its episode's own messages, and the robot's from shortly before its start to just after its end.
    """

    def __init__(
        self,
        folder: Path,
        profile: Profile,
        store: Typestore,
        steady: Clock,
        disk: DiskLimits,
        preamble: Sequence[Arrival] = (),
    ) -> None:
        """Make the folder, and start to recover the bags that an earlier recorder left open.

        Every bag begins with the messages in `preamble`.
        """
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._device = folder.stat().st_dev
        except OSError as error:
            raise PaveError(f"{folder}: cannot hold bags: {reason(error)}") from None
        self._folder = folder
        self._profile = profile
        self._store = store
        self._steady = steady
        self._disk = disk
        self._preamble = preamble
        ages_ms = [camera.max_age_ms for camera in profile.cameras.values()]
        ages_ms += [signal.max_age_ms for signal in profile.state + profile.posture]
        self._pre_roll_ns = 1_000_000_000 + round(max(ages_ms) * 1e6)
        self._recent: deque[tuple[str | None, Arrival]] = deque()
        self._open: dict[str, Recording] = {}
        self._finished: deque[str] = deque(maxlen=100)
        self._step_stamp_ns = 0
        self._unmarked: dict[str, _Unmarked] = {}
        # Checksums and recovery take long enough to hold up both the messages and the syncing.
        self._closer = ThreadPoolExecutor(1)
        self._syncer = ThreadPoolExecutor(1)
        self._jobs: deque[Future[str]] = deque()
        for bag in recovery.unclosed_bags(folder):
            self._later(partial(_recover, bag))

    @property
    def episode_id(self) -> str:
        """The id of the newest episode whose bag is open; empty if none is."""
        return next(reversed(self._open), "")

    @property
    def free_mb(self) -> float:
        """The free space on the bags' disk; 0 if it cannot be read."""
        try:
            return shutil.disk_usage(self._folder).free / 1e6
        except OSError:
            return 0.0

    def fault(self) -> str:
        """Return why the running episode is not safely recorded, or else why none may start, or an empty string."""
        running = [recording for recording in self._open.values() if recording.ended_stamp_ns is None]
        if running and (fault := running[-1].fault(self._steady(), self._disk.max_unsynced_ms)):
            return fault
        fault = self._restore_folder()
        if fault:
            return fault
        if not running and (unmarked := list(self._unmarked.values())):
            return unmarked[0].fault
        least_mb = self._disk.least_free_mb * (LOW_WATER_SHARE if running else 1)
        return f"{self._folder}: the disk has less than {least_mb:g} MB free" if self.free_mb < least_mb else ""

    def add(self, arrival: Arrival) -> None:
        """Write a message to the open bags that it belongs in, and keep it briefly for a bag that may open next."""
        episode_id = self._own_news(arrival) if arrival.topic in _OWN_TOPICS else None
        for open_id, recording in self._open.items():
            if episode_id == open_id or (episode_id is None and not self._long_stopped(recording)):
                recording.write(arrival)
        self._recent.append((episode_id, arrival))
        while abs(arrival.arrival_ns - self._recent[0][1].arrival_ns) > self._pre_roll_ns:
            self._recent.popleft()

    def poll(self) -> tuple[list[str], list[str]]:
        """Sync the open bags to the disk, and close those that are done.

        Returns the reports and the errors of the background jobs that have finished since the last call.
        """
        now_ns = self._steady()
        for episode_id, recording in list(self._open.items()):
            recording.keep(now_ns)
            # Steps come in order, so one from after the end shows that the episode's own have all come.
            complete = recording.ended_stamp_ns is not None and self._step_stamp_ns > recording.ended_stamp_ns
            if now_ns - recording.heard_ns > (LINGER_NS if complete else ABANDONED_NS):
                self._finish(episode_id)
        # Retry only when no job is queued, since one may hold a newer message about the same episode.
        if not self._jobs:
            for unmarked in list(self._unmarked.values()):
                if now_ns - unmarked.tried_ns > _MARK_AGAIN_NS:
                    self._later(partial(self._store_mark, unmarked.message))
        return self._collect()

    def close(self) -> tuple[list[str], list[str]]:
        """Close every bag, ended or not, and wait until that is done. Return reports and errors, as `poll` does."""
        for episode_id in list(self._open):
            self._finish(episode_id)
        self._syncer.shutdown()
        self._closer.shutdown()
        return self._collect()

    def _restore_folder(self) -> str:
        """Make the bags' folder again if it was moved or deleted. Return why it cannot hold bags, if it cannot."""
        try:
            if self._folder.is_dir():
                return ""
            # Below the mount point of a disk that was unplugged, bags would fill another disk unnoticed.
            nearest = next(parent for parent in self._folder.absolute().parents if parent.exists())
            if nearest.stat().st_dev != self._device:
                return f"{self._folder}: the folder is gone, and so is its disk; mount that again"
            self._folder.mkdir(parents=True)
        except OSError as error:
            return f"{self._folder}: the folder is gone, and cannot be made again: {reason(error)}"
        return ""

    def _own_news(self, arrival: Arrival) -> str:
        """Update an episode's recording from one of PAVE's own messages, and return that episode's id."""
        try:
            message: Message = self._store.deserialize_cdr(arrival.cdr, arrival.msgtype)
        except SerdeError:
            return ""
        episode_id = str(message.id if arrival.topic == EPISODE_TOPIC else message.episode_id)
        live = abs(arrival.arrival_ns - stamp_ns(message)) < REPLAYED_NS
        if arrival.topic == STEP_TOPIC and live:
            self._step_stamp_ns = stamp_ns(message)
        if arrival.topic == EPISODE_TOPIC and live:
            if episode_id not in self._open and episode_id not in self._finished and not message.ended:
                self._begin(episode_id, arrival.arrival_ns)
            if message.ended and episode_id not in self._open:
                self._later(partial(self._store_mark, message))
        recording = self._open.get(episode_id)
        if recording is not None:
            recording.heard_ns = self._steady()
            if arrival.topic == EPISODE_TOPIC and message.ended:
                recording.ended_stamp_ns = stamp_ns(message)
            if arrival.topic == EVENT_TOPIC and message.kind == EventKind.STOP and recording.stopped_ns is None:
                recording.stopped_ns = self._steady()
        return episode_id

    def _store_mark(self, message: Message) -> str:
        """Store a discard or its undoing beside a closed bag.

        The console already shows the change, so a mark that the disk refuses is a fault until it is written.
        """
        try:
            news = _mark(self._folder, message)
        except OSError as error:
            change = "discard" if facts_from_message(message).outcome == Outcome.DISCARDED else "undo"
            fault = f"{self._folder}: the {change} of episode {_short(message.id)} is not stored yet: {reason(error)}"
            self._unmarked[message.id] = _Unmarked(message, fault, self._steady())
            raise PaveError(fault) from None
        except PaveError:
            self._unmarked.pop(message.id, None)
            raise
        self._unmarked.pop(message.id, None)
        return news

    def _long_stopped(self, recording: Recording) -> bool:
        return recording.stopped_ns is not None and self._steady() - recording.stopped_ns > AFTER_STOP_NS

    def _begin(self, episode_id: str, now_ns: int) -> None:
        name = f"{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}_{_short(episode_id)}"
        writer: BagWriter | PaveError
        try:
            writer = BagWriter(self._folder / name, self._profile, episode_id, self._store)
        except PaveError as error:
            writer = error
        recording = self._open[episode_id] = Recording(writer, self._syncer, self._steady())
        for arrival in self._preamble:
            recording.write(arrival._replace(arrival_ns=self._recent[0][1].arrival_ns if self._recent else now_ns))
        for owner, arrival in self._recent:
            if owner in (None, episode_id):
                recording.write(arrival)

    def _finish(self, episode_id: str) -> None:
        recording = self._open.pop(episode_id)
        recording.keep(self._steady(), closing=True)
        self._finished.append(episode_id)
        self._later(partial(_close, recording))

    def _later(self, job: Callable[[], str]) -> None:
        self._jobs.append(self._closer.submit(job))

    def _collect(self) -> tuple[list[str], list[str]]:
        news = []
        errors = []
        while self._jobs and self._jobs[0].done():
            job = self._jobs.popleft()
            error = job.exception()
            if error:
                errors.append(str(error))
            elif job.result():
                news.append(job.result())
        return news, errors


def _short(episode_id: str) -> str:
    return "".join(filter(str.isalnum, episode_id))[:8]


def _close(recording: Recording) -> str:
    if recording.writer is None:
        raise PaveError(recording.error)
    recording.writer.close()
    return f"wrote {recording.writer.folder}"


def _recover(bag: Path) -> str:
    try:
        return f"recovered {recovery.recover(bag).messages} messages of {bag}"
    except recovery.NotRecoverable:
        return ""


def _mark(folder: Path, message: Message) -> str:
    """Store what is said of an episode after its bag has closed: that it is discarded, or no longer is."""
    facts = facts_from_message(message)
    bags = sorted(folder.glob(f"*Z_{_short(facts.id)}"))
    if facts.outcome == Outcome.DISCARDED:
        if not bags:
            raise PaveError(f"{folder}: holds no bag of episode {facts.id}, so it is not marked as discarded")
        for bag in bags:
            write_json(bag / DISCARD_MARK, DiscardMark(reason=facts.reason, undos=_undos(bag)), durable=True)
        return f"marked {bags[0]} as discarded"
    # The first ending of an episode whose bag was cut comes this way too, and must mark nothing.
    struck = [bag for bag in bags if (bag / CHECKSUMS).is_file() and read_own_episode(bag).facts.outcome.excluded]
    for bag in struck:
        write_json(bag / DISCARD_MARK, DiscardMark(restored=_ending(facts), undos=_undos(bag) + 1), durable=True)
    return f"restored {struck[0]} as {facts.outcome}" if struck else ""


def _undos(bag: Path) -> int:
    mark = read_discard_mark(bag)
    return mark.undos if mark else 0


def _ending(facts: EpisodeFacts) -> Ending:
    return Ending(outcome=facts.outcome, reason=facts.reason, corrections_kept=facts.corrections_kept)
