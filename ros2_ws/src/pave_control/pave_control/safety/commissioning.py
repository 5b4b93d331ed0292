"""The record of `pave commission`. A policy drives hardware only when every check in it has passed."""

from __future__ import annotations

from pathlib import Path

from pydantic import AwareDatetime, Field

from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.io.files import Model, Stored, key_of, read_json
from pave_core.profile import Profile, joint_names

STOP = "stop"
LOST_LINK = "lost link"
KILLED_DRIVER = "killed driver"


class Check(Model):
    """What one check found."""

    passed: bool
    time: AwareDatetime
    operator: str
    measured: dict[str, float]
    note: str
    """Why the check failed, or what the operator saw."""


class Commissioning(Stored):
    """The contents of `commissioning.json`."""

    wiring: str
    """The `wiring_key` of the profile that was checked."""
    checks: dict[str, Check] = Field(default_factory=dict)

    def missing(self, profile: Profile) -> list[str]:
        """Return the names of the checks that have yet to pass, in order."""
        passed = {name for name, check in self.checks.items() if check.passed}
        return [name for name in check_names(profile) if name not in passed]


def check_names(profile: Profile) -> list[str]:
    """Return the checks' names: one for each state joint, one for each tool's frame, then three ways of stopping."""
    frames = [f"{arm} frame" for arm in profile.arm_names]
    return [*joint_names(profile.state), *frames, STOP, LOST_LINK, KILLED_DRIVER]


def wiring_key(profile: Profile, platform: Platform) -> str:
    """Hash how commands reach the joints. A new task, camera, rate or limit leaves the hash unchanged."""
    state = [(signal.topic, signal.field, signal.names) for signal in profile.state]
    driver = profile.driver and (profile.driver.kind, profile.driver.commands)
    parts: list[object] = [state, driver, profile.grippers, profile.kinematics, platform]
    # These count only where they are used, so that the records of other robots keep their hash.
    if profile.driver and profile.driver.gripper_actions:
        parts.append([(gripper.action, gripper.joint) for gripper in profile.driver.gripper_actions])
    if profile.urdf is not None:
        parts.append([profile.urdf.frame, profile.urdf.skeleton, [arm.tool for arm in profile.urdf.arms.values()]])
    return key_of(*parts)


def objection(path: Path, profile: Profile) -> str:
    """Return why the record at `path` does not let a policy drive this robot, or an empty string if it does."""
    if not path.exists():
        return f"the robot has no commissioning record ({path}); run `pave commission`"
    try:
        record = read_json(Commissioning, path)
    except PaveError as error:
        return str(error)
    if record.wiring != wiring_key(profile, Platform.HARDWARE):
        return f"{path}: made on the twin, or for another driver or other joints; run `pave commission`"
    missing = record.missing(profile)
    return f"{path}: the check {missing[0]!r} has not passed; run `pave commission`" if missing else ""
