"""The commanding page's keys or gamepad, as a held button and targets."""

from __future__ import annotations

import math

import numpy as np

from pave_console.messages import Beat
from pave_console.stack import Snapshot, Stack
from pave_control.safety.command_layout import Grippers
from pave_control.teleop.gamepad import Gamepad
from pave_control.teleop.presses import BOUNCE_NS, Held
from pave_core.arrays import Floats
from pave_core.episode import Platform, Source
from pave_core.messages.values import Activity

SPEED_SHARE = 0.4
"""The share of the speed limits that a held key or a full stick asks for."""
_ANSWERED_MS = 400
"""The time within which a press that the controller accepted shows in its state."""


class Teleop:
    """Turns the commanding page's input into held buttons and targets for the stack.

    Only the twin is steered from a page. On hardware a page's takeover holds the robot, for the gamepad to move.
    """

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._grippers = Grippers.of(stack.profile)
        self.steers = stack.platform == Platform.TWIN
        self._held = ""
        self._at_press: Floats = np.empty(0)
        self._following = False
        self._pressed_ms: float | None = None
        """When the present press that asks for motion began, by the page's beats."""
        self._released_ms = -math.inf
        self._beat_ms = -math.inf

    def take(self, beat: Beat, pad: Gamepad | None, age_ns: int) -> None:
        """Pass one beat's held button and rates on to the stack. `age_ns` is how long ago the page sent it."""
        snapshot = self._stack.snapshot
        if not beat.held:
            self._held = ""
            self._following = False
        elif not self._held:  # One press keeps its meaning, so a jog that arrives does not turn into a takeover.
            self._at_press = snapshot.command[self._grippers.mask] if snapshot.command.size else self._grippers.opened
            outside = snapshot.activity == Activity.OUTSIDE_LIMITS
            self._held = (Held.JOG if outside else Held.TAKE_OVER if self.steers else Held.HOLD).value
        if pad is not None and pad.held and not self._held:
            rates = pad.rates(SPEED_SHARE) if pad.held == Held.TAKE_OVER else None
            self._stack.steer(pad.held, rates, pad.idle_arm, age_ns)
            self._time_press(pad.held, beat.at_ms)
        else:
            rates = self._rates(beat, snapshot) if self._held == Held.TAKE_OVER else None
            self._stack.steer(self._held, rates, "", age_ns)
            self._time_press(self._held, beat.at_ms)

    def ignored_press(self, snapshot: Snapshot) -> str:
        """Return why a held button does not move the armed robot, or an empty string if no press is being ignored."""
        if self._pressed_ms is None or self._beat_ms - self._pressed_ms < _ANSWERED_MS:
            return ""
        waiting = snapshot.activity in (Activity.IDLE, Activity.OUTSIDE_LIMITS, Activity.EPISODE)
        if not waiting or snapshot.in_control in (Source.CORRECTION, Source.DEMONSTRATION):
            return ""
        if self._pressed_ms - self._released_ms < BOUNCE_NS / 1e6:
            cause = f"that press came within {BOUNCE_NS / 1e9:g} s of letting go, so it may have been a bounce"
        else:
            cause = "the robot is not following that press, as after a break in contact or the end of a motion"
        return f"{cause}. Let go, and press again."

    def _time_press(self, held: str, at_ms: float) -> None:
        self._beat_ms = at_ms
        if held in (Held.TAKE_OVER, Held.JOG):
            self._pressed_ms = at_ms if self._pressed_ms is None else self._pressed_ms
        elif self._pressed_ms is not None:
            self._pressed_ms = None
            self._released_ms = at_ms

    def _rates(self, beat: Beat, snapshot: Snapshot) -> Floats:
        # The controller gives a gripper to a target only once that has met its command.
        self._following |= snapshot.moving and snapshot.in_control in (Source.CORRECTION, Source.DEMONSTRATION)
        opened = self._grippers.opened
        closed = self._grippers.closed
        opposite = np.where(np.abs(self._at_press - opened) < np.abs(self._at_press - closed), closed, opened)
        grippers = np.where(np.array(beat.toggles) & self._following, opposite, self._at_press)
        return np.column_stack([SPEED_SHARE * np.reshape(beat.rates, (2, 6)), grippers]).ravel()
