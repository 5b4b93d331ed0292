"""The one routine that turns messages into an observation, live and offline."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pave_core.arrays import Floats
from pave_core.profile import Profile, Signal
from pave_core.robots.registry import kinematics_of
from pave_core.sensing.alignment import Sample, streams_of
from pave_core.sensing.images import encoded_image
from pave_core.sensing.signals import gather

Message = Any
"""A ROS message. rclpy's and rosbags' classes have the same attributes, and either will do."""


@dataclass(frozen=True)
class Observation:
    """What the robot sensed at one moment."""

    images: dict[str, bytes]
    """Each camera's image as JPEG or PNG bytes, in the profile's order."""
    joints: Floats
    """The measured values of the profile's state joints."""
    posture: Floats
    """The measured values of the profile's posture joints."""
    state: Floats
    """What the models see: `joints`, or their tool-space vector."""
    used: tuple[tuple[str, int], ...]
    """The topic and the stamp, in ns, of each message that the observation was made from."""
    frame: str = ""
    """The coordinate frame of the poses in `state`, and so of the actions that answer it; empty in joint space."""

    def digest(self) -> str:
        """Return a hash of what was sensed. It leaves out `state`, whose last bits can differ between computers."""
        digest = hashlib.sha256(self.joints.astype("<f8").tobytes() + self.posture.astype("<f8").tobytes())
        for image in self.images.values():
            digest.update(image)
        return digest.hexdigest()[:16]


def stamp_ns(message: Message) -> int:
    """Return a message's header stamp, or 0 if it has no header."""
    header = getattr(message, "header", None)
    return 0 if header is None else int(header.stamp.sec) * 1_000_000_000 + int(header.stamp.nanosec)


def in_space(profile: Profile, joints: Floats, posture: Floats) -> Floats:
    """Return measured or commanded joints in the profile's space: unchanged, or as a tool-space vector."""
    return kinematics_of(profile).tools_from_joints(joints, posture) if profile.space == "tool" else joints


class Observer:
    """Collects a robot's messages and builds observations from them."""

    def __init__(self, profile: Profile) -> None:
        if profile.portable().kinematics:
            kinematics_of(profile)  # Report faulty kinematics now, and not at the first observation.
        self._profile = profile
        self.streams = streams_of(profile.observed)

    def add(self, topic: str, message: Message, arrival_ns: int) -> None:
        """Take a message of one of `profile.observation_topics`. A zero stamp falls back to the arrival time."""
        self.streams[topic].add(Sample(stamp_ns(message) or arrival_ns, arrival_ns, message))

    def at(self, time_ns: int) -> Observation:
        """Return the observation at a moment, or raise `InvalidFrameError`."""
        return self.build(lambda topic: self.streams[topic].offers(time_ns))

    def build(self, offers: Callable[[str], Iterable[Sample]]) -> Observation:
        """Build an observation, or raise `InvalidFrameError`. `offers` gives a topic's usable messages, best first."""
        profile = self._profile
        images = {}
        used: list[tuple[str, int]] = []

        def joined(signals: tuple[Signal, ...]) -> Floats:
            parts: list[Floats] = [np.empty(0)]
            for signal in signals:
                values, samples = gather(signal, offers(signal.topic))
                parts.append(values)
                used.extend((signal.topic, sample.stamp_ns) for sample in samples)
            return np.concatenate(parts)

        for name, camera in profile.cameras.items():
            sample = next(iter(offers(camera.topic)))
            images[name] = encoded_image(camera.topic, sample.message)
            used.append((camera.topic, sample.stamp_ns))
        joints = joined(profile.state)
        posture = joined(profile.posture)
        state = in_space(profile, joints, posture)
        return Observation(
            images=images,
            joints=joints,
            posture=posture,
            state=state,
            used=tuple(dict.fromkeys(used)),
            frame=profile.frame,
        )
