"""A bag's frames: its messages are played to the routine that builds the live policy's observation."""

from __future__ import annotations

from pave_core.episode import CHUNK_TOPIC
from pave_core.errors import InvalidFrameError
from pave_core.observation import Observation, Observer
from pave_core.profile import Profile
from pave_train.data.convert.bag_messages import Recording
from pave_train.data.convert.frames import build_frames
from pave_train.data.convert.ticks.timeline import Tick, Timeline
from pave_train.data.convert.track import Player
from pave_train.data.layout import Frames, Images


class Replay:
    """A player of a recording. It plays only once, so ask for the episodes in order of time."""

    def __init__(self, recording: Recording, profile: Profile) -> None:
        recording.require(profile.observation_topics)
        self._profile = profile
        self._spool = recording.spool
        self._parts = [_Part(recording, profile, part) for part in recording.parts]

    def frames(self, timeline: Timeline) -> tuple[Frames, Images]:
        """Build an episode's frames. A frame that a policy observed gets exactly the messages that the policy used."""
        ticks = timeline.ticks
        in_time = sorted(range(len(ticks)), key=lambda t: (ticks[t].part, ticks[t].time_ns))
        return build_frames(self._profile, timeline, lambda t: self._observe(ticks[t]), self._spool, in_time)

    def _observe(self, tick: Tick) -> Observation:
        part = self._parts[tick.part]
        used = tick.used
        if used is None:
            return part.observer.build(lambda topic: part.players[topic].offers(tick.time_ns))
        observation = part.observer.build(
            lambda topic: part.tracks[topic].stamped([stamp_ns for named, stamp_ns in used if named == topic])
        )
        if observation.digest() != tick.digest:
            raise InvalidFrameError(f"{CHUNK_TOPIC}: the recorded messages differ from those that the policy used")
        return observation


class _Part:
    def __init__(self, recording: Recording, profile: Profile, part: int) -> None:
        self.observer = Observer(profile)
        self.tracks = {feed.topic: recording.track(feed, part) for feed in profile.observed}
        self.players = {topic: Player(self.tracks[topic], stream) for topic, stream in self.observer.streams.items()}
