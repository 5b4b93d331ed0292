"""Inverse kinematics of one arm, by damped least squares."""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np

from pave_core.arrays import Floats
from pave_core.robots.kinematics import Solution
from pave_core.robots.rotations import rotation_vector

_DAMPING = 1e-4 * np.eye(6)
_POSITION_FIRST = np.array([1, 1, 1, 0.03, 0.03, 0.03])
"""The weights of position (m) and rotation (rad) errors, for an arm with too few joints to remove both.

A turn of 0.1 rad then costs under 1 mm.
"""


class Linkage(Protocol):
    """An arm whose base stands still."""

    def move(self, angles: Floats) -> Floats:
        """Return the tool's pose [4, 4] at these joints."""

    def jacobian(self) -> Floats:
        """Return the tool's linear and angular velocity for each joint [6, joints], after the last `move`."""


def solve_arm(
    arm: Linkage, position_m: Floats, rotation: Floats, start: Floats, rest: Floats, ranges: Floats, iterations: int
) -> Solution:
    """Bring one tool to a pose. An arm with fewer than six joints gets the position, and the nearest orientation.

    Args:
        arm: The arm.
        position_m: The target's position [3].
        rotation: The target's orientation [3, 3].
        start: The arm's joints to search from.
        rest: The arm's joints toward which a spare degree of freedom drifts.
        ranges: Each joint's lowest and highest value [joints, 2].
        iterations: The most steps to take.
    """
    low, high = ranges.T
    angles = start.clip(low, high)
    turns_freely = len(angles) >= 6
    last_size = math.inf
    for iteration in range(iterations + 1):
        pose = arm.move(angles)
        shift = position_m - pose[:3, 3]
        turn = rotation_vector(rotation @ pose[:3, :3].T)
        if iteration == iterations or (math.hypot(*shift) < 2e-4 and math.hypot(*turn) < 2e-3):
            break
        error = np.concatenate([shift, turn])
        if turns_freely:
            jacobian = arm.jacobian()
        else:
            error = error * _POSITION_FIRST
            size = math.hypot(*error)
            if size > 0.99 * last_size:  # Some error cannot be removed, so the search ends when it stops falling.
                break
            last_size = size
            jacobian = arm.jacobian() * _POSITION_FIRST[:, None]
        drift = 0.1 * (rest - angles) * (iteration == 0)
        step = _damped_step(jacobian, error, drift)
        blocked = ((angles <= low) & (step < 0)) | ((angles >= high) & (step > 0))
        if blocked.any():  # The other joints must do the work of one that is at its stop.
            step = _damped_step(jacobian * ~blocked, error, drift * ~blocked)
        angles = (angles + step * min(1.0, 0.3 / max(np.abs(step).max(), 1e-9))).clip(low, high)
    return Solution(angles, math.hypot(*shift), math.hypot(*turn) if turns_freely else 0.0)


def _damped_step(jacobian: Floats, error: Floats, drift: Floats) -> Floats:
    return drift + jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + _DAMPING, error - jacobian @ drift)
