"""The scripted operator's judgement while a policy runs: when to take over, and when to hand back."""

from __future__ import annotations

import math
from enum import Enum, auto

import numpy as np

from pave_sim.operators.progress import PROGRESS_M, SETBACK_M, WELL_PAST_M

SUPERVISOR_VERSION = 2
"""A version that is hashed into assisted episodes' ids. Raise it when the same plan would be corrected differently."""
REACTION_S = (0.3, 1.2)
FOLLOW_THROUGH_S = 1.0
PATIENCE_S = 1.2


class _Phase(Enum):
    WATCHING = auto()
    REACTING = auto()
    CORRECTING = auto()
    FOLLOWING_THROUGH = auto()


class Supervisor:
    """Notices a setback or a stall, takes over a reaction time later, and hands back a second after it is made good."""

    def __init__(self, rate_hz: float, rng: np.random.Generator) -> None:
        self._rate_hz = rate_hz
        self._rng = rng
        self._phase = _Phase.WATCHING
        self._least_work_m = math.inf
        self._idle_ticks = 0
        self._ticks_left = 0
        self._stalled = False

    def wants_control(self, work_m: float, setback: bool) -> bool:
        """Return whether the operator should be in control on this tick.

        Call it once a tick, with `Progress.seen_work_m` and the last value of `Progress.setback`.
        """
        if self._phase == _Phase.FOLLOWING_THROUGH and self._ticks_left == 0:
            self._watch_anew()
        if self._phase == _Phase.WATCHING and self._notices_trouble(work_m):
            self._phase = _Phase.REACTING
            self._ticks_left = round(self._rng.uniform(*REACTION_S) * self._rate_hz)
            self._stalled = not setback
        if self._phase == _Phase.REACTING:
            if work_m == 0:
                self._watch_anew()
            elif self._ticks_left == 0:
                self._phase = _Phase.CORRECTING
        if self._phase in (_Phase.CORRECTING, _Phase.FOLLOWING_THROUGH):
            self._correct(work_m, setback)
        self._ticks_left = max(self._ticks_left - 1, 0)
        return self._phase in (_Phase.CORRECTING, _Phase.FOLLOWING_THROUGH)

    def _watch_anew(self) -> None:
        self._phase = _Phase.WATCHING
        self._least_work_m = math.inf

    def _notices_trouble(self, work_m: float) -> bool:
        self._idle_ticks += 1
        if work_m < self._least_work_m - PROGRESS_M or work_m == 0:
            self._least_work_m = work_m
            self._idle_ticks = 0
        out_of_patience = self._idle_ticks >= round(PATIENCE_S * self._rate_hz)
        return out_of_patience or work_m >= self._least_work_m + SETBACK_M

    def _correct(self, work_m: float, setback: bool) -> None:
        if setback:
            self._phase = _Phase.CORRECTING
        elif self._phase == _Phase.CORRECTING:
            moving_again = work_m == 0 or work_m < self._least_work_m - WELL_PAST_M
            if moving_again or not self._stalled:
                self._phase = _Phase.FOLLOWING_THROUGH
                self._ticks_left = round(FOLLOW_THROUGH_S * self._rate_hz)
