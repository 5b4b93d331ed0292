"""The controller's own slow motions. Each `advance` moves the guard's command one tick, and says whether it is done."""

from __future__ import annotations

import numpy as np
from scipy.optimize import nnls

from pave_control.safety.guard import Guard
from pave_core.arrays import Floats
from pave_core.messages.values import Hazard

HOME_SPEED_SHARE = 0.25
JOG_SPEED_SHARE = 0.1
PRESSING_RAD = 0.005
"""An arm at rest that is further than this from its command is pressing on something."""
_JOG_MARGIN = 0.005
"""How far inside the limits a jog aims, in m or rad."""


class Home:
    """The move to a task's ready joints. The tools go straight there, the elbows follow, and the grippers stay."""

    def __init__(self, guard: Guard, ready: Floats) -> None:
        self._guard = guard
        self._joints = np.where(guard.grippers.mask, guard.command.joints, ready)
        self._by_tools = bool(guard.command.tools.size)

    def advance(self) -> bool:
        guard = self._guard
        before = self._guard.command
        if self._by_tools:
            guard.move_tools(guard.tools_of(self._joints), HOME_SPEED_SHARE)
            self._by_tools = not np.allclose(guard.command.tools, before.tools, rtol=0, atol=5e-4)
            return False
        guard.move_joints(self._joints, HOME_SPEED_SHARE)
        if np.allclose(guard.command.joints, self._joints, rtol=0, atol=1e-6):
            return True
        if np.allclose(guard.command.joints, before.joints, rtol=0, atol=1e-5):
            raise Hazard("the way home is blocked by a limit; take over and bring the arms nearer")
        return False


class Jog:
    """The move back inside the limits, by the shortest path in joint space that passes no limit any further."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    def advance(self) -> bool:
        guard = self._guard
        joints = self._guard.command.joints
        excess = guard.excess(joints)
        if excess.max() <= 0:
            return True
        nudges = 1e-5 * np.eye(len(joints))
        slopes = np.array([guard.excess(joints + nudge) - excess for nudge in nudges]).T / 1e-5
        falls = np.where(excess > 0, excess + _JOG_MARGIN, np.minimum(excess + _JOG_MARGIN, 0))
        guard.move_joints(joints + _shortest(-slopes, falls) * ~guard.grippers.mask, JOG_SPEED_SHARE)
        if guard.excess(guard.command.joints).clip(0).sum() >= excess.clip(0).sum():
            raise Hazard("no jog leads back inside the limits; move the arms by the robot's own controls")
        return False


class Yield:
    """The move of the command to where the arms were measured to be, so that they stop pressing on anything."""

    def __init__(self, guard: Guard, measured: Floats) -> None:
        self._guard = guard
        self._joints = np.where(guard.grippers.mask, guard.command.joints, measured)
        if np.abs(self._joints - guard.command.joints).max() < PRESSING_RAD:
            self._joints = guard.command.joints

    def advance(self) -> bool:
        left = self._joints - self._guard.command.joints
        left_rad = np.abs(left).max()
        if not left_rad:
            return True
        share = HOME_SPEED_SHARE * self._guard.stride.joint_rad / left_rad
        self._guard.place(self._joints if share >= 1 else self._guard.command.joints + share * left)
        return False


def _shortest(rows: Floats, least: Floats) -> Floats:
    """Return the shortest x with `rows @ x >= least`, or zero if there is none.

    This is least-distance programming, solved by non-negative least squares.
    """
    system = np.vstack([rows.T, least])
    unit = np.eye(rows.shape[1] + 1)[-1]
    try:
        residual = system @ nnls(system, unit)[0] - unit
    except (RuntimeError, np.linalg.LinAlgError):
        return np.zeros(rows.shape[1])
    return np.asarray(-residual[:-1] / residual[-1] if abs(residual[-1]) > 1e-9 else np.zeros(rows.shape[1]))
