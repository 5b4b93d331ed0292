"""The robot's joints and the health of its cameras, for the parts that need no images."""

from __future__ import annotations

import struct

import numpy as np

from pave_core.alignment import Sample, streams_of
from pave_core.arrays import Floats
from pave_core.errors import InvalidFrameError
from pave_core.observation import Message, signal_values, stamp_ns
from pave_core.profile import Profile, Signal

_KEEP = 4


class JointSensor:
    """The newest values of some signals, by the rule that builds observations."""

    def __init__(self, signals: tuple[Signal, ...]) -> None:
        self._signals = signals
        self._streams = streams_of(signals, _KEEP)
        self.topics = tuple(self._streams)

    def add(self, topic: str, message: Message, arrival_ns: int) -> None:
        """Take a message of one of `topics`."""
        self._streams[topic].add(Sample(stamp_ns(message) or arrival_ns, arrival_ns, message))

    def at(self, time_ns: int) -> Floats:
        """The signals' joints, joined in order, or `InvalidFrameError`."""
        values = (signal_values(s, self._streams[s.topic].at(time_ns).message) for s in self._signals)
        return np.concatenate([np.empty(0), *values])


class CameraWatch:
    """Tells whether every camera is fresh, from the first bytes of its messages."""

    def __init__(self, profile: Profile) -> None:
        self._streams = streams_of(profile.cameras.values(), _KEEP)
        self.topics = tuple(self._streams)

    def add(self, topic: str, cdr: bytes, arrival_ns: int) -> None:
        """Take a serialised image. Its header's stamp follows the four bytes that give the byte order."""
        seconds, nanoseconds = struct.unpack_from("<iI" if cdr[1] & 1 else ">iI", cdr, 4)
        self._streams[topic].add(Sample(seconds * 1_000_000_000 + nanoseconds or arrival_ns, arrival_ns, None))

    def fault(self, time_ns: int) -> str:
        """What is wrong with the first camera that is not fresh, or nothing."""
        try:
            for stream in self._streams.values():
                stream.at(time_ns)
        except InvalidFrameError as error:
            return str(error)
        return ""
