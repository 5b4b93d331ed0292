"""The robot's joints and the health of its cameras, for the parts that need no images."""

from __future__ import annotations

import math

import numpy as np

from pave_core.arrays import Floats
from pave_core.errors import InvalidFrameError
from pave_core.observation import Message, stamp_ns
from pave_core.profile import Profile, Signal
from pave_core.sensing.alignment import Sample, streams_of
from pave_core.sensing.images import check_whole
from pave_core.sensing.signals import gather


class JointSensor:
    """Reads the newest values of some signals, by the same rule that builds observations."""

    def __init__(self, signals: tuple[Signal, ...]) -> None:
        self._signals = signals
        self._streams = streams_of(signals)
        self.topics = tuple(self._streams)

    def add(self, topic: str, message: Message, arrival_ns: int) -> None:
        """Store a message from one of `topics`."""
        self._streams[topic].add(Sample(stamp_ns(message) or arrival_ns, arrival_ns, message))

    def at(self, time_ns: int) -> Floats:
        """Return the signals' joints at a time, concatenated. Raises `InvalidFrameError` if any is stale or damaged."""
        values = (gather(s, self._streams[s.topic].offers(time_ns))[0] for s in self._signals)
        return np.concatenate([np.empty(0), *values])


class CameraWatch:
    """Checks that every camera is fresh, undamaged and in sync with the others. One damaged image is skipped."""

    def __init__(self, profile: Profile) -> None:
        self._streams = streams_of(profile.cameras.values())
        self._skew_ms = profile.limits.camera_skew_ms if profile.limits else math.inf
        self._damage: dict[str, str] = {}
        self.topics = tuple(self._streams)

    def add(self, topic: str, message: Message, arrival_ns: int) -> None:
        """Check an image, and record its stamp or its damage."""
        try:
            check_whole(topic, message)
        except InvalidFrameError as error:
            self._damage[topic] = str(error)
        else:
            self._damage.pop(topic, None)
            self._streams[topic].add(Sample(stamp_ns(message) or arrival_ns, arrival_ns, None))

    def fault(self, time_ns: int) -> str:
        """Return what is wrong with the cameras at a time, or an empty string if nothing is."""
        stamps_ns = {}
        for topic, stream in self._streams.items():
            try:
                stamps_ns[topic] = stream.at(time_ns).stamp_ns
            except InvalidFrameError as error:
                return self._damage.get(topic, str(error))
        oldest = min(stamps_ns, key=stamps_ns.__getitem__)
        if max(stamps_ns.values()) - stamps_ns[oldest] > self._skew_ms * 1e6:
            return self._damage.get(oldest, f"{oldest}: more than {self._skew_ms:g} ms behind another camera")
        return ""
