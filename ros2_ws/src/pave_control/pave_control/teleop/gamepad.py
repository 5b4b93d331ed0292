"""The gamepad's mapping, for the layout of ROS's `game_controller_node`. `docs/reference/nodes.md` has its table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pave_control.teleop.presses import Held
from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.robots.kinematics import Arm
from pave_core.robots.s1.model import ARMS as S1_ARMS

A, B, X, Y, BACK, _GUIDE, START, LEFT_STICK, RIGHT_STICK, LB, RB, UP, DOWN, LEFT, RIGHT = range(15)
AXES = 6
BUTTONS = 15
DEAD_ZONE = 0.12

_REQUESTS: dict[int, tuple[str, dict[str, str]]] = {
    B: ("stop", {"cause": "the gamepad's stop button"}),
    A: ("resume", {}),
    Y: ("end_episode", {"outcome": "success"}),
    X: ("end_episode", {"outcome": "failure"}),
    START: ("start_episode", {}),
    BACK: ("discard", {}),
    UP: ("arm", {}),
    LEFT: ("home", {}),
    LEFT_STICK: ("reset", {"caused_by": "policy"}),
    RIGHT_STICK: ("reset", {"caused_by": "other"}),
}


def without_dead_zone(axes: Floats) -> Floats:
    """Zero the axes near their centre, and rescale the rest so that they still reach -1 and 1."""
    return np.asarray(np.sign(axes) * (np.abs(axes) - DEAD_ZONE).clip(0) / (1 - DEAD_ZONE))


class Gamepad:
    """One reading of a gamepad. Sticks are positive to the left and up, and triggers run from 0 to -1."""

    def __init__(self, axes: Sequence[float], buttons: Sequence[int]) -> None:
        if len(axes) != AXES or len(buttons) < BUTTONS:
            raise PaveError(
                f"{len(axes)} axes and {len(buttons)} buttons are not the layout of game_controller_node, "
                f"which has {AXES} and at least {BUTTONS}"
            )
        self._axes = np.array(axes, np.float64)
        if not (np.abs(self._axes) <= 1.001).all():
            raise PaveError("an axis is not between -1 and 1")
        self._down = {button for button in range(BUTTONS) if buttons[button]}

    @property
    def held(self) -> str:
        """The `Held` value that the held buttons ask for; empty if they ask for none."""
        if self._down & {LB, RB}:
            return Held.TAKE_OVER.value
        if DOWN in self._down:
            return Held.JOG.value
        return Held.ENABLE.value if RIGHT in self._down else ""

    @property
    def idle_arm(self) -> str:
        """The arm whose shoulder button is up while the other's is held; empty otherwise."""
        if (LB in self._down) == (RB in self._down):
            return ""
        return "right" if LB in self._down else "left"

    def grippers(self, arms: Sequence[Arm]) -> Floats:
        """Return what the triggers ask of each arm's gripper. Either trigger closes a single arm's."""
        pulled = -self._axes[4:].clip(-1, 0)
        if len(arms) == 1:
            pulled = pulled.max(keepdims=True)
        opened, closed = np.array([arm.gripper_ends for arm in arms]).T
        return np.asarray(opened + pulled * (closed - opened))

    def requests(self, before: Gamepad | None) -> list[tuple[str, dict[str, str]]]:
        """Return the service and the fields for each button that was pressed since the reading `before`.

        A held stop button asks on every reading, and suppresses all other requests.
        """
        pressed = self._down - before._down if before else set()
        if B in self._down:
            pressed = {B}
        if self.held == Held.TAKE_OVER:  # Thumbs are on the sticks, and a click must not reset.
            pressed &= {B, X, Y}
        return [request for button, request in _REQUESTS.items() if button in pressed]

    def rates(self, speed_share: float, arms: Sequence[Arm] = S1_ARMS) -> Floats:
        """Return a target [7 * arms] of the form `rate`. A full stick asks for `speed_share` of the speed limits."""
        left_x, left_y, right_x, right_y = without_dead_zone(self._axes[:4])
        twists: list[tuple[float, ...]]
        if self.idle_arm or len(arms) == 1:
            roll = self._sign(RIGHT, LEFT)
            twists = [(left_y, left_x, right_y, roll, -self._sign(UP, DOWN), right_x)] * len(arms)
        else:
            twists = [self._by_one_stick(left_x, left_y, LEFT_STICK), self._by_one_stick(right_x, right_y, RIGHT_STICK)]
        return np.column_stack([speed_share * np.array(twists, np.float64), self.grippers(arms)]).ravel()

    def _by_one_stick(self, leftward: float, forward: float, click: int) -> tuple[float, ...]:
        """Return one arm's rates [6] while both shoulder buttons are held.

        A stick moves its hand, or tilts it the same way if it is pressed in.
        """
        rise = self._sign(UP, DOWN)
        if click in self._down:
            return 0, 0, rise, -leftward, forward, self._sign(LEFT, RIGHT)
        return forward, leftward, rise, 0, 0, 0

    def _sign(self, positive: int, negative: int) -> int:
        return (positive in self._down) - (negative in self._down)
