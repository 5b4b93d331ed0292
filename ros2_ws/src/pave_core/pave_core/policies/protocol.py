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
"""A policy gives up a little before the controller does, so that the stop gets the more exact cause."""


@dataclass(frozen=True)
class PolicyCard:
    """What is known of a policy before it is loaded."""

    policy_id: str
    """Its name in steps, chunks, bags, trials and the safety log."""
    interface: RobotInterface
    round: int
    training_seed: int
    platforms: tuple[Platform, ...] | None
    """What its training episodes ran on. It is None if nobody has said."""
    probe_instruction: str
    """One that it takes, for the requests that only measure its latency."""
    inputs_key: str = ""
    """The hash of what trained it, if PAVE did."""

    def check_platform(self, platform: Platform, origin: str, hint: str = "") -> None:
        """Refuse hardware to a policy that is known to have learnt only from the twin."""
        if platform == Platform.HARDWARE and self.platforms is not None and platform not in self.platforms:
            raise PaveError(f"{origin}: trained only on the twin, so it may not drive hardware{hint}")


@dataclass(frozen=True)
class LoadOptions:
    """How to run a policy. Each kind takes those that mean something to it."""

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
        """The `policy_id` of its card."""

    @property
    def interface(self) -> RobotInterface:
        """What it takes and gives."""

    @property
    def description(self) -> str:
        """What runs where, for a log."""

    @property
    def verification(self) -> str:
        """One sentence on how it was checked, for a log."""

    def prompt(self, instruction: str) -> object:
        """Raise `PaveError` if it is known not to take this instruction. Any thread may call this."""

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
        """Give back what it holds."""


class PolicySource(Protocol):
    """A policy that a user has named. Making one reads a small file at most, and each failure is a `PaveError`."""

    @property
    def location(self) -> str:
        """An absolute path or an address, by which `find_policy` finds it again."""

    @property
    def robot(self) -> str:
        """The name or the path of the profile that it is for, or nothing if it does not say."""

    @property
    def contents_key(self) -> str:
        """A hash that it shares with its copies."""

    def check_files(self) -> None:
        """Refuse it if its files are not whole. This needs no server."""

    def describe(self, profile: Profile | None) -> PolicyCard:
        """Return its card, or refuse it if it does not fit the profile. That may be None if `robot` names one."""

    def check_instructions(self, profile: Profile, instructions: Sequence[str]) -> None:
        """Refuse it unless it takes each of these instructions."""

    def load(self, profile: Profile, options: LoadOptions) -> LoadedPolicy:
        """Make it ready to act."""

    def copy_to(self, folder: Path, policy_id: str, robot: str) -> None:
        """Fill an empty folder, durably, so that `find_policy` finds there this very policy or none."""


def load_exactly(source: PolicySource, policy_id: str, profile: Profile, options: LoadOptions) -> LoadedPolicy:
    """Load a policy, and refuse it unless it is still the one whose card was checked."""
    policy = source.load(profile, options)
    if policy.id != policy_id:
        policy.close()
        raise PaveError(f"{source.location}: the policy has changed: it was {policy_id}, and is now {policy.id}")
    return policy
