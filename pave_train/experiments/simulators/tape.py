"""A simulator's views and steps as the profile's messages, for the policy's observation and for the bag."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pave_bags.writer import BagWriter, finished_bag
from pave_core.arrays import Floats
from pave_core.episode import EpisodeFacts, EventKind, Outcome, Source
from pave_core.messages.ros_types import typestore
from pave_core.messages.values import Chunk, Episode, Event, Origin, Record, Step
from pave_core.messages.wire import header
from pave_core.observation import Message, Observation, Observer
from pave_core.profile import Profile
from pave_core.sensing.images import encode_jpeg
from pave_train.data.layout import JPEG_QUALITY

_START_NS = 1_000_000_000
_NO_VALUES = np.empty(0)


class Tape:
    """Turns one episode into messages. Without a writer, it only builds the policy's observations."""

    def __init__(self, profile: Profile, facts: EpisodeFacts, writer: BagWriter | None) -> None:
        self._profile = profile
        self._writer = writer
        self._observer = Observer(profile)
        self._in_control = Source.NONE
        self.facts = facts
        self.frames = 0
        self.write(Episode(self.now_ns, facts))

    @property
    def recorded(self) -> bool:
        """Whether the episode goes into a bag."""
        return self._writer is not None

    @property
    def now_ns(self) -> int:
        return _START_NS + self.frames * self._profile.period_ns

    def sense(self, view: dict[str, Any]) -> None:
        """Publish the profile's cameras and state, and nothing else that the view may hold."""
        types = typestore().types
        (signal,) = self._profile.state
        stamp = header(self.now_ns, types.__getitem__)
        for name, camera in self._profile.cameras.items():
            jpeg = np.frombuffer(encode_jpeg(view[name], JPEG_QUALITY), np.uint8)
            self._publish(camera.topic, types["sensor_msgs/msg/CompressedImage"](stamp, "jpeg", jpeg))
        joints = list(signal.names), view["state"].astype(np.float64), _NO_VALUES, _NO_VALUES
        self._publish(signal.topic, types["sensor_msgs/msg/JointState"](stamp, *joints))

    def observation(self) -> Observation:
        """Return the policy's observation of the current frame, which `sense` must have been given."""
        return self._observer.at(self.now_ns)

    def step(self, source: Source, action: Floats, chunk: Chunk | None = None, index: int = 0) -> None:
        """Record a frame's action, and move on to the next frame. A policy's action is the row `index` of `chunk`."""
        if source == Source.CORRECTION and self._in_control != Source.CORRECTION:
            self._hand_over(EventKind.TAKEOVER, "the policy stalled or was set back")
        elif source == Source.POLICY and self._in_control == Source.CORRECTION:
            self._hand_over(EventKind.RESUME, "the correction is done")
        self._in_control = source
        step = Step(
            stamp_ns=self.now_ns,
            frame_id="",
            token="",
            sequence=self.frames,
            expiry_ns=0,
            episode_id=self.facts.id,
            source=source,
            held=False,
            stopped=False,
            fault="",
            policy_id=chunk.policy_id if chunk else "",
            chunk_id=chunk.chunk_id if chunk else 0,
            chunk_index=index,
            action_asked=action,
            action_sent=action,
            joint_target=_NO_VALUES,
        )
        self.write(step)
        self.frames += 1

    def _hand_over(self, kind: EventKind, cause: str) -> None:
        """Record a change of control by the scripted operator, which applies from the next step."""
        event = Event(
            stamp_ns=self.now_ns,
            id=str(uuid.uuid5(uuid.UUID(self.facts.id), f"{kind} {self.frames}")),
            kind=kind,
            cause=cause,
            origin=Origin.OPERATOR,
            operator_name="scripted",
            episode_id=self.facts.id,
            policy_id=self.facts.policy_id,
            sequence=self.frames,
            in_control=self._in_control,
            joints=_NO_VALUES,
            posture=_NO_VALUES,
            command=_NO_VALUES,
        )
        self.write(event)

    def end(self, outcome: Outcome, reason: str = "", corrections_kept: bool = True) -> None:
        """Record how the episode ended, in the bag and in `facts`."""
        ending = {"ended": True, "outcome": outcome, "reason": reason, "corrections_kept": corrections_kept}
        self.facts = self.facts.model_copy(update=ending)
        self.write(Episode(self.now_ns, self.facts))

    def write(self, record: Record) -> None:
        if self._writer:
            self._writer.write_record(record, self.now_ns)

    def _publish(self, topic: str, message: Message) -> None:
        self._observer.add(topic, message, self.now_ns)
        if self._writer:
            cdr = bytes(typestore().serialize_cdr(message, message.__msgtype__))
            self._writer.write(topic, message.__msgtype__, cdr, self.now_ns)


@contextmanager
def recording(profile: Profile, facts: EpisodeFacts, bag: Path | None) -> Iterator[Tape]:
    """Yield an episode's `Tape`. The bag, if one is named, appears only if the block ends without an error."""
    if bag is None:
        yield Tape(profile, facts, None)
        return
    with finished_bag(bag) as folder:
        writer = BagWriter(folder, profile, facts.id)
        try:
            yield Tape(profile, facts, writer)
            writer.close()
        finally:
            writer.abandon()
