"""What the nodes, the twin, the planner and `pave promote` know of a policy, whatever its kind."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from pave_core.arrays import Floats
from pave_core.bundle.manifest import RobotInterface
from pave_core.episode import Condition, Platform
from pave_core.errors import PaveError
from pave_core.observation import Observation
from pave_core.profile import Profile
from pave_core.runtimes import AUTO

_SHARE_OF_TIMEOUT = 0.9
"""A policy times out at this share of the controller's timeout, so that the stop gets the more exact cause."""


@dataclass(frozen=True)
class PolicyCard:
    """What is known of a policy before it is loaded."""

    policy_id: str
    """The policy's name in steps, chunks, bags, trials and the safety log."""
    interface: RobotInterface
    round: int
    training_seed: int
    platforms: tuple[Platform, ...] | None
    """The platforms that its training episodes ran on, or None if they are unknown."""
    probe_instruction: str
    """An instruction that the policy takes, for the requests that only measure its latency."""
    inputs_key: str = ""
    """The hash of the policy's training inputs. It is empty unless PAVE trained it."""

    def check_platform(self, platform: Platform, origin: str, hint: str = "") -> None:
        """Raise `PaveError` if the platform is hardware and the policy is known to have learnt only from the twin.

        The error starts with `origin` and ends with `hint`.
        """
        if platform == Platform.HARDWARE and self.platforms is not None and platform not in self.platforms:
            raise PaveError(f"{origin}: trained only on the twin, so it may not drive hardware{hint}")


@dataclass(frozen=True)
class LoadOptions:
    """How to run a policy. Each kind of policy uses the options that apply to it."""

    runtime: str = AUTO
    precision: str | None = None
    timeout_s: float | None = None
    """The longest wait for one chunk. It is None in lock step, where the robot waits with the policy."""


def chunk_timeout_s(profile: Profile) -> float | None:
    """Return how long to wait for a chunk while a controller with this profile is waiting too."""
    return _SHARE_OF_TIMEOUT * profile.limits.inference_timeout_ms / 1e3 if profile.limits else None


class LoadedPolicy(Protocol):
    """A policy that is warm, and has passed its checks."""

    @property
    def id(self) -> str:
        """The `policy_id` of the policy's card."""

    @property
    def interface(self) -> RobotInterface:
        """What the policy takes from a robot and gives to it."""

    @property
    def description(self) -> str:
        """A description of what runs where, for a log."""

    @property
    def verification(self) -> str:
        """One sentence on how the policy was checked, for a log."""

    def prompt(self, instruction: str) -> object:
        """Raise `PaveError` if the policy is known not to take this instruction. Any thread may call this."""

    def act(
        self,
        observation: Observation,
        instruction: str,
        rng: np.random.Generator,
        condition: Condition = Condition.POSITIVE,
        committed: Floats | None = None,
    ) -> Floats:
        """Return a chunk [horizon, action size] in the profile's units, which starts with exactly `committed`."""

    def close(self) -> None:
        """Release the policy's resources, such as its memory or its connection."""


class PolicySource(Protocol):
    """A policy that a user has named. Making one reads a small file at most, and each failure is a `PaveError`."""

    @property
    def location(self) -> str:
        """An absolute path or an address, by which `find_policy` finds the policy again."""

    @property
    def robot(self) -> str:
        """The name or the path of the profile that the policy is for, or an empty string if it does not say."""

    @property
    def contents_key(self) -> str:
        """A hash that the policy shares with its copies."""

    def check_files(self) -> None:
        """Raise `PaveError` if the policy's files are missing or damaged. This needs no server."""

    def describe(self, profile: Profile | None) -> PolicyCard:
        """Return the policy's card, or raise `PaveError` if the policy does not fit the profile.

        `profile` may be None if `robot` names one.
        """

    def check_instructions(self, profile: Profile, instructions: Sequence[str]) -> None:
        """Raise `PaveError` unless the policy takes each of these instructions."""

    def load(self, profile: Profile, options: LoadOptions) -> LoadedPolicy:
        """Load the policy or connect to it, and return it ready to act."""

    def copy_to(self, folder: Path, policy_id: str, robot: str) -> None:
        """Copy the policy durably into an empty folder, so that `find_policy` finds this very policy there or none."""


def load_exactly(source: PolicySource, policy_id: str, profile: Profile, options: LoadOptions) -> LoadedPolicy:
    """Load a policy, and refuse it unless it is still the one whose card was checked."""
    policy = source.load(profile, options)
    if policy.id != policy_id:
        policy.close()
        raise PaveError(f"{source.location}: the policy has changed: it was {policy_id}, and is now {policy.id}")
    return policy
