"""An operator's targets as actions, from one press to its release."""

from __future__ import annotations

import numpy as np

from pave_control.layout import gripper_mask
from pave_control.records import Hazard, Origin
from pave_core.arrays import Floats
from pave_core.kinematics import rotation_matrix, rotation_vector
from pave_core.profile import Profile

GRIPPER_PICKUP = 2.0
"""A trigger this near to the gripper's command has met it."""


class Takeover:
    """Moves the robot as the target has moved since the press, so that it never jumps to the operator's hand.

    With `absolute`, targets are taken as they are and the guard ramps toward them. That suits an operator who works
    in the robot's own frame, as the twin's scripted one does.
    """

    def __init__(self, profile: Profile, command: Floats, now_ns: int, timeout_ns: int, absolute: bool) -> None:
        """`command` is the action that the robot holds at the press."""
        self._at_press = command
        self._rotations = (slice(3, 6), slice(10, 13)) if profile.space == "tool" else ()
        self._grippers = gripper_mask(profile, profile.action_names)
        self._crossed = np.zeros_like(self._grippers)
        self._absolute = absolute
        self._timeout_ns = timeout_ns
        self._input_ns = now_ns
        self._first_target: Floats | None = None
        self._action: Floats | None = None

    def update(self, target: Floats, time_ns: int) -> None:
        """Take the operator's target [action size] of that moment, or raise `Hazard`."""
        if target.shape != self._at_press.shape or not np.isfinite(target).all():
            raise Hazard(f"the operator's target is not {self._at_press.size} finite numbers", Origin.OPERATOR)
        self._input_ns = time_ns
        self._action = target if self._absolute else self._relative(target)

    def action(self, now_ns: int) -> Floats | None:
        """This tick's action, or None before the first target. Raises `Hazard` when the input is stale."""
        if now_ns - self._input_ns > self._timeout_ns:
            raise Hazard(f"the operator's input is older than {self._timeout_ns / 1e6:g} ms", Origin.OPERATOR)
        return self._action

    def _relative(self, target: Floats) -> Floats:
        if self._first_target is None:
            self._first_target = target
        first, at_press = self._first_target, self._at_press
        action = at_press + (target - first)
        for part in self._rotations:
            turn = rotation_matrix(target[part]) @ rotation_matrix(first[part]).T
            action[part] = rotation_vector(turn @ rotation_matrix(at_press[part]))
        # A trigger is absolute. It gets the gripper only once it has met its command, or a press would drop the load.
        self._crossed |= (target - at_press) * np.sign(first - at_press) <= GRIPPER_PICKUP
        return np.where(self._grippers, np.where(self._crossed, target, at_press), action)
