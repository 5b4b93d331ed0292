"""The one routine that turns messages into an observation, live and offline."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pave_core import s1
from pave_core.alignment import Sample, streams_of
from pave_core.arrays import Floats
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.images import encoded_image
from pave_core.kinematics import tools_from_joints
from pave_core.profile import Profile, Signal, joint_names

Message = Any
"""A ROS message. rclpy's and rosbags' classes have the same attributes, and either will do."""


@dataclass(frozen=True)
class Observation:
    """What the robot sensed at one moment."""

    images: dict[str, bytes]
    """Each camera's image as JPEG or PNG bytes, in the profile's order."""
    joints: Floats
    """The profile's state joints."""
    posture: Floats
    """The profile's posture joints."""
    state: Floats
    """What the models see: `joints`, or their tool-space vector."""
    stamps_ns: dict[str, int]
    """The stamp of the message that each topic gave."""
    frame: str = ""
    """Of the poses in `state`, and so of the actions that answer it; empty in joint space."""

    def digest(self) -> str:
        """A hash of what was sensed. It leaves out `state`, whose last bits can differ between computers."""
        digest = hashlib.sha256(self.joints.astype("<f8").tobytes() + self.posture.astype("<f8").tobytes())
        for image in self.images.values():
            digest.update(image)
        return digest.hexdigest()[:16]


def stamp_ns(message: Message) -> int:
    """A message's header stamp; 0 if it has none."""
    header = getattr(message, "header", None)
    return 0 if header is None else int(header.stamp.sec) * 1_000_000_000 + int(header.stamp.nanosec)


def signal_values(signal: Signal, message: Message) -> Floats:
    """The values of a signal's joints in one message, in the signal's order."""
    if not hasattr(message, signal.field):
        raise InvalidFrameError(f"{signal.topic}: its messages have no field {signal.field!r}")
    values = np.asarray(getattr(message, signal.field), dtype=np.float64)
    names = list(getattr(message, "name", ())) or signal.names
    if values.shape != (len(names),):
        raise InvalidFrameError(f"{signal.topic}: {signal.field} has {values.size} values for {len(names)} joints")
    if names is not signal.names:
        if missing := [name for name in signal.names if name not in names]:
            raise InvalidFrameError(f"{signal.topic}: no joint named {', '.join(missing)}")
        values = values[[names.index(name) for name in signal.names]]
    if not np.isfinite(values).all():
        raise InvalidFrameError(f"{signal.topic}: a value of {signal.field} is not finite")
    return values


def in_space(profile: Profile, joints: Floats, posture: Floats) -> Floats:
    """Measured or commanded joints in the profile's space: as they are, or as a tool-space vector."""
    return tools_from_joints(joints, posture[: s1.PARTS["torso"]]) if profile.space == "tool" else joints


class Observer:
    """Collects a robot's messages and builds observations from them."""

    def __init__(self, profile: Profile, keep: int | None = None) -> None:
        """`keep` bounds the messages held for each topic; a live observer needs only a few."""
        layout = (joint_names(profile.state), joint_names(profile.posture))
        if profile.kinematics == "s1" and layout != (s1.STATE_JOINTS, s1.POSTURE_JOINTS):
            raise PaveError(f"profile {profile.name}: kinematics: s1 needs the state and posture of the profile s1")
        self._profile = profile
        self._streams = streams_of([*profile.cameras.values(), *profile.state, *profile.posture], keep)

    def add(self, topic: str, message: Message, arrival_ns: int) -> None:
        """Take a message of one of `profile.observation_topics`. A zero stamp falls back to the arrival time."""
        self._streams[topic].add(Sample(stamp_ns(message) or arrival_ns, arrival_ns, message))

    def at(self, time_ns: int) -> Observation:
        """The observation at a moment, or `InvalidFrameError`."""
        return self._build({topic: stream.at(time_ns) for topic, stream in self._streams.items()})

    def from_stamps(self, stamps_ns: Mapping[str, int]) -> Observation:
        """The observation made of exactly the messages that a chunk names, or `InvalidFrameError`."""
        if unnamed := sorted(self._streams.keys() - stamps_ns.keys()):
            raise InvalidFrameError(f"{unnamed[0]}: the policy did not use this topic")
        return self._build({topic: stream.stamped(stamps_ns[topic]) for topic, stream in self._streams.items()})

    def _build(self, samples: Mapping[str, Sample]) -> Observation:
        def joined(signals: tuple[Signal, ...]) -> Floats:
            return np.concatenate([np.empty(0), *(signal_values(s, samples[s.topic].message) for s in signals)])

        profile = self._profile
        joints, posture = joined(profile.state), joined(profile.posture)
        return Observation(
            images={name: encoded_image(c.topic, samples[c.topic].message) for name, c in profile.cameras.items()},
            joints=joints,
            posture=posture,
            state=in_space(profile, joints, posture),
            stamps_ns={topic: sample.stamp_ns for topic, sample in samples.items()},
            frame=profile.frame,
        )
