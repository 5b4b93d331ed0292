"""A profile's grippers, workspace, table and postures, from where the robot was moved."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pave_control.safety.command_layout import limits_of
from pave_control.safety.envelope import Envelope
from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.io.files import validate
from pave_core.profile import Profile, joint_names
from pave_core.robots.registry import kinematics_of
from pave_ops.calibration.capture import SAMPLE_S, Capture

Changes = dict[str, Any]
"""Keys of a profile with their new values. Mappings merge."""

_DWELL_S = 0.5
_DWELL_SHARE = 0.02
_LEAST_GRIPPER_SHARE = 0.5
_LEAST_SIDE_M = 0.05
_TOUCH_M = 0.03
_APART_M = 0.08
_LEVEL_M = 0.008


def changed(profile: Profile, changes: Changes) -> Profile:
    """Return the profile with the changes merged in, validated as a profile's file would be."""

    def merged(old: Changes, new: Changes) -> Changes:
        both = {key: merged(old[key], new[key]) for key in new if isinstance(old.get(key), dict)}
        return old | new | both

    return validate(Profile, merged(profile.model_dump(mode="json"), changes), "the taught profile")


def grippers(captures: Sequence[Capture]) -> Changes:
    """Measure the two ends of each gripper's travel.

    Which end is open stays as the profile has it; `pave commission` checks that.
    """
    profile = captures[0].profile
    found = {}
    if not profile.grippers:
        raise PaveError(f"profile {profile.name}: names no grippers; give each a rough [open, closed] first")
    joints = np.concatenate([capture.at(profile.state, capture.times_s()) for capture in captures])
    for name, (opened, closed) in profile.grippers.items():
        values = joints[:, joint_names(profile.state).index(name)]
        how = "open and close it fully, with nothing in it"
        ends = [values[np.abs(values - end) <= _DWELL_SHARE * np.ptp(values)] for end in (values.min(), values.max())]
        if np.ptp(values) < _LEAST_GRIPPER_SHARE * abs(closed - opened):
            span = f"from {values.min():.3g} to {values.max():.3g}, and the profile has {opened:g} to {closed:g}"
            raise PaveError(f"{captures[0].origin}: {name} only moved {span}; {how}")
        if min(map(len, ends)) * SAMPLE_S < _DWELL_S:
            raise PaveError(f"{captures[0].origin}: {name} did not rest at both ends; {how}, and wait a second at each")
        low, high = (float(f"{np.median(end):.4g}") for end in ends)
        found[name] = [low, high] if opened < closed else [high, low]
    return {"grippers": found}


def workspace(captures: Sequence[Capture]) -> Changes:
    """Measure the workspace, as the box around every position that a tool has reached."""
    kinematics = kinematics_of(captures[0].profile)
    poses = [kinematics.tool_poses(*pose) for capture in captures for pose in _poses(capture, capture.times_s())]
    places_m = np.concatenate(poses)[:, :3, 3]
    sides_m = np.ptp(places_m, axis=0)
    if sides_m.min() < _LEAST_SIDE_M:
        flat = f"the tools spanned only {1e3 * sides_m.min():.0f} mm in {'xyz'[sides_m.argmin()]}"
        raise PaveError(f"{captures[0].origin}: {flat}; move them to the far corners of where they may go")
    low_m = np.floor(places_m.min(0) * 1e3) / 1e3
    high_m = np.ceil(places_m.max(0) * 1e3) / 1e3
    return {"limits": {"workspace_min_m": low_m.tolist(), "workspace_max_m": high_m.tolist()}}


def table(captures: Sequence[Capture]) -> Changes:
    """Measure the table's height, from the lowest places at which the fingertips rested.

    Its edges stay as the profile has them, or get defaults if the profile has no table.
    """
    profile = captures[0].profile
    tips_m = list[Floats]()
    kinematics = kinematics_of(profile)
    for capture in captures:
        resting_s = np.array([time_s for time_s in capture.times_s()[::10] if capture.still(time_s)])
        for joints, fixed in _poses(capture, resting_s):
            tips_m.extend(kinematics.fingertips_m(joints, fixed))
    # An idle hand may hang lower than the table.
    touches_m = max(map(_lowest_places, (tips_m, tips_m[::2], tips_m[1::2])), key=lambda found: min(len(found), 3))
    how = "rest the closed fingertips on the table for a second, at three places a hand's width apart"
    if len(touches_m) < 3:
        raise PaveError(f"{captures[0].origin}: shows {len(touches_m)} touches of the table; {how}")
    spread_m = touches_m[-1][2] - touches_m[0][2]
    if spread_m > _LEVEL_M:
        raise PaveError(
            f"{captures[0].origin}: the touches differ by {1e3 * spread_m:.0f} mm; level the table, and {how}"
        )
    edges = {} if limits_of(profile).table else {"x_m": [0.2, 2], "y_m": [-2, 2]}
    return {"limits": {"table": {"height_m": round(float(touches_m[-1][2]), 3), **edges}}}


def _lowest_places(tips_m: Sequence[Floats]) -> list[Floats]:
    """Return one point [3] for each distinct place that is nearly as low as the lowest, from the lowest up."""
    places_m: list[Floats] = []
    for tip_m in sorted(tips_m, key=lambda each: each[2]):
        if all(np.linalg.norm(tip_m[:2] - at[:2]) > _APART_M and tip_m[2] < at[2] + _TOUCH_M for at in places_m):
            places_m.append(tip_m)
    return places_m


def posture(captures: Sequence[Capture], task: str, seconds: float) -> Changes:
    """Take a task's ready joints and posture from where the robot rests at the end of the last capture.

    A task that the profile does not have yet gets `seconds` as its time limit.
    """
    profile = captures[-1].profile
    (joints, fixed) = final_rest(captures[-1])
    own: Changes = {"ready": joints.round(4).tolist()}
    own["posture"] = dict(zip(joint_names(profile.posture), fixed.round(4).tolist(), strict=True))
    if task not in profile.tasks:
        own["step_limit"] = round(seconds * profile.rate_hz)
    return {"tasks": {task: own}}


def final_rest(capture: Capture) -> tuple[Floats, Floats]:
    """Return the state joints and the posture joints at a capture's end. Raises `PaveError` if they still move."""
    end_s = capture.times_s()[-1:]
    if not capture.still(end_s[0] - 0.25):
        raise PaveError(f"{capture.origin}: the robot still moves at the end; let it rest for a second")
    return capture.at(capture.profile.state, end_s)[0], capture.at(capture.profile.posture, end_s)[0]


def unreachable_starts(profile: Profile) -> list[str]:
    """Return a sentence for each task whose ready joints the guard would refuse."""
    faults = []
    for name, task in profile.tasks.items():
        names = joint_names(profile.posture)
        if profile.limits and task.ready and task.posture.keys() >= set(names):
            envelope = Envelope(profile)
            excess = envelope.excess(np.array(task.ready), np.array([task.posture[joint] for joint in names]))
            if excess.max() > 0:
                faults.append(f"at the start of {name}, {envelope.names[excess.argmax()]}")
    return faults


def _poses(capture: Capture, times_s: Floats) -> list[tuple[Floats, Floats]]:
    """Return the state joints and the posture joints at each time."""
    profile = capture.profile
    return list(zip(capture.at(profile.state, times_s), capture.at(profile.posture, times_s), strict=True))
