"""The scripted operator on Meta-World: the twin's judgement of when to take over, and the task's expert as its hands.

Its truth about any task is the number of frames in which the expert would finish from the present state.
"""

from __future__ import annotations

import math

import numpy as np

from pave_core.arrays import Floats
from pave_sim.operators.progress import SETBACK_M, WELL_PAST_M
from pave_sim.operators.supervisor import Supervisor
from pave_train.experiments.simulators.simulator import Simulator

_HAND_SPEED_M_S = 0.4
"""Roughly the experts' hand speed. It turns their time left into the path left, by which the twin's operator judges."""
_GLANCE_S = 0.2
"""The time between two looks ahead, each of which costs a run of the expert."""
_FORESIGHT_S = 3.75
"""An expert that needs longer than this is taken to be stuck."""
_RETREAT_S = 1.5
"""If the expert is still stuck after the hand has backed off for this long, the object is out of its reach."""


class Expert:
    """An `Operator` that gives every frame to the task's expert."""

    gave_up = False
    corrections_kept = True

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator

    def action(self) -> Floats:
        return np.asarray(self._simulator.call("advise")["expert"])


class ScriptedOperator:
    """An `Operator` that corrects with the task's expert.

    Where the expert would be stuck, it first lets go and backs off, as a person would.
    """

    def __init__(self, rate_hz: float, simulator: Simulator, rng: np.random.Generator) -> None:
        self._rate_hz = rate_hz
        self._simulator = simulator
        self._supervisor = Supervisor(rate_hz, rng)
        self._foresight_frames = round(_FORESIGHT_S * rate_hz)
        self._frames_left: int | None = None
        """The frames that the expert needed to finish, as of the last look ahead. None if it is stuck."""
        self._frames_since_look = math.inf
        self._least_work_m = math.inf
        self._set_back = False
        self._in_control = False
        self._retreated_frames = 0

    @property
    def gave_up(self) -> bool:
        return self._retreated_frames >= _RETREAT_S * self._rate_hz

    @property
    def corrections_kept(self) -> bool:
        """Whether to keep the corrections. One that the step limit cut short is still right; a stuck one is not."""
        return not self._retreated_frames

    def action(self) -> Floats | None:
        self._frames_since_look += 1
        if self._in_control and self._frames_left:
            self._frames_left -= 1  # The expert is doing just what was foreseen.
        elif self._frames_since_look >= _GLANCE_S * self._rate_hz:
            self._look()
        was_in_control = self._in_control
        self._in_control = self._judge()
        if not self._in_control:
            self._retreated_frames = 0
            return None
        if not was_in_control and self._frames_since_look:
            self._look()
        stuck = self._frames_left is None
        self._retreated_frames = self._retreated_frames + 1 if stuck else 0
        return np.asarray(self._simulator.call("advise")["retreat" if stuck else "expert"])

    def _look(self) -> None:
        self._frames_left = self._simulator.call("foresee", most_frames=self._foresight_frames)["frames"]
        self._frames_since_look = 0

    def _judge(self) -> bool:
        """Track the setbacks, and return whether the operator is in control on this frame."""
        stuck = self._frames_left is None
        frames_left = self._foresight_frames if self._frames_left is None else self._frames_left
        work_m = frames_left / self._rate_hz * _HAND_SPEED_M_S
        if stuck or work_m >= self._least_work_m + SETBACK_M:
            self._set_back = True
        elif work_m < self._least_work_m - WELL_PAST_M:
            self._set_back = False
        if not self._set_back:
            self._least_work_m = min(self._least_work_m, work_m)
        return self._supervisor.wants_control(work_m, self._set_back)
