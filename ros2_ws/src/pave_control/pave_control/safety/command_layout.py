"""Where the grippers are in a robot's vectors, and how far each may move in a tick."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pave_core.arrays import Bools, Floats
from pave_core.errors import PaveError
from pave_core.profile import Profile, joint_names
from pave_core.robots.limits import Limits, Pace

GRIPPER_NEAR = 0.02
"""Two gripper values that differ by less than this share of its travel are the same."""


class Grippers(NamedTuple):
    """The grippers among the state joints. All but `mask` have one value for each gripper."""

    mask: Bools
    opened: Floats
    closed: Floats

    @classmethod
    def of(cls, profile: Profile) -> Grippers:
        """Find the grippers among a profile's state joints."""
        names = joint_names(profile.state)
        ends = np.array([profile.grippers[name] for name in names if name in profile.grippers], np.float64)
        return cls(np.array([name in profile.grippers for name in names]), *ends.reshape(-1, 2).T)

    @property
    def near(self) -> Floats:
        """`GRIPPER_NEAR` in each gripper's own unit."""
        return np.asarray(GRIPPER_NEAR * np.abs(self.closed - self.opened))

    def toward(self, asked: Floats, last: Floats, most: float) -> Floats:
        """Return the grippers' next values: `asked`, clipped to their travel and to within `most` of `last`."""
        within = asked.clip(np.minimum(self.opened, self.closed), np.maximum(self.opened, self.closed))
        return np.asarray(within.clip(last - most, last + most))


class Stride(NamedTuple):
    """The most that one tick may move. What the profile does not limit is infinite."""

    joint_rad: float
    tool_m: float
    turn_rad: float
    gripper: float

    @classmethod
    def of(cls, profile: Profile, task: Pace | None = None) -> Stride:
        """Return the stride under the robot's limits and the task's, whichever are lower."""

        def lowest(key: str) -> float:
            return float(min(getattr(pace, key, None) or math.inf for pace in (limits_of(profile), task)))

        tick_s = profile.period_ns / 1e9
        return cls(
            min(lowest("joint_speed_rad_s") * tick_s, lowest("joint_step_rad")),
            min(lowest("tool_speed_m_s") * tick_s, lowest("tool_step_m")),
            lowest("tool_turn_rad_s") * tick_s,
            lowest("gripper_speed_per_s") * tick_s,
        )

    def slowed(self, share: float) -> Stride:
        """Return this stride with every limit multiplied by `share`."""
        return Stride(*(share * most for most in self))


def limits_of(profile: Profile) -> Limits:
    """Return a profile's limits, or raise `PaveError` if it has none."""
    if profile.limits is None:
        raise PaveError(f"profile {profile.name} has no limits, so its robot cannot be armed")
    return profile.limits


def gripper_force_n(profile: Profile, task: str = "") -> float:
    """Return the gripper force limit for a task, or without one the lowest of any task. It is 0 if none is set."""
    tasks = [profile.task(task)] if task else profile.tasks.values()
    forces_n = [pace.gripper_force_n for pace in (limits_of(profile), *(each.limits for each in tasks))]
    return min(filter(None, forces_n), default=0.0)
