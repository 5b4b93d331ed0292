"""The driver's logic: which steps to obey, and what to command between them."""

from __future__ import annotations

import numpy as np

from pave_control.layout import gripper_mask, hold_pose
from pave_control.records import Clock, Step
from pave_core.arrays import Floats
from pave_core.profile import Profile


class Follower:
    """Ramps to each step's joint target over one tick, and holds the robot by itself when steps cease."""

    def __init__(self, profile: Profile, clock: Clock) -> None:
        self._clock = clock
        self._period_ns = profile.period_ns
        self._grippers = gripper_mask(profile)
        self.token = ""
        self.fault = ""
        """Why it no longer obeys its token. Only arming clears this."""
        self._last: Step | None = None
        self._start: Floats = np.empty(0)
        self._target: Floats = np.empty(0)
        self._start_ns = 0

    def arm(self, token: str, measured: Floats) -> None:
        """Obey steps with this token, starting from the measured state joints."""
        self.token, self.fault, self._last = token, "", None
        self._start = self._target = np.array(measured, np.float64)

    def disarm(self) -> None:
        """Command nothing."""
        self.token, self.fault, self._last = "", "", None

    def accept(self, step: Step) -> bool:
        """Follow a step if it has the token, is newer than the last and has not expired. Returns whether it did."""
        now_ns, last = self._clock(), self._last
        if not self.token or step.token != self.token or self.fault or now_ns > step.expiry_ns:
            return False
        # After a lapse the controller may be far ahead, and catching up would be a jump.
        if last is not None and (step.sequence <= last.sequence or now_ns > last.expiry_ns):
            return False
        if step.joint_target.shape != self._grippers.shape or not np.isfinite(step.joint_target).all():
            return False
        # A first step that holds may squeeze harder than the measured grippers show; a ramp would loosen the grip.
        self._start = step.joint_target if last is None and step.held else self._ramp(now_ns)
        self._target, self._start_ns, self._last = step.joint_target, now_ns, step
        return True

    def command(self, measured: Floats | None = None) -> Floats | None:
        """The state joints to command now, or None before the first step.

        When the last step expires it latches `measured`, or its own last target if the state is not known.
        """
        if self._last is None:
            return None
        now_ns = self._clock()
        if not self.fault and now_ns > self._last.expiry_ns:
            self.fault = "steps ceased, so the robot is held"
            if measured is not None:
                self._start = self._target = hold_pose(measured, self._target, self._grippers)
        return self._ramp(now_ns)

    def _ramp(self, now_ns: int) -> Floats:
        share = max(now_ns - self._start_ns, 0) / self._period_ns
        return self._target if share >= 1 else self._start + share * (self._target - self._start)
