"""The scripted operator's judgement while a policy runs: when to take over, hand back, or stop the robot."""

from __future__ import annotations

import math

from pave_core.arrays import Floats
from pave_sim.operator import ScriptedOperator
from pave_sim.tabletop import Scene

_PATIENCE_S = 1.2
_PROGRESS_M = 0.01
_SETBACK_M = 0.12
_REACH_X_M, _REACH_Y_M = (0.33, 0.63), 0.38


def reason_to_stop(scene: Scene) -> str:
    """Why the episode cannot go on, or nothing."""
    if scene.fallen():
        return "a block fell off the table"
    for block in scene.layout.goals:
        x, y, _ = scene.blocks_m[block]
        if not (_REACH_X_M[0] < x < _REACH_X_M[1] and abs(y) < _REACH_Y_M):
            return f"the {block} block was pushed out of reach"
    return ""


class Supervisor:
    """Takes over after a setback or a stall, and hands back once its correction is long enough to learn from."""

    def __init__(self, operator: ScriptedOperator, rate_hz: float, correction_ticks: int) -> None:
        self._operator = operator
        self._patience_ticks = round(_PATIENCE_S * rate_hz)
        self._correction_ticks = correction_ticks
        self._least_work_m = math.inf
        self._idle_ticks = 0
        self._ticks_left = 0

    def wants_control(self, scene: Scene, state: Floats) -> bool:
        """Whether the operator should be in control on this tick. Call it once a tick."""
        if self._ticks_left:
            self._ticks_left -= 1
            return True
        work_m = self._operator.work_left_m(scene, state)
        self._idle_ticks += 1
        if work_m < self._least_work_m - _PROGRESS_M or work_m == 0:
            self._least_work_m, self._idle_ticks = work_m, 0
        if self._idle_ticks < self._patience_ticks and work_m < self._least_work_m + _SETBACK_M:
            return False
        self._least_work_m, self._ticks_left = math.inf, self._correction_ticks - 1
        return True
