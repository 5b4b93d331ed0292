"""The topics, enumerations and episode facts that recordings, datasets and labels share."""

from __future__ import annotations

from enum import Enum
from typing import TypeVar

from pave_core.errors import PaveError, choices_hint
from pave_core.io.files import Model

BAG_FORMAT_VERSION = 1

STEP_TOPIC = "/pave/step"
CHUNK_TOPIC = "/pave/chunk"
EPISODE_TOPIC = "/pave/episode"
EVENT_TOPIC = "/pave/event"
RECORDED_PREFIX = "/pave/recorded"
"""A bag keeps the robot's command topics under this prefix, so that playing it commands nothing."""


class Word(str, Enum):
    """An enumeration that prints as its value, as `enum.StrEnum` does from Python 3.11 on."""

    def __str__(self) -> str:
        return str(self.value)


W = TypeVar("W", bound=Word)


def word(words: type[W], name: str, value: str) -> W:
    """Return the member of `words` with this value, or raise `PaveError` with a hint. `name` says what it is."""
    try:
        return words(value)
    except ValueError:
        raise PaveError(f"no {name} {value!r}; {choices_hint(value, map(str, words))}") from None


class Source(Word):
    """Who is in control on a tick."""

    NONE = "none"
    DEMONSTRATION = "demonstration"
    POLICY = "policy"
    CORRECTION = "correction"


class Kind(Word):
    """Why an episode was run. Evaluations are never trained on."""

    DEMONSTRATION = "demonstration"
    ROLLOUT = "rollout"
    EVALUATION = "evaluation"


class Outcome(Word):
    """How an episode ended. `INVALID` means that the hardware, not the task, went wrong."""

    SUCCESS = "success"
    FAILURE = "failure"
    UNKNOWN = "unknown"
    INVALID = "invalid"
    DISCARDED = "discarded"

    @property
    def excluded(self) -> bool:
        """Whether the episode trains nothing and counts in no evaluation."""
        return self in (Outcome.INVALID, Outcome.DISCARDED)


class Platform(Word):
    """What an episode ran on."""

    TWIN = "twin"
    HARDWARE = "hardware"


class EventKind(Word):
    """A change of control."""

    ARM = "arm"
    TAKEOVER = "takeover"
    RELEASE = "release"
    RESUME = "resume"
    STOP = "stop"
    RESET = "reset"
    HOME = "home"
    JOG = "jog"


class Execution(Word):
    """How one chunk of actions follows another."""

    AUTO = "auto"
    """Use real-time chunking if the policy was trained for it, and otherwise wait for each chunk."""
    REAL_TIME = "real_time"
    WAIT = "wait"


class Condition(Word):
    """The quality condition in the actor's prompt."""

    POSITIVE = "positive"
    NEGATIVE = "negative"
    NULL = "null"


class EpisodeFacts(Model):
    """The fields of `pave_msgs/Episode`, which documents them."""

    id: str
    kind: Kind
    task: str
    instruction: str
    round: int = 0
    group: str = ""
    platform: Platform
    policy_id: str = ""
    step_limit: int
    ended: bool = False
    outcome: Outcome = Outcome.UNKNOWN
    reason: str = ""
    corrections_kept: bool = True
