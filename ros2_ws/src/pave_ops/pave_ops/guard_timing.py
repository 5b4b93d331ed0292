"""How much of a tick the guard takes, on targets that drive it into its limits."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from pave_control.safety.guard import Guard
from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.io.files import Model, Stored
from pave_core.messages.values import Hazard
from pave_core.profile import Profile, joint_names

BUDGET_SHARE = 0.2
"""The share of a tick that the guard may take."""
_SECONDS_A_TARGET = 2
_JOINT_SPREAD_RAD = 1.0
_TURN_SPREAD_RAD = 0.7
_BEYOND_M = 0.1


class Timing(Model):
    """The guard's processor time for one tick, with targets of one form."""

    p50_ms: float
    p99_ms: float
    max_ms: float
    held_ticks: int
    """The number of ticks on which the command did not change, because it had arrived or a limit held it.

    Those at a limit take the longest.
    """
    stops: int


class GuardTimings(Stored):
    """What `pave bench guard` prints."""

    robot: str
    ticks: int
    tick_ms: float
    by_form: dict[str, Timing]
    share_of_tick: float
    """The p99 time of the slower form of target, divided by the tick's length."""
    ratio: float
    """The budget, a fifth of a tick, divided by the slower form's p99 time. Above 1, the guard keeps its budget."""


def bench_guard(profile: Profile, ticks: int, seed: int = 0) -> GuardTimings:
    """Time `ticks` ticks with joint targets, and with kinematics as many with tool targets."""
    task = next((task for task in profile.tasks.values() if task.ready), None)
    if task is None:
        raise PaveError(f"profile {profile.name}: no task has ready joints, from which the benchmark starts")
    ready = np.array(task.ready)
    posture = np.array([task.posture.get(name, 0.0) for name in joint_names(profile.posture)])
    rng = np.random.default_rng(seed)

    def joint_target(_: Guard) -> Floats:
        return np.asarray(ready + rng.normal(0, _JOINT_SPREAD_RAD, ready.shape))

    def tool_target(guard: Guard) -> Floats:
        tools = guard.tools_of(ready).reshape(-1, 7)
        low_m, high_m = guard.envelope.box
        tools[:, :3] = rng.uniform(low_m - _BEYOND_M, high_m + _BEYOND_M, (len(tools), 3))
        tools[:, 3:6] += rng.normal(0, _TURN_SPREAD_RAD, (len(tools), 3))
        return tools.ravel()

    by_form = {"joint": _time(profile, ready, posture, ticks, joint_target, Guard.move_joints)}
    if profile.kinematics:
        by_form["tool"] = _time(profile, ready, posture, ticks, tool_target, Guard.move_tools)
    tick_ms = profile.period_ns / 1e6
    share = max(timing.p99_ms for timing in by_form.values()) / tick_ms
    return GuardTimings(
        robot=profile.name,
        ticks=ticks,
        tick_ms=round(tick_ms, 2),
        by_form=by_form,
        share_of_tick=round(share, 4),
        ratio=round(BUDGET_SHARE / share, 2),
    )


def _time(
    profile: Profile,
    ready: Floats,
    posture: Floats,
    ticks: int,
    draw: Callable[[Guard], Floats],
    move: Callable[[Guard, Floats], None],
) -> Timing:
    """Run all that the controller asks of the guard in a tick, for a robot that follows exactly."""
    guard = Guard(profile, ready, posture)
    ticks_a_target = max(1, round(_SECONDS_A_TARGET * profile.rate_hz))
    target = draw(guard)
    times_ms = []
    held_ticks = stops = 0
    for tick in range(1, ticks + 1):
        before = guard.command.joints
        stopped = False
        # The thread's own time, since the controller runs at real-time priority and waits for no other process.
        started_ns = time.thread_time_ns()
        try:
            guard.sense(before, posture)
            guard.check_tracking()
            move(guard, target)
        except Hazard:
            stopped = True
        times_ms.append((time.thread_time_ns() - started_ns) / 1e6)
        if stopped:
            stops += 1
            guard.place(ready)
        elif np.array_equal(before, guard.command.joints):
            held_ticks += 1
        if stopped or tick % ticks_a_target == 0:
            target = draw(guard)
    p50_ms, p99_ms, max_ms = np.percentile(times_ms, [50, 99, 100]).round(3).tolist()
    return Timing(p50_ms=p50_ms, p99_ms=p99_ms, max_ms=max_ms, held_ticks=held_ticks, stops=stops)
