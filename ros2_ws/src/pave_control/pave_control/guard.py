"""The last check before a command leaves. It clips what is only too far or too fast, and stops for real hazards."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pave_control.layout import gripper_mask, hold_pose
from pave_control.records import Hazard
from pave_core import s1
from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.kinematics import joints_from_tools, rotation_matrix, rotation_vector, tools_from_joints
from pave_core.observation import in_space
from pave_core.profile import Profile, joint_names

REACHED_M, REACHED_RAD = 0.002, 0.02
"""Inverse kinematics that misses by less has reached its target."""
UNREACHABLE_M = 0.15
"""An arm that can get no nearer than this to a target inside the workspace stops the robot."""
TRACKING_TICKS = 3
"""A tracking error must last this long, so that one late state message is no stop."""
_SHORTER_STEPS = ((0.5, 0.5), (0.5, 0.0), (0.2, 0.0), (0.0, 0.0))
"""Shares of a step's shift and turn, tried in order when the whole step is too much for the joints."""


class Command(NamedTuple):
    """One target, as an action in the profile's space and as state joints."""

    action: Floats
    joints: Floats


class Guard:
    """Turns asked actions into commands within the profile's limits. Each command is judged against the one before."""

    def __init__(self, profile: Profile, joints: Floats, posture: Floats) -> None:
        """Start from the state joints at which the robot is armed."""
        if profile.limits is None:
            raise PaveError(f"profile {profile.name} has no limits, so its robot cannot be armed")
        self._names = joint_names(profile.state)
        if profile.space == "joint" and profile.action_names != self._names:
            raise PaveError(f"profile {profile.name}: to be armed, its action must name the same joints as its state")
        self._profile, self._limits = profile, profile.limits
        self._grippers = gripper_mask(profile)
        self._box = np.array(self._limits.workspace_min_m), np.array(self._limits.workspace_max_m)
        self._tick_s = profile.period_ns / 1e9
        self._joint_step_rad = self._limits.joint_speed_rad_s * self._tick_s
        self._ticks_astray = 0
        self.rest = joints
        """The state joints toward which the arms' spare degree of freedom drifts."""
        self.command = Command(in_space(profile, joints, posture), joints)

    def hold(self, measured: Floats, posture: Floats) -> None:
        """Latch the measured arm pose, and keep the grippers' command."""
        joints = hold_pose(measured, self.command.joints, self._grippers)
        self.command = Command(in_space(self._profile, joints, posture), joints)

    def check_tracking(self, measured: Floats) -> None:
        """Raise `Hazard` if the arms do not follow their command. Call it once a tick."""
        errors_rad = np.abs(measured - self.command.joints) * ~self._grippers
        worst = int(errors_rad.argmax())
        self._ticks_astray = self._ticks_astray + 1 if errors_rad[worst] > self._limits.tracking_error_rad else 0
        if self._ticks_astray >= TRACKING_TICKS:
            raise Hazard(f"tracking error: {self._names[worst]} is {errors_rad[worst]:.2f} rad from its command")

    def move(self, asked: Floats, posture: Floats) -> None:
        """Advance `command` one tick toward an action, or raise `Hazard` and leave it as it was."""
        if not np.isfinite(asked).all():
            raise Hazard("an action is not finite")
        if self._profile.space == "joint":
            self.move_joints(asked, posture)
            return
        command = self._toward_tools(asked.reshape(2, 7), posture[: s1.PARTS["torso"]])
        self._check_clearance(self.command.action, command.action)
        self.command = command

    def move_joints(self, asked: Floats, posture: Floats, speed_share: float = 1.0) -> None:
        """Advance `command` one tick toward state joints, at a share of the speed limits."""
        last = self.command.joints
        goal = asked.copy()
        if self._profile.kinematics == "s1":
            for side, arm, last_arm in zip(s1.SIDES, goal.reshape(2, 8), last.reshape(2, 8), strict=True):
                arm[:7], arm[7] = arm[:7].clip(*s1.ARM_RANGE[side].T), self._gripper(arm[7], last_arm[7])
        step = (goal - last) * ~self._grippers
        step *= _share(np.abs(step).max(), self._joint_step_rad * speed_share)
        joints = np.where(self._grippers, goal, last + step)
        if self._profile.kinematics == "s1":
            torso = posture[: s1.PARTS["torso"]]
            before = tools_from_joints(last, torso)
            for _ in range(8):
                after = tools_from_joints(joints, torso)
                if self._tools_allow(before, after, speed_share):
                    break
                joints = np.where(self._grippers, goal, (last + joints) / 2)
            else:
                joints, after = np.where(self._grippers, goal, last), before
            self._check_clearance(before, after)
        self.command = Command(in_space(self._profile, joints, posture), joints)

    def _toward_tools(self, asked: Floats, torso_rad: Floats) -> Command:
        last = self.command.action.reshape(2, 7)
        tools = np.array([self._tool_step(last[arm], asked[arm]) for arm in range(2)])
        # The search starts from the last command, which the tracking check keeps near the measured joints. Starting
        # from those would feed their noise and sag into the spare degree of freedom.
        joints, miss_m, miss_rad = joints_from_tools(tools.ravel(), torso_rad, self.command.joints, self.rest)
        if self._feasible(joints, miss_m, miss_rad):
            return Command(tools.ravel(), joints)
        command = self.command
        for arm in range(2):
            command = self._one_arm(command, arm, asked[arm], torso_rad)
        return command

    def _one_arm(self, command: Command, arm: int, asked: Floats, torso_rad: Floats) -> Command:
        """Move one arm as much of its step as its joints allow, so that a blocked arm does not hinder the other."""
        last = command.action.reshape(2, 7)
        tools = last.copy()
        for shares in ((1.0, 1.0), *_SHORTER_STEPS):
            tools[arm] = self._tool_step(last[arm], asked, *shares)
            if not any(shares):
                break
            joints, miss_m, miss_rad = joints_from_tools(tools.ravel(), torso_rad, command.joints, self.rest)
            if self._feasible(joints, miss_m, miss_rad):
                return Command(tools.ravel(), joints)
        goal = tools.copy()
        goal[arm, :3] = asked[:3].clip(*self._box)
        miss_m = joints_from_tools(goal.ravel(), torso_rad, command.joints, self.rest, iterations=20)[1]
        if miss_m > UNREACHABLE_M:
            raise Hazard(f"the {s1.SIDES[arm]} tool's target is {miss_m:.2f} m out of reach")
        joints = command.joints.copy()
        joints[self._grippers] = tools[:, 6]
        return Command(tools.ravel(), joints)

    def _tool_step(self, last: Floats, asked: Floats, shift_share: float = 1.0, turn_share: float = 1.0) -> Floats:
        """One arm's next tool vector [7]. What is within the limits passes unchanged, to the last bit."""
        tool = asked.copy()
        tool[:3] = asked[:3].clip(*self._box)
        shift = tool[:3] - last[:3]
        if (share := shift_share * _share(math.hypot(*shift), self._limits.tool_speed_m_s * self._tick_s)) < 1:
            tool[:3] = last[:3] + share * shift
        start = rotation_matrix(last[3:6])
        turn = rotation_vector(rotation_matrix(asked[3:6].clip(-1e3, 1e3)) @ start.T)
        share = turn_share * _share(math.hypot(*turn), self._limits.tool_turn_rad_s * self._tick_s)
        if share < 1 or math.hypot(*asked[3:6]) > math.pi:
            tool[3:6] = rotation_vector(rotation_matrix(share * turn) @ start)
        tool[6] = self._gripper(asked[6], last[6])
        return tool

    def _gripper(self, asked: float, last: float) -> float:
        step = self._limits.gripper_speed_per_s * self._tick_s
        return min(max(min(max(asked, s1.GRIPPER_OPEN), s1.GRIPPER_CLOSED), last - step), last + step)

    def _feasible(self, joints: Floats, miss_m: float, miss_rad: float) -> bool:
        step_rad = np.abs(joints - self.command.joints)[~self._grippers].max()
        return bool(miss_m <= REACHED_M and miss_rad <= REACHED_RAD and step_rad <= self._joint_step_rad)

    def _tools_allow(self, before: Floats, after: Floats, speed_share: float) -> bool:
        """Whether a step keeps both tools slow enough, and inside the workspace or at least no further outside."""
        tick_s = self._tick_s * speed_share
        for old, new in zip(before.reshape(2, 7), after.reshape(2, 7), strict=True):
            turn = rotation_vector(rotation_matrix(new[3:6]) @ rotation_matrix(old[3:6]).T)
            if (
                math.dist(old[:3], new[:3]) > self._limits.tool_speed_m_s * tick_s
                or math.hypot(*turn) > self._limits.tool_turn_rad_s * tick_s
                or self._outside_m(new[:3]) > self._outside_m(old[:3]) + 1e-9
            ):
                return False
        return True

    def _outside_m(self, position_m: Floats) -> float:
        return math.dist(position_m, position_m.clip(*self._box))

    def _check_clearance(self, before: Floats, after: Floats) -> None:
        # Tools that are already too near may still part, or nothing could free them.
        gap_m = math.dist(after[:3], after[7:10])
        if gap_m < min(self._limits.tool_clearance_m, math.dist(before[:3], before[7:10]) - 1e-9):
            raise Hazard(f"the tools would be {gap_m:.3f} m apart; the clearance is {self._limits.tool_clearance_m} m")


def _share(size: float, limit: float) -> float:
    return limit / size if size > limit else 1.0
