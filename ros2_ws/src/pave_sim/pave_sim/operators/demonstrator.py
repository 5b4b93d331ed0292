"""The styles of demonstration: the scripted operator as it is, or with a person's pauses, pace and fumbles."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pave_core.arrays import Floats
from pave_core.episode import Word
from pave_core.robots import s1
from pave_sim.task import Layout

PAUSE_S = (0.4, 0.8)

# Each pair runs from the least skilled demonstration to the most.
_PAUSES_PER_S = (0.6, 0.2)
_SPEED_SHARE = (0.7, 1.0)
_FUMBLE_CHANCE = (0.4, 0.0)

_FUMBLE_S = 0.5
_FUMBLE_BACK_M = 0.06
_FUMBLE_SPEED_M_S = 0.3
_FUMBLE_CLOSING_PER_S = 160


class Demonstrator(Word):
    """How the scripted operator demonstrates."""

    EXPERT = "expert"
    HUMAN_LIKE = "human-like"

    @classmethod
    def _missing_(cls, value: object) -> Demonstrator | None:
        """Accept `human_like` too, because settings files spell every dash as an underscore."""
        return cls.HUMAN_LIKE if value == "human_like" else None


@dataclass(frozen=True)
class Command:
    """What a human-like demonstrator does on one tick."""

    action: Floats
    """The action [14], in tool space."""
    pausing: bool = False
    fumbling_arm: int | None = None


class HumanLike:
    """Makes any task's scripted actions look like a person's, for one episode at one random level of skill.

    The faults are in the commands, unlike a mishap's, so a policy that clones the demonstrations learns them.
    """

    def __init__(self, layout: Layout, rate_hz: float, rng: np.random.Generator) -> None:
        self._rate_hz = rate_hz
        self._rng = rng
        skill = rng.random()
        self._pause_chance = np.interp(skill, (0, 1), _PAUSES_PER_S) / rate_hz
        self._speed_share = np.interp(skill, (0, 1), _SPEED_SHARE)
        self._clumsy_arm = layout.arms[rng.integers(len(layout.arms))]
        self._fumble_due = bool(rng.random() < np.interp(skill, (0, 1), _FUMBLE_CHANCE))
        self._path_m: list[Floats] = []
        self._last_action: Floats | None = None
        self._pause_ticks = 0
        self._fumble_ticks = 0
        self._retreat_m: Floats = np.zeros(3)

    def command(self, scripted: Floats, state: Floats) -> Command:
        """Return this tick's command, from the scripted action [14] and the measured state [14].

        Call it once a tick.
        """
        if self._last_action is not None and self._pauses():
            return Command(self._last_action, pausing=True)
        tools = state.reshape(2, 7)
        action = scripted.reshape(2, 7).copy()
        # A gripper's command stays as it is, since how far it leads the fingers sets the grip's force.
        action[:, :6] = tools[:, :6] + self._speed_share * (action[:, :6] - tools[:, :6])
        fumbling = self._fumbles(action[self._clumsy_arm], tools[self._clumsy_arm])
        if fumbling:
            action[self._clumsy_arm] = self._snatch(tools[self._clumsy_arm])
        self._last_action = action.ravel()
        return Command(self._last_action, fumbling_arm=self._clumsy_arm if fumbling else None)

    def _pauses(self) -> bool:
        if self._pause_ticks:
            self._pause_ticks -= 1
        elif not self._fumble_ticks and self._rng.random() < self._pause_chance:
            self._pause_ticks = round(self._rng.uniform(*PAUSE_S) * self._rate_hz)
        return self._pause_ticks > 0

    def _fumbles(self, action: Floats, tool: Floats) -> bool:
        """Return whether the clumsy arm fumbles on this tick. A fumble starts as the arm first closes its gripper."""
        self._fumble_ticks = max(self._fumble_ticks - 1, 0)
        if self._fumble_due:
            self._path_m.append(tool[:3].copy())
            if action[6] > s1.GRIPPER_CLOSED / 20:
                behind = [point for point in self._path_m if np.linalg.norm(point - tool[:3]) > _FUMBLE_BACK_M]
                self._retreat_m = behind[-1] if behind else self._path_m[0]
                self._fumble_ticks = round(_FUMBLE_S * self._rate_hz)
                self._fumble_due = False
        return self._fumble_ticks > 0

    def _snatch(self, tool: Floats) -> Floats:
        """Return an action [7] that draws the hand back the way it came while the fingers close on air.

        That way is known to be clear.
        """
        shift_m = self._retreat_m - tool[:3]
        distance_m = max(float(np.linalg.norm(shift_m)), 1e-9)
        action = tool.copy()
        action[:3] += shift_m * min(1, _FUMBLE_SPEED_M_S / self._rate_hz / distance_m)
        action[6] = min(tool[6] + _FUMBLE_CLOSING_PER_S / self._rate_hz, s1.GRIPPER_CLOSED)
        return action
