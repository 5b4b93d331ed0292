"""The S1 behind the `Kinematics` protocol."""

from __future__ import annotations

import numpy as np

from pave_core.arrays import Floats
from pave_core.robots import s1
from pave_core.robots.kinematics import Arm, Solution
from pave_core.robots.limits import Table
from pave_core.robots.s1 import kinematics
from pave_core.robots.s1.clearances import S1Clearances, fingertip_corners_m

_GRIPPER_ENDS = s1.GRIPPER_OPEN, s1.GRIPPER_CLOSED
ARMS = (Arm("left", tuple(range(7)), 7, _GRIPPER_ENDS), Arm("right", tuple(range(8, 15)), 15, _GRIPPER_ENDS))
_TORSO = slice(s1.PARTS["torso"])


class S1Kinematics:
    """The S1's `Kinematics`, which documents the methods. The posture is the torso's joints and then the head's."""

    arms = ARMS
    joint_range = np.concatenate([[*s1.ARM_RANGE[side], (-np.inf, np.inf)] for side in s1.SIDES])

    def tool_poses(self, joints: Floats, posture: Floats) -> Floats:
        arms = zip(s1.SIDES, joints.reshape(2, 8), strict=True)
        return np.array([kinematics.tool_pose(side, posture[_TORSO], arm[:7]) for side, arm in arms])

    def tools_from_joints(self, joints: Floats, posture: Floats) -> Floats:
        return kinematics.tools_from_joints(joints, posture[_TORSO])

    def joints_from_tools(
        self, tools: Floats, posture: Floats, start: Floats, rest: Floats, iterations: int = 8
    ) -> Solution:
        return kinematics.joints_from_tools(tools, posture[_TORSO], start, rest, iterations)

    def fingertips_m(self, joints: Floats, posture: Floats) -> Floats:
        lowest_m = []
        for arm, pose in zip(ARMS, self.tool_poses(joints, posture), strict=True):
            corners_m = fingertip_corners_m(pose, float(joints[arm.gripper]) / s1.GRIPPER_CLOSED)
            lowest_m.append(corners_m[corners_m[:, 2].argmin()])
        return np.array(lowest_m)

    def clearances(self, table: Table | None, clearance_m: float) -> S1Clearances:
        return S1Clearances(table, clearance_m)
