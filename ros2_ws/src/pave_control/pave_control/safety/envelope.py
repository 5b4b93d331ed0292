"""Where a robot may be: its joints' ranges, the workspace, and clearance from itself and the table."""

from __future__ import annotations

import numpy as np

from pave_control.safety.command_layout import Grippers, limits_of
from pave_core.arrays import Floats
from pave_core.episode import Word
from pave_core.errors import PaveError
from pave_core.profile import Profile, joint_names
from pave_core.robots.kinematics import Clearances
from pave_core.robots.registry import kinematics_of


class Bound(Word):
    """A kind of limit."""

    RANGE = "range"
    WORKSPACE = "workspace"
    TABLE = "table"
    CLEARANCE = "clearance"


class Ranges:
    """The limits that need no collision shapes: the state joints' ranges and, with kinematics, the workspace."""

    def __init__(self, profile: Profile) -> None:
        limits = limits_of(profile)
        ranges = [limits.joint_range.get(name, (-np.inf, np.inf)) for name in joint_names(profile.state)]
        self.low, self.high = np.array(ranges, float).T
        if profile.kinematics:
            own_low, own_high = kinematics_of(profile).joint_range.T
            self.low = np.maximum(self.low, own_low)
            self.high = np.minimum(self.high, own_high)
            self.box = np.array(limits.workspace_min_m), np.array(limits.workspace_max_m)


class Envelope(Ranges):
    """Measures a pose against every limit at once. `bounds` and `names` say what each number of `excess` is."""

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        self._arm_joints = ~Grippers.of(profile).mask
        names = np.array(joint_names(profile.state))
        unbounded = names[self._arm_joints & np.isinf(self.high - self.low)]
        if unbounded.size:
            raise PaveError(f"profile {profile.name}: the URDF gives {unbounded[0]} no range; set limits.joint_range")
        rows = [(Bound.RANGE, f"{name} is past its range") for name in names[self._arm_joints]] * 2
        self._clearances: Clearances | None = None
        if profile.kinematics:
            limits = limits_of(profile)
            self._clearances = kinematics_of(profile).clearances(limits.table, limits.clearance_m)
            tools = [profile.part_of_arm(arm, "tool") for arm in profile.arm_names]
            rows += [(Bound.WORKSPACE, f"the {tool} is outside the workspace") for tool in tools for _ in "xyz"] * 2
            rows += [(Bound.CLEARANCE, f"{first} is too near {second}") for first, second in self._clearances.pairs]
            rows += [(Bound.TABLE, f"{part} is too near the table") for part in self._clearances.over_table]
        self.bounds = np.array([bound.value for bound, _ in rows])
        self.names = [name for _, name in rows]

    def excess(self, joints: Floats, posture: Floats) -> Floats:
        """Return how far the state joints are past each limit [limits], in rad or m. Inside a limit it is negative."""
        ranges = [(self.low - joints)[self._arm_joints], (joints - self.high)[self._arm_joints]]
        if self._clearances is None:
            return np.concatenate(ranges)
        tools_m, self_excess_m, table_excess_m = self._clearances.measure(joints, posture)
        workspace = [(self.box[0] - tools_m).ravel(), (tools_m - self.box[1]).ravel()]
        return np.concatenate([*ranges, *workspace, self_excess_m, table_excess_m])
