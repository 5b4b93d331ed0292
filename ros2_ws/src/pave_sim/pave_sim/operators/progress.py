"""How far a task has got, read from the true scene. It is for the scripted operator and for measuring labels."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass, field

from pave_core.arrays import Floats
from pave_sim.task import Layout, Operator, Scene, TwoArmOperator

PROGRESS_M = 0.01
"""The least change in the work left that counts as progress. A smaller one is jitter."""
SETBACK_M = 0.12
"""A rise in the work left that nothing but a mistake explains."""
WELL_PAST_M = 0.05
"""The progress past the earlier best that makes a setback good. Only coming back to a missed object gains less."""
_ACCIDENT_S = 0.4
"""An accident takes this long to play out, so it cannot be made good sooner."""
_GLANCE_S = 0.3
"""A finger's contact can flicker for a tick. The median over this time hides that, as a person's eye would."""


@dataclass
class _Job:
    """The work of some arms, which the progress of others cannot make good."""

    history_m: list[float] = field(default_factory=list)
    least_m: float = math.inf
    last_best_tick: int = 0
    set_back: bool = False
    accident_until_tick: int = 0


class Progress:
    """Follows the work left through one episode, and notes when a setback opens and when it is made good."""

    def __init__(self, operator: Operator, layout: Layout, rate_hz: float) -> None:
        self._operator = operator
        self._accident_ticks = round(_ACCIDENT_S * rate_hz)
        self._glance_ticks = round(_GLANCE_S * rate_hz) // 2 * 2 + 1
        by_arm = isinstance(operator, TwoArmOperator)
        self._jobs: dict[tuple[int, ...], _Job] = {(0,): _Job(), (1,): _Job()} if by_arm else {layout.arms: _Job()}
        self.work_left_m: list[float] = []
        """One value for each tick so far."""
        self.setback: list[bool] = []
        """Whether a setback was open, for each tick so far."""
        self.seen_work_m = math.inf
        """The work left now, without its flicker."""

    def observe(self, scene: Scene, state: Floats) -> None:
        """Record a tick's scene and measured tool-space state [14]. Call it before the tick's action."""
        if isinstance(self._operator, TwoArmOperator):
            works_m = list(self._operator.work_by_arm_m(scene, state))
        else:
            works_m = [self._operator.work_left_m(scene, state)]
        self.work_left_m.append(float(sum(works_m)))
        self.setback.append(False)
        self.seen_work_m = 0.0
        for (arms, job), work_m in zip(self._jobs.items(), works_m, strict=True):
            job.history_m.append(work_m)
            seen_m = statistics.median(job.history_m[-self._glance_ticks :])
            self.seen_work_m += seen_m
            self._follow(job, seen_m, holding=any(scene.holding(arm) for arm in arms))
        self.setback[-1] = any(job.set_back for job in self._jobs.values())

    def accident(self, arm: int) -> None:
        """Open a setback from the next tick on, since this tick spoils an arm's grasp or grip."""
        for arms, job in self._jobs.items():
            if arm in arms:
                job.set_back = True
                job.accident_until_tick = len(self.setback) + self._accident_ticks

    def _follow(self, job: _Job, work_m: float, holding: bool) -> None:
        tick = len(self.setback) - 1
        at_best = work_m <= job.least_m + PROGRESS_M
        if job.set_back:
            made_good = work_m == 0 or work_m < job.least_m - WELL_PAST_M or (holding and at_best)
            if not made_good or tick < job.accident_until_tick:
                return
            job.set_back = False
        if at_best:
            job.least_m = min(job.least_m, work_m)
            job.last_best_tick = tick
        elif work_m >= job.least_m + SETBACK_M:
            job.set_back = True
            # A missed grasp shows only once the hand has moved on, but it began where the work was last at its least.
            for earlier in range(job.last_best_tick + 1, tick):
                self.setback[earlier] = True
