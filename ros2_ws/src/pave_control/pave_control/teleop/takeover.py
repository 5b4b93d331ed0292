"""An operator's targets as commands, from one press to its release."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pave_control.clocks import Clocks
from pave_control.safety.command_layout import GRIPPER_NEAR
from pave_control.safety.guard import Guard
from pave_core.arrays import Bools, Floats
from pave_core.episode import Word
from pave_core.messages.values import Hazard, Origin
from pave_core.profile import Profile
from pave_core.robots.rotations import rotation_matrix, rotation_vector
from pave_core.robots.tool_space import rotation_parts


class Form(Word):
    """What a target's numbers are: joint positions, tool poses, or tool rates."""

    JOINT = "joint"
    TOOL = "tool"
    RATE = "rate"


@dataclass(frozen=True)
class Target:
    """The fields of `pave_msgs/OperatorTarget`, which documents them."""

    values: Floats
    form: str = ""
    idle_arm: str = ""
    device: str = ""
    frame_id: str | None = None
    """The target's coordinate frame. None stands for the robot's own; a message always names one."""
    stamp_ns: int = 0


class Takeover:
    """Moves the robot as the target has moved since the press, so that it never jumps to the operator's hand.

    With `absolute`, targets are taken as they are and the guard ramps toward them. That suits a program that works in
    the robot's own frame.
    """

    def __init__(
        self, profile: Profile, guard: Guard, clocks: Clocks, timeout_ns: int, absolute: bool, device: str
    ) -> None:
        self._profile = profile
        self._guard = guard
        self._clocks = clocks
        self._timeout_ns = timeout_ns
        self._absolute = absolute
        self._device = device
        self._pressed_stamp_ns = clocks.stamp()
        self._input_ns = clocks.steady()
        self._form: Form | None = None

    def update(self, target: Target) -> None:
        """Adopt a target, or raise `Hazard` if it is unusable.

        A target from another device, or from before the press, is ignored.
        """
        if target.device != self._device or 0 < target.stamp_ns < self._pressed_stamp_ns:
            return
        form = self._checked_form(target)
        values = target.values
        if self._form is None:
            self._form = form
            self._following = np.zeros(len(values), bool)
            self._first = values
            self._at_press = values
            self._crossed = self._following
        grippers = self._grippers
        following = self._arms_but(target.idle_arm)
        pressed = following & ~self._following
        self._first = np.where(pressed, values, self._first)
        self._at_press = np.where(pressed, self._command, self._at_press)
        # A trigger is absolute. It gets the gripper only once it has met its command, or a press would drop the load.
        beyond = ((values - self._at_press) * np.sign(self._first - self._at_press))[grippers]
        self._crossed = self._crossed & ~pressed
        self._crossed[grippers] |= beyond <= self._near
        self._values = values
        self._following = following
        self._input_ns = self._clocks.steady_at(target.stamp_ns)

    def advance(self) -> Floats | None:
        """Move the guard's command one tick, and return the action asked for, or None before the first target.

        Raises `Hazard` if the operator's input has timed out.
        """
        if self._clocks.steady() - self._input_ns > self._timeout_ns:
            raise Hazard(f"the operator's input is older than {self._timeout_ns / 1e6:g} ms", Origin.OPERATOR)
        if self._form is None:
            return None
        guard = self._guard
        in_tools = self._profile.space == "tool"
        asked = np.where(self._following, self._asked(), self._command)
        if self._form == Form.JOINT:
            guard.move_joints(asked)
            return guard.tools_of(asked) if in_tools else asked
        guard.move_tools(asked)
        return asked if in_tools else guard.joints_of(asked)

    @property
    def _command(self) -> Floats:
        return self._guard.command.joints if self._form == Form.JOINT else self._guard.command.tools

    @property
    def _grippers(self) -> Bools:
        return self._guard.grippers.mask if self._form == Form.JOINT else np.arange(len(self._command)) % 7 == 6

    @property
    def _near(self) -> Floats:
        """`GRIPPER_NEAR` for each of `_grippers`. A tool-space vector has one for every arm, in the arms' order."""
        if self._form == Form.JOINT:
            return self._guard.grippers.near
        return np.asarray(GRIPPER_NEAR * np.ptp([arm.gripper_ends for arm in self._guard.arms], axis=1))

    def _arms_but(self, idle_arm: str) -> Bools:
        following = np.ones(len(self._command), bool)
        for index, arm in enumerate(self._guard.arms):
            if arm.name != idle_arm:
                continue
            if self._form != Form.JOINT:
                following[7 * index : 7 * index + 7] = False
            else:
                following[[joint for joint in (*arm.joints, arm.gripper) if joint is not None]] = False
        return following

    def _checked_form(self, target: Target) -> Form:
        has_arms = bool(self._profile.kinematics)
        form = target.form or self._profile.space
        size = len(self._guard.command.joints if form == Form.JOINT else self._guard.command.tools)
        if form not in (tuple(Form) if has_arms else (Form.JOINT,)):
            objection = f"has the form {form!r}, which this robot cannot follow"
        elif self._form not in (None, form):
            objection = f"changed from the form {self._form} to {form}"
        elif target.values.shape != (size,) or not (np.abs(target.values) < 1e6).all():
            objection = f"is not {size} finite numbers"
        elif form != Form.JOINT and target.frame_id not in (None, self._profile.tool_frame):
            objection = f"is in the frame {target.frame_id!r}, not {self._profile.tool_frame}"
        elif target.idle_arm and target.idle_arm not in self._profile.arm_names:
            objection = f"names the arm {target.idle_arm!r}, which this robot does not have"
        else:
            return Form(form)
        raise Hazard(f"the operator's target {objection}", Origin.OPERATOR)

    def _asked(self) -> Floats:
        values = self._values
        stride = self._guard.stride
        if self._form == Form.RATE:
            # From the present command, so that a stick held against a limit stores up no motion.
            start = self._command
            first = np.zeros_like(values)
            full_step = np.repeat([stride.tool_m, stride.turn_rad, 0], [3, 3, 1])
            moved = values.clip(-1, 1) * np.tile(full_step, len(self._guard.arms))
        elif self._absolute:
            return values
        else:
            start = self._at_press
            first = self._first
            moved = values
        asked = start + (moved - first)
        for part in rotation_parts(len(asked)) if self._form != Form.JOINT else ():
            turn = rotation_matrix(moved[part]) @ rotation_matrix(first[part]).T
            asked[part] = rotation_vector(turn @ rotation_matrix(start[part]))
        return np.where(self._grippers, np.where(self._crossed, values, self._at_press), asked)
