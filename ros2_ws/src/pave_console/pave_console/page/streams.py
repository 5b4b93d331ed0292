"""The health of each of a robot's streams, by the rule that builds observations."""

from __future__ import annotations

import re

from pave_console.stack import Health
from pave_core.errors import InvalidFrameError
from pave_core.observation import Message, stamp_ns
from pave_core.profile import Profile
from pave_core.sensing.alignment import Sample, streams_of
from pave_core.sensing.images import check_whole, encoded_image


def stream_names(profile: Profile) -> dict[str, str]:
    """Return the name that an operator would use for each topic, by topic."""
    signals = filter(None, (*profile.state, *profile.posture, profile.chassis))
    names = {each.topic: re.sub(r"^/?astribot_|/joint_space_states$", "", each.topic) for each in signals}
    names = {topic: re.sub(r"^(\w+)_(left|right)$", r"\2 \1", name) for topic, name in names.items()}
    return {camera.topic: f"{name.replace('_', ' ')} camera" for name, camera in profile.cameras.items()} | names


class StreamWatch:
    """Keeps each stream's newest messages, to report its health and to show the cameras."""

    def __init__(self, profile: Profile) -> None:
        self._names = stream_names(profile)
        self._cameras = {name: c.topic for name, c in profile.cameras.items()}
        self._streams = streams_of(filter(None, (*profile.observed, profile.chassis)))
        self._damage: dict[str, str] = {}
        self._encoded: dict[str, tuple[Sample, bytes]] = {}
        self.topics = tuple(self._streams)

    def add(self, topic: str, message: Message, arrival_ns: int) -> None:
        """Store a message from one of `topics`. For a damaged image, only the damage is noted."""
        try:
            if topic in self._cameras.values():
                check_whole(topic, message)
        except InvalidFrameError as error:
            self._damage[topic] = str(error)
        else:
            self._damage.pop(topic, None)
            self._streams[topic].add(Sample(stamp_ns(message) or arrival_ns, arrival_ns, message))

    def at(self, now_ns: int) -> tuple[tuple[Health, ...], dict[str, bytes]]:
        """Return each stream's health, and the encoded image of each camera that has a fresh one, by its name."""
        health = []
        samples = {}
        for topic, name in self._names.items():
            try:
                sample = samples[topic] = self._streams[topic].at(now_ns)
            except InvalidFrameError as error:
                health.append(Health(name, self._damage.get(topic, str(error)).removeprefix(f"{topic}: ")))
            else:
                health.append(Health(name, "", max(0, now_ns - sample.stamp_ns) / 1e6))
        return tuple(health), {n: self._image(t, samples[t]) for n, t in self._cameras.items() if t in samples}

    def _image(self, topic: str, sample: Sample) -> bytes:
        if topic not in self._encoded or self._encoded[topic][0] is not sample:
            self._encoded[topic] = sample, encoded_image(topic, sample.message)
        return self._encoded[topic][1]
