"""What a robot sensed and was told over a while, from a bag or from its topics."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pave_bags.layout import RECOVERY_RECORD
from pave_bags.storage.decoding import Decoder, plain_bytes
from pave_bags.storage.readers import read_file, storage_files, visible_entries
from pave_bags.storage.records import Findings
from pave_core.arrays import Floats
from pave_core.episode import RECORDED_PREFIX
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.observation import Message, stamp_ns
from pave_core.profile import Profile, Signal, joint_names
from pave_core.sensing.alignment import Sample
from pave_core.sensing.images import encoded_image
from pave_core.sensing.signals import gather, named_joints

MAX_IMAGE_BYTES = 2_000_000_000
SAMPLE_S = 0.02
_STILL_RAD = 0.004
_STILL_S = 0.25
_GAP_S = 0.25


class Shot(NamedTuple):
    """One encoded camera image. Its times count from the capture's first message."""

    stamp_s: float
    arrival_s: float
    image: bytes


class Capture:
    """The joints and images that a calibration step works from. Damaged messages are left out."""

    def __init__(self, profile: Profile, origin: str, image_period_s: float | None) -> None:
        """Start an empty capture. `origin` names its source in error messages.

        Each camera keeps at most one image in every `image_period_s`. If that is None, no images are kept.
        """
        self.profile = profile
        self.origin = origin
        self._image_period_s = image_period_s
        self._shots: dict[str, list[Shot]] = defaultdict(list)
        self._rows: dict[Signal, dict[float, Floats]] = defaultdict(dict)
        self._parts: dict[Signal, dict[frozenset[str], Sample]] = defaultdict(dict)
        """The last message with each set of joints, for a signal that is published in parts."""
        self._series: dict[Signal, tuple[Floats, Floats]] = {}
        self._first_ns: int | None = None
        self._image_bytes = 0

    @property
    def topics(self) -> list[str]:
        """The topics that the capture needs."""
        cameras = list(self.profile.cameras.values()) if self._image_period_s is not None else []
        return list(dict.fromkeys(feed.topic for feed in (*cameras, *self._signals)))

    @property
    def _signals(self) -> tuple[Signal, ...]:
        return *self.profile.state, *self.profile.posture, *self.profile.action

    def add(self, topic: str, message: Message, arrival_ns: int) -> None:
        """Store a message's joints or image. Raises `PaveError` once the images exceed `MAX_IMAGE_BYTES`."""
        self._first_ns = first_ns = arrival_ns if self._first_ns is None else self._first_ns
        stamp_s = ((stamp_ns(message) or arrival_ns) - first_ns) / 1e9
        arrival_s = (arrival_ns - first_ns) / 1e9
        for signal in self._signals:
            if signal.topic == topic:
                with suppress(InvalidFrameError):
                    self._add_row(signal, Sample(round(stamp_s * 1e9), arrival_ns, message), stamp_s)
        for name, camera in self.profile.cameras.items():
            if camera.topic == topic and self._image_period_s is not None:
                shots = self._shots[name]
                with suppress(InvalidFrameError):
                    if not shots or stamp_s - shots[-1].stamp_s > self._image_period_s:
                        shots.append(Shot(stamp_s, arrival_s, encoded_image(topic, message)))
                        self._image_bytes += len(shots[-1].image)
        if self._image_bytes > MAX_IMAGE_BYTES:
            raise PaveError(
                f"{self.origin}: has more than {MAX_IMAGE_BYTES / 1e9:g} GB of images; record for less long"
            )

    def _add_row(self, signal: Signal, sample: Sample, stamp_s: float) -> None:
        """Store a signal's joints at one stamp.

        As in an observation, joints that the message lacks come from the signal's other parts, if those are fresh.
        """
        parts = self._parts[signal]
        joints = frozenset(named_joints(signal, sample.message)).intersection(signal.names)
        if not joints:
            return
        parts.pop(joints, None)
        parts[joints] = sample
        oldest_ns = sample.stamp_ns - signal.max_age_ms * 1e6
        offers = (part for part in reversed(parts.values()) if part.stamp_ns >= oldest_ns)
        self._rows[signal][stamp_s] = gather(signal, offers)[0]

    def shots(self, camera: str) -> list[Shot]:
        """Return a camera's images in order, or raise `PaveError` if there are none."""
        if not self._shots[camera]:
            raise PaveError(f"{self.origin}: has no image on {self.profile.cameras[camera].topic}; is the camera on?")
        return self._shots[camera]

    def series(self, signal: Signal) -> tuple[Floats, Floats]:
        """Return a signal's stamps [n] in s and its values [n, joints]. It is cached, so add all messages first."""
        if signal not in self._series:
            rows = self._rows[signal]
            if not rows:
                raise PaveError(f"{self.origin}: has no readable message on {signal.topic}")
            times_s = sorted(rows)
            self._series[signal] = np.array(times_s), np.array([rows[time_s] for time_s in times_s])
        return self._series[signal]

    def at(self, signals: Sequence[Signal], times_s: Floats) -> Floats:
        """Return the signals' joints [times, joints], interpolated linearly between the messages around each time."""
        known = [(stamps_s, column) for stamps_s, rows in map(self.series, signals) for column in rows.T]
        return np.array([np.interp(times_s, *each) for each in known]).reshape(len(known), len(times_s)).T

    def times_s(self) -> Floats:
        """Return times [n], one every `SAMPLE_S`, at which all state and posture joints were being received.

        Gaps are left out, since interpolating across one would give a path that the robot never took.
        """
        heard_s = [self.series(signal)[0] for signal in self.profile.state + self.profile.posture]
        start_s = max(own[0] for own in heard_s)
        end_s = min(own[-1] for own in heard_s)
        times_s = np.arange(start_s, max(start_s, min(end_s, start_s + 7200)), SAMPLE_S)
        for own in heard_s:
            after = np.searchsorted(own, times_s, "right").clip(max=len(own) - 1)
            times_s = times_s[own[after] - own[after - 1] <= _GAP_S]
        if not len(times_s):
            raise PaveError(f"{self.origin}: is too short, or its joint topics are slow or on different clocks")
        return times_s

    @property
    def pose_names(self) -> list[str]:
        """The names of all state and posture joints except the grippers."""
        measured = joint_names(self.profile.state + self.profile.posture)
        return [name for name in measured if name not in self.profile.grippers]

    def pose(self, times_s: Floats) -> Floats:
        """Return the values [times, joints] of the joints in `pose_names`."""
        signals = self.profile.state + self.profile.posture
        return self.at(signals, times_s)[:, [name not in self.profile.grippers for name in joint_names(signals)]]

    def still(self, time_s: float) -> bool:
        """Return whether the robot is at rest around a time, so that a camera's delay does not matter."""
        return bool(np.ptp(self.pose(time_s + np.linspace(-_STILL_S, _STILL_S, 7)), axis=0).max() < _STILL_RAD)


def read_bag(path: Path, capture: Capture) -> None:
    """Add the messages of a rosbag2 folder or file to a capture. Any recorder may have written it."""
    if not path.exists():
        raise PaveError(f"{path}: no such bag")
    names = {prefix + topic: topic for topic in capture.topics for prefix in ("", RECORDED_PREFIX)}
    for topic, message, arrival_ns in _messages(path, names):
        capture.add(names[topic], message, arrival_ns)


def _messages(path: Path, topics: Container[str]) -> Iterator[tuple[str, Message, int]]:
    findings = Findings()
    decoder = cache(Decoder)
    try:
        files = storage_files(visible_entries(path)) if path.is_dir() else [path]
        if not files:
            raise PaveError("it holds no .mcap or .db3 file")
        for file in files:
            for record in read_file(file, findings):
                if record.topic.name in topics:
                    yield record.topic.name, decoder(record.topic)(plain_bytes(record)), record.arrival_ns
    except (PaveError, OSError) as error:
        raise PaveError(f"{path}: cannot be read as a bag ({error})") from None
    # A recovered bag keeps the mark of its cut, but its owner knows of that.
    if findings.losses and RECOVERY_RECORD not in findings.metadata:
        raise PaveError(f"{path}: cannot be read as a bag ({findings.losses[0]}); `pave bag recover` mends a cut one")
