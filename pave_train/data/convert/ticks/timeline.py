"""What happened in an episode, tick by tick, before any observation is attached."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pave_core.arrays import Floats
from pave_core.episode import EpisodeFacts, Outcome
from pave_core.errors import PaveError
from pave_train.data.layout import Event

MAX_FRAMES = 200_000
"""The most frames that an episode may have, which is nearly two hours at 30 Hz."""


@dataclass(slots=True)
class Tick:
    """A tick that becomes a frame."""

    time_ns: int
    source: str
    action: Floats
    action_asked: Floats
    breaks: bool = False
    """Whether a gap, stop or takeover lies between the previous frame and this one."""
    fault: str = ""
    """Why the frame is invalid, whatever was observed."""
    policy_id: str = ""
    chunk_id: int = 0
    chunk_index: int = 0
    part: int = 0
    """The part of the recording that the tick lies in. A new part starts wherever a clock was set back."""
    used: list[tuple[str, int]] | None = None
    """On a chunk's first frame, the topic and the stamp, in ns, of each message that the policy used."""
    digest: str = ""
    """On a chunk's first frame, the digest of the observation that the policy used."""

    @classmethod
    def invalid(cls, time_ns: int, source: str, fault: str) -> Tick:
        """Return a tick that has no action, and whose frame is invalid for the reason `fault`."""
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
    """Whether the actions are commanded joints, not yet converted to the profile's space."""


def check_length(facts: EpisodeFacts, frames: int) -> None:
    """Refuse an episode that is too long. Clipping it would give it a return that it did not earn."""
    if 0 < facts.step_limit < frames:
        raise PaveError(f"episode {facts.id} has {frames} frames, more than its step limit of {facts.step_limit}")
    if frames > MAX_FRAMES:
        raise PaveError(f"episode {facts.id} has {frames} frames, more than the limit of {MAX_FRAMES}")


def cut_short(facts: EpisodeFacts, cause: str) -> EpisodeFacts:
    """Return the facts of an episode whose recording is incomplete. Its outcome becomes unknown, unless excluded."""
    if facts.outcome.excluded:  # Losing part of the bag must not make the episode trainable.
        return facts.model_copy(update={"ended": False})
    return facts.model_copy(update={"ended": False, "outcome": Outcome.UNKNOWN, "reason": cause})
