"""The checks of `pave commission`. They measure what the robot reports, and ask the operator what only eyes see."""

from __future__ import annotations

import math
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from pave_control.safety import commissioning
from pave_control.safety.command_layout import Grippers
from pave_control.safety.envelope import Envelope
from pave_control.teleop.takeover import Form
from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.profile import Profile, joint_names
from pave_core.robots.registry import kinematics_of
from pave_nodes.clients.client import Client
from pave_nodes.clients.enable import Enable
from pave_nodes.clients.held_motion import PATIENCE_S, HeldMotion, Trace

NUDGE_RAD = 0.04
NUDGE_M = 0.02
GRIPPER_SHARE = 0.4
SWING_S = 1.2
TAIL_S = 0.4
WATCH_S = 2.0
MAX_LAG_MS = 150
_LAGS = "it lags by"
MAX_TRAVEL_RAD = 0.1
"""How far an arm joint may still move after a stop, a lost link or a killed driver."""
LEAST_SPEED_RAD_S = 0.05
"""The speed at which a swing is interrupted: half its top speed. Interrupting a slower arm would show nothing."""
SPEED_WINDOW_S = 0.2
MOST_SWINGS = 5
"""How many swings to wait for `LEAST_SPEED_RAD_S`. The robot may be slow to discover an SDK that has just started."""


class Operator(Protocol):
    """The person at the robot."""

    def say(self, words: str) -> None: ...

    def confirm(self, question: str) -> bool: ...

    def describe(self, question: str) -> str: ...


class Finding(NamedTuple):
    """A check's result. It has passed if `failure` is empty."""

    failure: str
    measured: dict[str, float]
    seen: str = ""


def _swing(time_s: float) -> float:
    """Return a value that goes smoothly from 0 to 1 and back within `SWING_S`, and is 0 outside that time."""
    return math.sin(math.pi * time_s / SWING_S) ** 2 if 0 < time_s < SWING_S else 0.0


class Checks:
    """Runs one check after another on an armed robot."""

    def __init__(self, client: Client, profile: Profile, operator: Operator, enable: Enable) -> None:
        self._client = client
        self._profile = profile
        self._operator = operator
        # First, since it may read meshes for seconds, and presses of the button would queue up meanwhile.
        self._envelope = Envelope(profile)
        self._motion = HeldMotion(client, profile, operator.say, enable)
        self._names = joint_names(profile.state)
        self._grippers = Grippers.of(profile)
        self._stopped_by_us = False
        self._motion.steering.need_idle()

    def run(self, name: str) -> Finding:
        """Run the check `name`, which is one of `commissioning.check_names`.

        If the last check stopped the robot, ask the operator first, and reset and arm it again.
        """
        if self._stopped_by_us:
            if not self._confirm("Reset and arm again?"):
                raise PaveError("the robot was left stopped; reset, arm and run this again to go on")
            self._client.call("reset")
            self._client.insist("arm")
            self._motion.steering.need_idle()
            self._stopped_by_us = False
        if name in self._names:
            return self._gripper(name) if name in self._profile.grippers else self._joint(name)
        stops = {
            commissioning.STOP: self._stop,
            commissioning.LOST_LINK: self._lost_link,
            commissioning.KILLED_DRIVER: self._killed_driver,
        }
        self._stopped_by_us = name in stops
        return stops[name]() if name in stops else self._frame(name.removesuffix(" frame"))

    def _joint(self, name: str) -> Finding:
        return self._follows(name, self._nudge(self._names.index(name)))

    def _gripper(self, name: str) -> Finding:
        (opened, closed) = self._profile.grippers[name]
        index = self._names.index(name)
        is_open = abs(self._command()[index] - opened) <= abs(self._command()[index] - closed)
        offset = np.eye(len(self._names))[index] * GRIPPER_SHARE * (closed - opened) * (1 if is_open else -1)
        first, then = ("close", "open") if is_open else ("open", "close")
        self._operator.say(f"Watch {name}: it should {first} a little, and then {then} again.")
        finding = self._follows(name, offset)
        if finding.failure or self._confirm(f"Did {name} first {first}, and then {then}?"):
            return finding
        return finding._replace(failure="its polarity is not what the profile's `grippers` says")

    def _frame(self, side: str) -> Finding:
        kinematics = kinematics_of(self._profile)
        frame = self._profile.tool_frame
        hand = self._profile.part_of_arm(side, "hand")
        self._operator.say(
            f"Watch the robot's own {hand}: it should go up and back, forward and back, left and back. "
            f"Those are z, x and y of the frame {frame}."
        )
        posture = self._motion.steering.await_state()[1]
        start = kinematics.tools_from_joints(self._command(), posture)
        arm = 7 * self._profile.arm_names.index(side)

        def path(time_s: float) -> Floats:
            tools = start.copy()
            tools[arm : arm + 3] += [NUDGE_M * _swing(time_s - turn * SWING_S) for turn in (1, 2, 0)]
            return tools

        trace = self._motion.run(Form.TOOL, path, 3 * SWING_S + TAIL_S)
        tools = np.array([kinematics.tools_from_joints(joints, posture) for _, joints in trace.measured])
        moved_m = (tools - tools[0])[:, arm : arm + 3].max(axis=0)
        measured = dict(zip(("forward_m", "left_m", "up_m"), moved_m.tolist(), strict=True))
        if moved_m.min() < NUDGE_M / 2:
            return Finding("the hand did not get there; is it at the edge of the workspace?", measured)
        seen = self._confirm(f"Did the robot's own {hand} go up, then forward, then to the robot's left?")
        return Finding("" if seen else f"the arm or the frame {frame} is not what the profile assumes", measured)

    def _stop(self) -> Finding:
        self._operator.say("An arm will move, and be stopped on its way.")
        return self._interrupted(lambda: self._client.call("stop", cause="commissioning: a stop in motion"))

    def _killed_driver(self) -> Finding:
        driver = self._client.statuses["driver"]
        program = b""
        with suppress(OSError):
            program = Path(f"/proc/{driver.pid}/cmdline").read_bytes()
        if driver.host != socket.gethostname() or b"driver" not in program:
            raise PaveError(f"the driver runs on {driver.host}, or in another container; run this check there")
        if not self._confirm("An arm will move, and the driver be killed. The arms may sink. Ready at the e-stop?"):
            raise PaveError("the driver was not killed; run this again when ready")
        return self._interrupted(lambda: os.kill(driver.pid, signal.SIGKILL))

    def _lost_link(self) -> Finding:
        client = self._client
        steering = self._motion.steering
        before = steering.await_state()[0]
        self._operator.say("Unplug the cable between this computer and the robot. The arms may sink.")
        client.wait("the link to be lost", lambda: client.step.stopped and not steering.measured(), PATIENCE_S)
        self._operator.say("The link is lost. Watch the arms for ten seconds, then plug it in again.")
        travel_rad = self._apart_rad(steering.await_state(PATIENCE_S)[0], before)
        return self._at_rest({"travel_rad": travel_rad})

    def _interrupted(self, interrupt: Callable[[], object]) -> Finding:
        """Swing an arm joint, call `interrupt` while it moves, and measure how far the arms still travel."""
        steering = self._motion.steering
        start = self._command()
        index = int(np.flatnonzero(~self._grippers.mask)[0])
        offset = self._nudge(index)

        def interrupt_in_motion(trace: Trace) -> bool:
            is_moving = _speed_rad_s(trace, index) >= LEAST_SPEED_RAD_S
            if is_moving:
                interrupt()
            return is_moving

        def path(time_s: float) -> Floats:
            return start + offset * _swing(time_s % SWING_S)

        trace = self._motion.run(Form.JOINT, path, MOST_SWINGS * SWING_S, interrupt_in_motion)
        speed_rad_s = _speed_rad_s(trace, index)
        if speed_rad_s < LEAST_SPEED_RAD_S:
            return Finding(f"{self._names[index]} did not move, so it was not interrupted", {})
        last = trace.measured[-1][1]
        poses = []
        for _ in range(round(WATCH_S / 0.05)):
            self._client.pause(0.05)
            poses.append(steering.await_state()[0])
        measured = {
            "speed_rad_s": speed_rad_s,
            "travel_rad": max(self._apart_rad(pose, last) for pose in poses),
            "last_second_rad": self._apart_rad(poses[-1], poses[len(poses) // 2]),
        }
        return self._at_rest(measured)

    def _at_rest(self, measured: dict[str, float]) -> Finding:
        seen = self._operator.describe("What did the arms and the grippers do?")
        if measured["travel_rad"] > MAX_TRAVEL_RAD:
            return Finding(
                f"an arm moved {measured['travel_rad']:.2f} rad; the limit is {MAX_TRAVEL_RAD}", measured, seen
            )
        return Finding("" if self._confirm("Is that safe?") else "the operator judged it unsafe", measured, seen)

    def _follows(self, name: str, offset: Floats) -> Finding:
        """Swing one joint by `offset` and back, and judge how it followed its command.

        A late swing is repeated twice and judged by the median lag, because a robot's lag repeats and a computer's
        stall does not.
        """
        first = self._follows_once(name, offset)
        if not _is_late(first):
            return first
        self._operator.say(f"{name} lagged by {first.measured['lag_ms']:.0f} ms, so it will move twice more.")
        findings = [first]
        for _ in range(2):
            finding = self._follows_once(name, offset)
            if finding.failure and not _is_late(finding):
                return finding
            findings.append(finding)
        return sorted(findings, key=lambda each: each.measured["lag_ms"])[1]

    def _follows_once(self, name: str, offset: Floats) -> Finding:
        start = self._command()
        index = self._names.index(name)
        trace = self._motion.run(Form.JOINT, lambda time_s: start + offset * _swing(time_s), SWING_S + TAIL_S)
        gain, lag_ms = _response(trace, index, 1 / self._profile.rate_hz)
        others = np.ptp([joints for _, joints in trace.measured], axis=0) * ~self._grippers.mask
        others[index] = 0
        if math.isnan(gain):
            return Finding("the guard did not let it move; go home first", {})
        failure = ""
        if others.max() > NUDGE_RAD / 2:
            failure = f"{self._names[others.argmax()]} moved instead"
        elif gain < -0.3:
            failure = "it moved the wrong way"
        elif not 0.7 <= gain <= 1.3:
            failure = f"it moved {gain:.2f} times as far as commanded"
        elif lag_ms > MAX_LAG_MS:
            failure = f"{_LAGS} {lag_ms:.0f} ms; the limit is {MAX_LAG_MS}"
        return Finding(failure, {"gain": gain, "lag_ms": lag_ms})

    def _nudge(self, index: int) -> Floats:
        """Return an offset of the state joints that moves one joint a little, to the side with more room."""
        posture = self._motion.steering.await_state()[1]
        start = self._command()
        offset: Floats = np.eye(len(start))[index] * NUDGE_RAD
        return min((offset, -offset), key=lambda each: self._envelope.excess(start + each, posture).max())

    def _command(self) -> Floats:
        return np.array(self._client.step.joint_target)

    def _apart_rad(self, first: Floats, second: Floats) -> float:
        return float(np.abs(first - second)[~self._grippers.mask].max())

    def _confirm(self, question: str) -> bool:
        answer = self._operator.confirm(question)
        self._motion.need_new_press()
        return answer


def _is_late(finding: Finding) -> bool:
    """Return whether the lag is all that is wrong with a swing."""
    return finding.failure.startswith(_LAGS)


def _speed_rad_s(trace: Trace, index: int) -> float:
    """Return one joint's mean speed over the end of a trace, or zero while the trace is too short to tell."""
    for then_s, then in reversed(trace.measured):
        last_s, last = trace.measured[-1]
        if last_s - then_s >= SPEED_WINDOW_S:
            return abs(float(last[index] - then[index])) / (last_s - then_s)
    return 0.0


def _response(trace: Trace, index: int, period_s: float) -> tuple[float, float]:
    """Return one joint's gain (measured over commanded motion) and its lag in ms.

    The lag leaves out the driver's own ramp of one tick, `period_s`. Both are NaN if the command barely moved.
    """
    (command_s, command), (measured_s, measured) = (
        (np.array([time_s for time_s, _ in rows]), np.array([joints[index] - rows[0][1][index] for _, joints in rows]))
        for rows in (trace.commanded, trace.measured)
    )
    if np.abs(command).max() < NUDGE_RAD / 4:
        return math.nan, math.nan
    lags_s = np.arange(0, TAIL_S, 0.002)
    delayed = np.array([np.interp(measured_s - period_s - lag_s, command_s, command) for lag_s in lags_s])
    overlaps = delayed @ measured
    energies = (delayed**2).sum(axis=1)
    best = int((overlaps**2 / energies).argmax())
    return float(overlaps[best] / energies[best]), float(lags_s[best] * 1e3)
