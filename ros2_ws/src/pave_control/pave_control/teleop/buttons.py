"""What the operator's held buttons ask of the controller, and which device holds the robot."""

from __future__ import annotations

from enum import Enum, auto

from pave_control.teleop.presses import Held, HeldButtons
from pave_core.messages.values import Hazard, Origin


class Intent(Enum):
    """What one report of a device's button asks for."""

    NOTHING = auto()
    TAKE_OVER = auto()
    JOG = auto()
    HOLD = auto()
    DOUBTFUL_TAKE_OVER = auto()
    """A press that may be a repeat. It must not move the robot, but whoever made it wants the motion to end."""


class OperatorButtons:
    """Reads every device's held button. Times are on the steady clock."""

    def __init__(self, timeout_ns: int) -> None:
        self._timeout_ns = timeout_ns
        self._presses = HeldButtons(timeout_ns)
        self._holder: tuple[str, str] | None = None

    @property
    def is_held(self) -> bool:
        """Whether a device's button keeps a takeover or a jog going."""
        return self._holder is not None

    def read(self, device: str, held: str, at_ns: int) -> Intent:
        """Return what a device's report asks for. `held` is a `Held` value, or empty if no button is down."""
        is_fresh = self._presses.pressed(device, bool(held), at_ns)
        if held == Held.TAKE_OVER:
            return Intent.TAKE_OVER if is_fresh else Intent.DOUBTFUL_TAKE_OVER
        if held == Held.JOG and is_fresh:
            return Intent.JOG
        return Intent.HOLD if held == Held.HOLD else Intent.NOTHING

    def grant(self, device: str, held: str) -> None:
        """Note that this button keeps the present motion going."""
        self._holder = device, held

    def revoke(self) -> None:
        """Note that no button keeps a motion going. A button that is still down must be pressed again."""
        self._holder = None

    def lets_go(self, device: str, held: str) -> bool:
        """Return whether this report ends the press that was granted."""
        if self._holder is None:
            return False
        holding_device, holding_button = self._holder
        return device == holding_device and held != holding_button

    def check_holder(self, now_ns: int) -> None:
        """Raise `Hazard` if the device whose press was granted has gone silent."""
        if self._holder is None:
            return
        device, _ = self._holder
        if self._presses.silent(device, now_ns):
            raise Hazard(f"the held button is older than {self._timeout_ns / 1e6:g} ms", Origin.OPERATOR)
