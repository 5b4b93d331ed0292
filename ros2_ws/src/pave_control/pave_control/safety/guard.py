"""The last check before a command leaves. It clips what is only too far or too fast, and stops for real hazards."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pave_control.safety.command_layout import Grippers, Stride, limits_of
from pave_control.safety.envelope import Bound, Envelope
from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.messages.values import Hazard
from pave_core.profile import Profile, Task, joint_names
from pave_core.robots.kinematics import Kinematics, Solution
from pave_core.robots.registry import kinematics_of
from pave_core.robots.rotations import rotation_matrix, rotation_vector

REACHED_M, REACHED_RAD = 0.002, 0.02
"""Inverse kinematics that misses by less has reached its target."""
UNREACHABLE_M = 0.15
"""An arm that can get no nearer than this to a target inside the workspace stops the robot."""
TRACKING_TICKS = 3
"""How many ticks a tracking error must last, so that one late state message does not stop the robot."""
OUTSIDE = 0.008
"""An arm that is further than this past a limit, in m or rad, may only be jogged back. Less is sag or noise."""
_SLACK = 1e-4
_POSTURE_MOVED_RAD = 0.003
_BEND_RAD = 0.4
"""A solution that is further than this from the command is on another branch, and is not even approached."""
_SHORTER_STEPS = ((1.0, 1.0), (0.5, 0.5), (0.5, 0.0), (0.2, 0.0))
"""Shares of a step's translation and rotation, tried in order when the whole step is not possible."""


class Command(NamedTuple):
    """One target, as state joints and, with kinematics, as a tool-space vector.

    A tool-space vector is [7 * arms]: each arm's position in m, rotation vector in rad, and gripper.
    """

    joints: Floats
    tools: Floats


class Guard:
    """Turns what is asked into commands within the profile's limits. Each command is judged against the one before.

    A robot that is armed past a limit may go no further past it, and not back out once it has come in.
    """

    def __init__(self, profile: Profile, joints: Floats, posture: Floats) -> None:
        """Start from the state joints at which the robot is armed."""
        self._profile = profile
        self._names = joint_names(profile.state)
        if profile.space == "joint" and profile.action_names != self._names:
            raise PaveError(f"profile {profile.name}: to be armed, its action must name the same joints as its state")
        self._tracking_error_rad = limits_of(profile).tracking_error_rad
        self.grippers = Grippers.of(profile)
        self.envelope = Envelope(profile)
        self.stride = Stride.of(profile)
        self._is_workspace = self.envelope.bounds == Bound.WORKSPACE.value
        self._kinematics: Kinematics | None = kinematics_of(profile) if profile.kinematics else None
        self.arms = self._kinematics.arms if self._kinematics else ()
        gripping = {arm.gripper: index for index, arm in enumerate(self.arms) if arm.gripper is not None}
        self._gripping_arms = np.array([gripping[joint] for joint in sorted(gripping)], int)
        """The arm of each gripper, in the order of the state joints."""
        self._ticks_astray = 0
        self._measured = self._rest = joints
        self._posture = posture
        self.place(joints)

    @property
    def action(self) -> Floats:
        """The command in the profile's space."""
        return self.command.tools if self._profile.space == "tool" else self.command.joints

    @property
    def outside(self) -> str:
        """A description of the limit that the command is furthest past; empty unless that is by more than `OUTSIDE`."""
        worst = int(self._allowance.argmax())
        return self.envelope.names[worst] if self._allowance[worst] > OUTSIDE else ""

    def use(self, task: Task | None) -> None:
        """Keep to a task's limits as well as the robot's, and let the elbows drift toward its ready joints."""
        self.stride = Stride.of(self._profile, task.limits if task else None)
        if task and task.ready:
            self._rest = np.array(task.ready)

    def sense(self, measured: Floats, posture: Floats) -> None:
        """Update the measured state joints and posture joints for this tick."""
        self._measured = measured
        self._posture = posture
        # The tools have moved with the torso. Judged from where they were, the next step would be a jump.
        if np.abs(posture - self._placed_posture).max(initial=0) > _POSTURE_MOVED_RAD:
            self.place(self.command.joints)

    def check_tracking(self) -> None:
        """Raise `Hazard` if the arms do not follow their command. Call it once a tick."""
        errors_rad = np.abs(self._measured - self.command.joints) * ~self.grippers.mask
        worst = int(errors_rad.argmax())
        self._ticks_astray = self._ticks_astray + 1 if errors_rad[worst] > self._tracking_error_rad else 0
        if self._ticks_astray >= TRACKING_TICKS:
            raise Hazard(f"tracking error: {self._names[worst]} is {errors_rad[worst]:.2f} rad from its command")

    def excess(self, joints: Floats) -> Floats:
        """Return how far state joints are past each limit in the present posture. See `Envelope.excess`."""
        return self.envelope.excess(joints, self._posture)

    def tools_of(self, joints: Floats) -> Floats:
        """Return the tool-space vector of state joints in the present posture. It is empty without kinematics."""
        return self._kinematics.tools_from_joints(joints, self._posture) if self._kinematics else np.empty(0)

    def joints_of(self, tools: Floats) -> Floats:
        """Return the state joints that come nearest to a tool-space vector, without checking the guard's limits."""
        return self._inverse(tools, self.command.joints, iterations=20).joints

    def place(self, joints: Floats) -> None:
        """Set the command to these state joints without any check. Use it only for a pose that was measured."""
        self.command = Command(joints, self.tools_of(joints))
        self._allowance = self.excess(joints).clip(0)
        self._placed_posture = self._posture

    def move_joints(self, asked: Floats, speed_share: float = 1.0) -> None:
        """Advance `command` one tick toward state joints, or raise `Hazard` and leave it as it was."""
        _check_finite(asked)
        stride = self.stride.slowed(speed_share)
        mask = self.grippers.mask
        last = self.command.joints
        goal = asked.clip(np.minimum(self.envelope.low, last), np.maximum(self.envelope.high, last))
        goal[mask] = self.grippers.toward(goal[mask], last[mask], self.stride.gripper)
        step = (goal - last) * ~mask
        share = _share(np.abs(step).max(), stride.joint_rad)
        for _ in range(10):
            joints = np.where(mask | (share == 1), goal, last + share * step)
            command = Command(joints, self.tools_of(joints))
            too_fast = _overspeed(self.command.tools, command.tools, stride)
            if too_fast <= 1 and self._admit(command, solved=False):
                return
            share *= 0.98 / too_fast if too_fast > 1 else 0.5
        self._move_grippers(goal[mask])

    def move_tools(self, asked: Floats, speed_share: float = 1.0) -> None:
        """Advance `command` one tick toward a tool-space vector, or raise `Hazard` and leave it as it was."""
        _check_finite(asked)
        stride = self.stride.slowed(speed_share)
        before = (self.command, self._allowance)
        goal = asked.reshape(-1, 7).copy()
        last = self.command.tools.reshape(-1, 7)
        goal[:, :3] = goal[:, :3].clip(*self.envelope.box)
        gripping = self._gripping_arms
        grips = self.grippers.toward(goal[gripping, 6], last[gripping, 6], self.stride.gripper)
        goal[:, 6] = 0
        goal[gripping, 6] = grips
        tools = np.array([_tool_step(last[arm], goal[arm], stride) for arm in range(len(goal))])
        command = self._solve(tools, self._start_of_search(tools), stride, self.command)
        if command and self._admit(command):
            return
        try:  # One at a time, so that a blocked arm does not hinder the other.
            for arm in range(len(goal)):
                self._move_arm(arm, goal[arm], stride, before[0])
        except Hazard:
            self.command, self._allowance = before
            raise
        self._move_grippers(grips)

    def _start_of_search(self, tools: Floats) -> Floats:
        """Return the joints from which inverse kinematics starts its search for `tools` [arms, 7].

        These are the measured joints, but the commanded ones for an arm whose target is unchanged. The measurement
        lags, so an arm at rest that was solved from it would cycle through earlier elbow positions, and shake.
        """
        start = self._measured.copy()
        last = self.command.tools.reshape(-1, 7)
        for index, arm in enumerate(self.arms):
            if np.array_equal(tools[index, :6], last[index, :6]):
                own = list(arm.joints)
                start[own] = self.command.joints[own]
        return start

    def _inverse(self, tools: Floats, start: Floats, iterations: int = 8) -> Solution:
        assert self._kinematics is not None
        return self._kinematics.joints_from_tools(tools.ravel(), self._posture, start, self._rest, iterations)

    def _move_arm(self, arm: int, goal: Floats, stride: Stride, before: Command) -> None:
        tools = self.command.tools.reshape(-1, 7).copy()
        last = before.tools.reshape(-1, 7)[arm]
        for shares in _SHORTER_STEPS:
            tools[arm] = _tool_step(last, goal, stride, *shares)
            # The measured joints lag, and a solution from there can be too far from the last command.
            command = self._solve(tools, self.command.joints, stride, before)
            if not command:
                continue
            if self._admit(command):
                return
            over_m = (self.excess(command.joints) - self._allowance)[self.envelope.bounds == Bound.TABLE.value]
            if over_m.size and over_m.max() > 0:  # Slide along the table instead of sticking to it.
                tools[arm, 2] += over_m.max() + 2e-4
                tools[arm] = _tool_step(last, tools[arm], stride)
                command = self._solve(tools, self.command.joints, stride, before)
                if command and self._admit(command):
                    return
        if len(self.arms[arm].joints) <= 6 and self._bend(arm, _tool_step(last, goal, stride, 0.2, 0), stride):
            return
        tools[arm] = *goal[:3], *last[3:]
        miss_m = self._inverse(tools, self.command.joints, iterations=20).miss_m
        if miss_m > UNREACHABLE_M:
            tool = self._profile.part_of_arm(self.arms[arm].name, "tool")
            raise Hazard(f"the {tool}'s target is {miss_m:.2f} m out of reach")

    def _bend(self, arm: int, tool: Floats, stride: Stride) -> bool:
        """Move an arm part of the way to a near tool vector [7], if that bends it toward its rest pose.

        Returns whether it moved. At full stretch, even the shortest step inward needs more than one tick of joint
        motion, so an arm with no redundant joint would be stuck there. Only the way toward the rest pose is taken, so
        that the elbow stays on its side.
        """
        last = self.command
        tools = last.tools.reshape(-1, 7).copy()
        tools[arm] = tool
        found = self._inverse(tools, last.joints)
        own = list(self.arms[arm].joints)
        step = found.joints[own] - last.joints[own]
        largest_rad = np.abs(step).max()
        if found.miss_m > REACHED_M or found.miss_rad > REACHED_RAD or not stride.joint_rad < largest_rad < _BEND_RAD:
            return False
        if step @ (self._rest[own] - last.joints[own]) <= 0:
            return False
        joints = last.joints.copy()
        joints[own] += step * stride.joint_rad / largest_rad
        tools[arm] = self.tools_of(joints).reshape(-1, 7)[arm]
        too_fast = _overspeed(self.tools_of(last.joints), self.tools_of(joints), stride) > 1
        return not too_fast and self._admit(Command(joints, tools.ravel()))

    def _solve(self, tools: Floats, start: Floats, stride: Stride, before: Command) -> Command | None:
        """Solve inverse kinematics for `tools` [arms, 7], and return the command.

        Returns None if the joints cannot get there in one tick, which also rules out a jump to another branch.
        """
        joints, miss_m, miss_rad = self._inverse(tools, start)
        step_rad = np.abs(joints - before.joints)[~self.grippers.mask].max()
        reached = miss_m <= REACHED_M and miss_rad <= REACHED_RAD and step_rad <= stride.joint_rad
        if not reached:
            return None
        sent = tools.copy()
        for index, arm in enumerate(self.arms):
            if not arm.turns_freely:  # Send the orientation that the arm really reaches, and limit that turn too.
                sent[index, 3:6] = self.tools_of(joints).reshape(-1, 7)[index, 3:6]
                if _turn_rad(before.tools.reshape(-1, 7)[index], sent[index]) > stride.turn_rad + _SLACK:
                    return None
        return Command(joints, sent.ravel())

    def _admit(self, command: Command, solved: bool = True) -> bool:
        """Adopt a command unless it breaks a limit, and return whether it was adopted.

        Raises `Hazard` if the robot would come too near itself.
        """
        excess = self.excess(command.joints)
        # Inverse kinematics may miss a target on the workspace's edge by a little.
        over = excess - self._allowance - np.where(self._is_workspace & solved, REACHED_M, _SLACK)
        if over.max() <= 0:
            self.command = command
            self._allowance = np.minimum(self._allowance, excess.clip(0))
            return True
        over[self.envelope.bounds != Bound.CLEARANCE.value] = 0
        if over.max() > 0:
            raise Hazard(f"clearance: {self.envelope.names[int(over.argmax())]}")
        return False

    def _move_grippers(self, values: Floats) -> None:
        joints, tools = (vector.copy() for vector in self.command)
        joints[self.grippers.mask] = values
        if tools.size:
            tools[7 * self._gripping_arms + 6] = values
        self.command = Command(joints, tools)


def _check_finite(asked: Floats) -> None:
    if not np.isfinite(asked).all():
        raise Hazard("an action is not finite")


def _tool_step(last: Floats, goal: Floats, stride: Stride, shift_share: float = 1, turn_share: float = 1) -> Floats:
    """Return one arm's next tool vector [7], turning by slerp. A goal within the stride passes bit for bit."""
    tool = goal.copy()
    shift = goal[:3] - last[:3]
    start = rotation_matrix(last[3:6])
    share = shift_share * _share(math.hypot(*shift), stride.tool_m)
    if share < 1:
        tool[:3] = last[:3] + share * shift
    turn = rotation_vector(rotation_matrix(goal[3:6].clip(-1e3, 1e3)) @ start.T)
    share = turn_share * _share(math.hypot(*turn), stride.turn_rad)
    if share < 1 or math.hypot(*goal[3:6]) > math.pi:
        tool[3:6] = rotation_vector(rotation_matrix(share * turn) @ start)
    return tool


def _overspeed(before: Floats, after: Floats, stride: Stride) -> float:
    """Return the fastest tool's step between two tool-space vectors, as a multiple of the stride."""
    worst = 0.0
    for old, new in zip(before.reshape(-1, 7), after.reshape(-1, 7), strict=True):
        worst = max(worst, math.dist(old[:3], new[:3]) / stride.tool_m, _turn_rad(old, new) / stride.turn_rad)
    return worst


def _turn_rad(old: Floats, new: Floats) -> float:
    """Return the angle between the orientations in two tool vectors [7]."""
    return math.hypot(*rotation_vector(rotation_matrix(new[3:6]) @ rotation_matrix(old[3:6]).T))


def _share(size: float, limit: float) -> float:
    return limit / size if size > limit else 1.0
