"""The driver's logic: which steps to obey, what to command between them, and how to come to rest."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from pave_control.clocks import Clocks
from pave_control.safety.command_layout import Grippers, Stride, limits_of
from pave_core.arrays import Floats
from pave_core.errors import InvalidFrameError
from pave_core.messages.values import Step
from pave_core.profile import Profile

SETTLE_NS = 100_000_000
"""After braking, the arms get this long to catch up with their command. The latched pose is then sent for as long."""
_STALL_NS = 50_000_000
"""After a longer pause between commands, the robot is taken to have come to rest at the last one."""
_RECENT_S = 2
_LATCH_SPEED_SHARE = 0.2
"""The share of the top speed at which the arms move to the latched pose.

Relieving contact takes little motion, and if the measurement is false after all, the arms go there slowly.
"""


class _Phase(Enum):
    IDLE = auto()
    FOLLOWING = auto()
    BRAKING = auto()
    LATCHED = auto()


class Follower:
    """Follows each step's joint target within the acceleration limit, never faster than it could stop at that target.

    A hold brakes, latches the measured arm pose once, and keeps the grippers' command. Then commands cease: after an
    e-stop, a command that was still being sent would snatch the sunken arms back.
    """

    def __init__(self, profile: Profile, clocks: Clocks, measure: Callable[[], Floats]) -> None:
        """Start disarmed. `measure` returns the present state joints, or raises `InvalidFrameError`."""
        self._clocks = clocks
        self._measure = measure
        self._limits = limits_of(profile)
        self._period_s = profile.period_ns / 1e9
        self._grippers = Grippers.of(profile).mask
        self._top_speed_rad_s = Stride.of(profile).joint_rad / self._period_s
        self._phase = _Phase.IDLE
        self._recent: deque[Floats] = deque(maxlen=round(_RECENT_S * profile.rate_hz) + 1)
        self.token = ""
        self.fault = ""
        """Why the follower has held the robot by itself; empty if it has not. Disarming clears it."""
        self.last_step: Step | None = None
        self.position: Floats = np.empty(0)
        """The state joints as last commanded."""
        self._speed: Floats = np.empty(0)
        self._target: Floats = np.empty(0)
        self._cruise: Floats = np.empty(0)
        self._deadline_ns = self._commanded_ns = self._moved_ns = 0

    @property
    def at_rest(self) -> bool:
        """Whether the follower sends no commands."""
        return self._phase == _Phase.IDLE

    @property
    def obeying(self) -> bool:
        """Whether the follower is armed, and has not begun to hold."""
        return self._phase == _Phase.FOLLOWING or bool(self.token and self.last_step is None and not self.fault)

    def arm(self, token: str) -> None:
        """Start obeying the steps that carry this token. Call it only while `at_rest`."""
        assert self.at_rest
        self.token = token
        self.fault = ""
        self.last_step = None

    def disarm(self) -> None:
        """Bring the robot to rest, and forget the token and the fault."""
        self.hold()
        self.token = self.fault = ""

    def hold(self, fault: str = "") -> None:
        """Come to rest, and obey no step until the next arming."""
        if self.obeying:
            self.fault = fault
        if self._phase == _Phase.FOLLOWING:
            self._phase = _Phase.BRAKING
            self._moved_ns = self._clocks.steady()

    def accept(self, step: Step) -> bool:
        """Follow a step if it has the token, is newer than the last and has not expired. Return whether it did."""
        self._watch()  # After a lapse the controller may be far ahead, and catching up would be a jump.
        last = self.last_step
        left_ns = step.expiry_ns - max(self._clocks.stamp(), step.stamp_ns)
        if not self.obeying or step.token != self.token or (last is not None and step.sequence <= last.sequence):
            return False
        if step.stopped:
            self.hold()
        elif left_ns < 0:
            return False
        elif step.joint_target.shape != self._grippers.shape or not np.isfinite(step.joint_target).all():
            self.hold(f"a step's target is not {self._grippers.size} finite numbers")
            return False
        elif last is not None or self._begin(step.joint_target):
            self._aim(step.joint_target)
            self._deadline_ns = self._clocks.steady() + left_ns
        self.last_step = step
        return not self.fault

    def command(self) -> Floats | None:
        """Return the state joints to command now, or None if nothing is to be sent."""
        self._watch()
        if self.at_rest:
            return None
        now_ns = self._clocks.steady()
        dt_ns = now_ns - self._commanded_ns
        self._commanded_ns = now_ns
        if dt_ns > max(_STALL_NS, self._period_s * 1e9):
            dt_ns = 0
            self._speed = np.zeros_like(self._speed)
        if dt_ns > 0:
            self._advance(dt_ns / 1e9)
        if self._speed.any():
            self._moved_ns = now_ns
        elif self._phase != _Phase.FOLLOWING and now_ns - self._moved_ns >= SETTLE_NS:
            self._moved_ns = now_ns
            self._phase = self._latch() if self._phase == _Phase.BRAKING else _Phase.IDLE
        return self.position

    def _watch(self) -> None:
        if self._phase == _Phase.FOLLOWING and self._clocks.steady() > self._deadline_ns:
            self.hold("steps ceased, so the robot is held")

    def _begin(self, target: Floats) -> bool:
        try:
            measured = self._measure()
        except InvalidFrameError as error:
            self.hold(str(error))
            return False
        if (np.abs(target - measured) > self._limits.tracking_error_rad)[~self._grippers].any():
            self.hold("the first step does not start from the measured state")
            return False
        # The grippers may be told to squeeze harder than they show; a ramp from there would loosen the grip.
        self.position = np.where(self._grippers, target, measured)
        self._speed = np.zeros_like(target)
        self._phase = _Phase.FOLLOWING
        self._commanded_ns = self._clocks.steady()
        self._recent.clear()
        return True

    def _aim(self, target: Floats) -> None:
        distance = np.abs(target - self.position)
        arms = np.minimum(self._safe_speed(distance, self._period_s), self._top_speed_rad_s)
        self._target = target
        self._cruise = np.where(self._grippers, distance / self._period_s, arms)
        self._recent.append(target)

    def _safe_speed(self, distance_rad: Floats, for_s: float) -> Floats:
        """Return the speed in rad/s that each joint can keep for `for_s` and still stop within `distance_rad`."""
        acceleration = self._limits.joint_acceleration_rad_s2
        return np.asarray(np.sqrt((acceleration * for_s) ** 2 + 2 * acceleration * distance_rad) - acceleration * for_s)

    def _advance(self, dt_s: float) -> None:
        left = self._target - self.position
        change = self._limits.joint_acceleration_rad_s2 * dt_s
        reach = np.where(self._grippers, np.abs(left) / dt_s, self._safe_speed(np.abs(left), dt_s))
        wanted = np.sign(left) * np.minimum(self._cruise, reach) * (np.abs(left) > 1e-9)
        if self._phase == _Phase.BRAKING:
            wanted = np.zeros_like(wanted)
        self._speed = np.where(self._grippers, wanted, wanted.clip(self._speed - change, self._speed + change))
        self.position = self.position + self._speed * dt_s

    def _latch(self) -> _Phase:
        try:
            measured = self._measure()
        except InvalidFrameError:
            return _Phase.IDLE
        margin_rad = 2 * self._limits.tracking_error_rad
        # A state far from all that was lately commanded is more likely false than true, and must not be obeyed.
        low = np.min(self._recent, 0) - margin_rad
        high = np.max(self._recent, 0) + margin_rad
        plausible = (measured > low) & (measured < high)
        if not plausible[~self._grippers].all():
            return _Phase.IDLE
        self._aim(np.where(self._grippers, self.position, measured))
        self._cruise = np.minimum(self._cruise, _LATCH_SPEED_SHARE * self._top_speed_rad_s)
        return _Phase.LATCHED
