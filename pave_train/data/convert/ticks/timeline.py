"""What happened in an episode, tick by tick, before any observation is attached."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pave_core.arrays import Floats
from pave_core.episode import EpisodeFacts, Outcome
from pave_core.errors import PaveError
from pave_train.data.layout import Event

MAX_FRAMES = 200_000
"""Nearly two hours at 30 Hz."""


@dataclass(slots=True)
class Tick:
    """A tick that becomes a frame."""

    time_ns: int
    source: str
    action: Floats
    action_asked: Floats
    breaks: bool = False
    """A gap, stop or takeover lies between the frame before and this one."""
    fault: str = ""
    """Why the frame is invalid, whatever was observed."""
    policy_id: str = ""
    chunk_id: int = 0
    chunk_index: int = 0
    part: int = 0
    """Of the recording."""
    used: list[tuple[str, int]] | None = None
    """On a chunk's first frame, the topic and the stamp, in ns, of each message that the policy used."""
    digest: str = ""
    """On a chunk's first frame, the digest of the observation that the policy used."""

    @classmethod
    def invalid(cls, time_ns: int, source: str, fault: str) -> Tick:
        """A tick without an action."""
        return cls(time_ns, source, np.empty(0), np.empty(0), fault=fault)


@dataclass(frozen=True)
class Timeline:
    """An episode's facts and ticks."""

    facts: EpisodeFacts
    ticks: list[Tick]
    events: tuple[Event, ...] = ()
    lost_steps: int = 0
    inference_ms: tuple[float, ...] = ()
    actions_are_joints: bool = False
    """The actions are commanded joints, not yet in the profile's space."""


def check_length(facts: EpisodeFacts, frames: int) -> None:
    """Refuse an episode that is too long. Clipping it would give it a return that it did not earn."""
    if 0 < facts.step_limit < frames:
        raise PaveError(f"episode {facts.id} has {frames} frames, more than its step limit of {facts.step_limit}")
    if frames > MAX_FRAMES:
        raise PaveError(f"episode {facts.id} has {frames} frames, more than the limit of {MAX_FRAMES}")


def cut_short(facts: EpisodeFacts, cause: str) -> EpisodeFacts:
    """The facts of an episode whose recording is not all there."""
    if facts.outcome.excluded:  # Losing part of the bag must not make the episode trainable.
        return facts.model_copy(update={"ended": False})
    return facts.model_copy(update={"ended": False, "outcome": Outcome.UNKNOWN, "reason": cause})
