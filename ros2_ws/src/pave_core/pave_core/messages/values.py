"""What the robot's parts say to each other, as plain values. The `.msg` files of `pave_msgs` document the fields."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from pave_core.arrays import Floats, Ints
from pave_core.episode import EpisodeFacts, EventKind, Source, Word
from pave_core.errors import PaveError
from pave_core.observation import Observation


class Origin(Word):
    """Who raised an event."""

    OPERATOR = "operator"
    CONSOLE = "console"
    CONTROLLER = "controller"
    GUARD = "guard"
    POLICY = "policy"
    DRIVER = "driver"
    RECORDER = "recorder"
    ROBOT = "robot"


class Activity(Word):
    """What the controller is doing."""

    DISARMED = "disarmed"
    IDLE = "idle"
    OUTSIDE_LIMITS = "outside_limits"
    HOMING = "homing"
    JOGGING = "jogging"
    TAKEOVER = "takeover"
    EPISODE = "episode"
    STOPPED = "stopped"


def refuse(verb: str, *objections: str) -> None:
    """Raise `PaveError("cannot VERB: OBJECTION")` for the first objection that is not empty, if there is one."""
    for objection in objections:
        if objection:
            raise PaveError(f"cannot {verb}: {objection}")


class Hazard(Exception):
    """A reason to stop the robot. It never leaves the controller, which turns it into a stop."""

    def __init__(self, cause: str, origin: Origin = Origin.GUARD) -> None:
        super().__init__(cause)
        self.origin = origin


@dataclass(frozen=True)
class Step:
    """One control tick. Its arrays are empty while the robot is disarmed."""

    stamp_ns: int
    frame_id: str
    token: str
    sequence: int
    expiry_ns: int
    episode_id: str
    source: Source
    held: bool
    stopped: bool
    fault: str
    policy_id: str
    chunk_id: int
    chunk_index: int
    action_asked: Floats
    action_sent: Floats
    joint_target: Floats


@dataclass(frozen=True)
class Event:
    """A change of control."""

    stamp_ns: int
    id: str
    kind: EventKind
    cause: str
    origin: Origin
    operator_name: str
    episode_id: str
    policy_id: str
    sequence: int
    in_control: Source
    joints: Floats
    posture: Floats
    command: Floats


@dataclass(frozen=True)
class Episode:
    """An episode's facts at one moment."""

    stamp_ns: int
    facts: EpisodeFacts


@dataclass(frozen=True)
class Chunk:
    """The policy's answer to one request."""

    stamp_ns: int
    frame_id: str
    episode_id: str
    chunk_id: int
    policy_id: str
    topics: list[str]
    stamps_ns: Ints
    observation_digest: str
    horizon: int
    actions: Floats
    """The actions, flattened in row-major order [horizon * action size]."""
    inference_ns: int
    error: str


@dataclass(frozen=True)
class ChunkRequest:
    """The controller's request for the next chunk."""

    stamp_ns: int
    episode_id: str
    chunk_id: int
    instruction: str
    committed: Floats = field(default_factory=lambda: np.empty(0))
    """The committed actions, flattened in row-major order [actions * action size]."""

    def answer(
        self, policy_id: str, observed_ns: int, observation: Observation, actions: Floats, inference_ns: int = 0
    ) -> Chunk:
        """Return the chunk of `actions` [horizon, action size], made from the observation at `observed_ns`."""
        return Chunk(
            stamp_ns=observed_ns,
            frame_id=observation.frame,
            episode_id=self.episode_id,
            chunk_id=self.chunk_id,
            policy_id=policy_id,
            topics=[topic for topic, _ in observation.used],
            stamps_ns=np.array([stamp_ns for _, stamp_ns in observation.used], np.int64),
            observation_digest=observation.digest(),
            horizon=len(actions),
            actions=np.asarray(actions, np.float64).ravel(),
            inference_ns=inference_ns,
            error="",
        )

    def refuse(self, policy_id: str, now_ns: int, error: str) -> Chunk:
        """Return a chunk without actions, whose `error` says why there are none."""
        no_stamps = np.empty(0, np.int64)
        answers = (self.episode_id, self.chunk_id)
        return Chunk(now_ns, "", *answers, policy_id, [], no_stamps, "", 0, np.empty(0), 0, error)


Record = Step | Event | Episode | Chunk
"""What a bag holds beside the robot's own messages."""
