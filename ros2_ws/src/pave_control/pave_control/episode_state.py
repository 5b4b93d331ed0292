"""One running episode: its facts, its count of frames, and the posture that its task fixes."""

from __future__ import annotations

import uuid

import numpy as np

from pave_core.arrays import Floats
from pave_core.episode import EpisodeFacts, Kind, Outcome, Platform
from pave_core.errors import PaveError, choices_hint
from pave_core.messages.values import Episode
from pave_core.profile import Profile, joint_names

REPEAT_NS = 1_000_000_000
DEMONSTRATION_LIMITS = 10
"""A demonstration's step limit, as a multiple of its task's.

A demonstration has no return, and people are slower than policies.
"""


def new_episode(
    profile: Profile,
    kind: Kind,
    task: str,
    instruction: str,
    platform: Platform,
    policy_id: str = "",
    round: int = 0,
    group: str = "",
) -> EpisodeFacts:
    """Return the facts of an episode that is about to start, with a fresh id and its task's step limit."""
    return EpisodeFacts(
        id=str(uuid.uuid4()),
        kind=kind,
        task=task,
        instruction=instruction,
        round=round,
        group=group,
        platform=platform,
        policy_id=policy_id,
        step_limit=profile.task(task).step_limit * (DEMONSTRATION_LIMITS if kind == Kind.DEMONSTRATION else 1),
    )


class EpisodeState:
    """The controller's state for one episode, from its start to its end."""

    def __init__(self, profile: Profile, facts: EpisodeFacts, chassis: Floats) -> None:
        """Check that the episode can run, or raise `PaveError`. `chassis` is the odometry at its start."""
        self.facts = facts
        self._chassis = chassis
        self._chassis_tolerance = profile.chassis_tolerance
        self.task = profile.task(facts.task)
        if not facts.instruction.strip():
            raise PaveError("the instruction is empty")
        if facts.kind != Kind.DEMONSTRATION and not facts.policy_id:
            raise PaveError(f"a {facts.kind} needs a policy")
        names = joint_names(profile.posture)
        unknown = [name for name in self.task.posture if name not in names]
        if unknown:
            hint = choices_hint(unknown[0], names)
            raise PaveError(f"profile {profile.name}: task {facts.task} fixes {unknown[0]}, no posture joint; {hint}")
        self._fixed = [(name, names.index(name), angle_rad) for name, angle_rad in self.task.posture.items()]
        self.frames = 0
        self._announced_ns: int | None = None

    @property
    def at_limit(self) -> bool:
        """Whether the episode has reached its step limit."""
        return self.frames >= self.facts.step_limit

    def posture_fault(self, posture_rad: Floats, chassis: Floats) -> str:
        """Say how the posture differs from the task's, or that the chassis has moved. Return "" if all is well."""
        for name, index, angle_rad in self._fixed:
            if np.abs(posture_rad[index] - angle_rad) > self.task.posture_tolerance_rad:
                return f"{name} is at {posture_rad[index]:.3f} rad, but the task {self.facts.task} needs {angle_rad:g}"
        # Odometry's angle may wrap. Wrapping its lengths too is harmless: they pass the tolerance long before pi.
        if (np.abs((chassis - self._chassis + np.pi) % (2 * np.pi) - np.pi) > self._chassis_tolerance).any():
            return f"the chassis has moved by more than {self._chassis_tolerance:g}"
        return ""

    def announcement(self, now_ns: int) -> list[Episode]:
        """Return a message with the episode's facts if one is due: at the start, and then once a second."""
        if self._announced_ns is not None and 0 <= now_ns - self._announced_ns < REPEAT_NS:
            return []
        self._announced_ns = now_ns
        return [Episode(now_ns, self.facts)]

    def ending(self, now_ns: int, outcome: Outcome, reason: str, corrections_kept: bool) -> Episode:
        """Return the message that ends the episode. An episode that was discarded from its start stays discarded."""
        if self.facts.outcome == Outcome.DISCARDED:
            outcome = self.facts.outcome
            reason = self.facts.reason
        verdict = {"ended": True, "outcome": outcome, "reason": reason, "corrections_kept": corrections_kept}
        return Episode(now_ns, self.facts.model_copy(update=verdict))
