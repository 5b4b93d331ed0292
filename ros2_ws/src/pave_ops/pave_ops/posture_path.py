"""A slow, straight path for the S1's torso and head to a task's posture."""

from __future__ import annotations

import math

import numpy as np

from pave_control.safety.command_layout import Grippers
from pave_control.safety.envelope import Bound, Envelope
from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.profile import Profile, joint_names
from pave_core.robots import s1

SPEED_RAD_S = 0.1
"""The speed of the joint that has furthest to go. At this speed a halt needs no ramp."""
LEAD_RAD = 0.03
"""The command waits for a joint that lags by more than this, as all do until the robot discovers a new publisher."""
BLOCKED_S = 3
"""A joint that is waited for this long is blocked, or does not obey."""
_ARRIVED_RAD = 0.015
_MARGIN_RAD = 0.05
_CHECKED_EVERY_RAD = 0.01
_LONGEST_STEP_S = 0.05


class PosturePath:
    """Moves the posture command along a straight line in joint space.

    The arms keep their joints and are carried along, so the whole path is checked for them before anything moves.
    """

    def __init__(self, profile: Profile, task: str, joints: Floats, posture: Floats) -> None:
        """Plan from the measured state `joints` and `posture`. Raises `PaveError` if there is no safe straight path."""
        wanted = profile.task(task).posture
        if joint_names(profile.posture) != s1.POSTURE_JOINTS or set(wanted) != set(s1.POSTURE_JOINTS):
            raise PaveError(f"profile {profile.name}: the task {task} does not give the S1's six joints of posture")
        self.goal: Floats = np.array([wanted[name] for name in s1.POSTURE_JOINTS])
        self.command = posture.copy()
        ranges = np.concatenate([s1.TORSO_RANGE, s1.HEAD_RANGE])
        for name, goal_rad, (low, high) in zip(s1.POSTURE_JOINTS, self.goal, ranges, strict=True):
            # A taught posture is a measurement, and can lie a little past a limit at which the joint rested.
            if not low - _MARGIN_RAD <= goal_rad <= high + _MARGIN_RAD:
                raise PaveError(
                    f"the task {task} puts {name} at {goal_rad:g}, outside its range of {low:g} to {high:g}"
                )
        self.arrived = self.left_rad <= _ARRIVED_RAD
        self._waited_s = 0.0
        self._joints = joints
        self._arms = ~Grippers.of(profile).mask
        self._check_way(Envelope(profile))

    @property
    def left_rad(self) -> float:
        """How far the command still is from the goal, in the joint that has furthest to go."""
        return float(np.abs(self.goal - self.command).max())

    def check_arms(self, joints: Floats) -> None:
        """Raise `PaveError` unless the arms' joints are still those for which the way was checked."""
        if not np.abs(joints - self._joints)[self._arms].max() <= _MARGIN_RAD:
            raise PaveError("an arm has moved, or has met something; run this again")

    def advance(self, measured: Floats, elapsed_s: float) -> Floats:
        """Return the next posture command [6] in rad. Raises `PaveError` if the robot has lagged for too long."""
        elapsed_s = min(elapsed_s, _LONGEST_STEP_S)
        lags_rad = np.abs(measured - self.command)
        worst = int(lags_rad.argmax())
        if not lags_rad[worst] <= (LEAD_RAD if self.left_rad else _ARRIVED_RAD):
            self._waited_s += elapsed_s
            if self._waited_s > BLOCKED_S:
                raise PaveError(f"{s1.POSTURE_JOINTS[worst]} stays {lags_rad[worst]:.2f} rad from its command")
            return self.command
        self._waited_s = 0
        self.arrived = not self.left_rad
        step_rad = SPEED_RAD_S * elapsed_s
        if self.left_rad <= step_rad:
            self.command = self.goal.copy()
        else:
            self.command = self.command + (self.goal - self.command) * step_rad / self.left_rad
        return self.command

    def _check_way(self, envelope: Envelope) -> None:
        contacts = np.isin(envelope.bounds, [Bound.TABLE.value, Bound.CLEARANCE.value])
        # What is too near already may stay so, or the robot could never be moved away from it.
        allowed = envelope.excess(self._joints, self.command).clip(0) + 1e-6
        for posture in np.linspace(self.command, self.goal, math.ceil(self.left_rad / _CHECKED_EVERY_RAD) + 1):
            broken = np.flatnonzero(contacts & (envelope.excess(self._joints, posture) > allowed))
            if broken.size:
                raise PaveError(f"on the way, {envelope.names[broken[0]]}; raise the arms first")
