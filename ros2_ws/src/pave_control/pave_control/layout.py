"""Where the grippers are in a robot's vectors, and the one rule for holding still."""

from __future__ import annotations

import numpy as np

from pave_core.arrays import Bools, Floats
from pave_core.profile import Profile, joint_names


def gripper_mask(profile: Profile, names: tuple[str, ...] | None = None) -> Bools:
    """Which of `names`, by default the state joints, run from 0 (open) to 100 (closed) instead of in rad or m."""
    names = joint_names(profile.state) if names is None else names
    return np.array([profile.kinematics == "s1" and "gripper" in name for name in names])


def hold_pose(measured: Floats, commanded: Floats, grippers: Bools) -> Floats:
    """The joints to hold: arms where they are, so that they stop pressing; grippers as told, so that nothing drops."""
    return np.where(grippers, commanded, measured)
