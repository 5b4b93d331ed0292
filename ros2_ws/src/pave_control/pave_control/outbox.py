"""The messages that the controller has made and its caller has not yet published."""

from __future__ import annotations

import uuid
from collections.abc import Iterable
from typing import NamedTuple

from pave_control.execution.chunks import ChunkAction
from pave_core.arrays import Floats
from pave_core.episode import EpisodeFacts, EventKind, Source
from pave_core.messages.values import Episode, Event, Origin, Step
from pave_core.profile import Profile


class Moment(NamedTuple):
    """The controller's state at one time, as its steps and events report it."""

    stamp_ns: int
    token: str
    source: Source
    operator: str
    stopped: bool
    episode: EpisodeFacts | None
    orphan_id: str
    """The episode that an earlier controller left open, which events name while no other is open."""
    joints: Floats
    posture: Floats
    action: Floats
    """The action that was last sent to the robot, in the profile's space."""
    command: Floats
    """The last action sent, as joint targets."""


class Outbox:
    """Builds steps and events, numbers the steps, and keeps all messages in order."""

    def __init__(self, profile: Profile, step_timeout_ns: int) -> None:
        self._frame = profile.frame
        self._lifetime_ns = profile.period_ns + step_timeout_ns
        self._next_sequence = 1
        self._messages: list[Step | Event | Episode] = []

    def add_step(self, moment: Moment, moved: ChunkAction | None, fault: str) -> Step:
        """Add a tick's step and return it.

        `moved` is None if the robot only held. `fault`, unless empty, says why the frame must not be trained on.
        """
        step = self._numbered_step(moment, moved, fault)
        self._messages.append(step)
        return step

    def add_stopped_step(self, moment: Moment) -> None:
        """Put a held step before the stop's event, which was added last, so that the driver hears of the stop first."""
        self._messages.insert(-1, self._numbered_step(moment, None, ""))

    def add_event(self, moment: Moment, kind: EventKind, cause: str, origin: Origin) -> None:
        """Add a change of control, which applies from the next step on."""
        facts = moment.episode
        event = Event(
            stamp_ns=moment.stamp_ns,
            id=str(uuid.uuid4()),
            kind=kind,
            cause=cause,
            origin=origin,
            operator_name=moment.operator,
            episode_id=facts.id if facts else moment.orphan_id,
            policy_id=facts.policy_id if facts else "",
            sequence=self._next_sequence,
            in_control=moment.source,
            joints=moment.joints,
            posture=moment.posture,
            command=moment.command,
        )
        self._messages.append(event)

    def add_facts(self, announcements: Iterable[Episode]) -> None:
        """Add messages with an episode's facts."""
        self._messages.extend(announcements)

    def drain(self) -> list[Step | Event | Episode]:
        """Return the messages since the last call, in order."""
        messages = self._messages
        self._messages = []
        return messages

    def _numbered_step(self, moment: Moment, moved: ChunkAction | None, fault: str) -> Step:
        facts = moment.episode
        asked, chunk_id, chunk_index = moved or ChunkAction(moment.action, 0, 0)
        sequence = self._next_sequence
        self._next_sequence += 1
        return Step(
            stamp_ns=moment.stamp_ns,
            frame_id=self._frame,
            token=moment.token,
            sequence=sequence,
            expiry_ns=moment.stamp_ns + self._lifetime_ns,
            episode_id=facts.id if facts else "",
            source=moment.source,
            held=moved is None,
            stopped=moment.stopped,
            fault=fault,
            policy_id=facts.policy_id if facts and moment.source == Source.POLICY else "",
            chunk_id=chunk_id,
            chunk_index=chunk_index,
            action_asked=asked,
            action_sent=moment.action,
            joint_target=moment.command,
        )
