"""When two robot profiles make the same kind of episode, and when they make the very same one."""

from __future__ import annotations

from typing import Any

from pave_core.errors import PaveError
from pave_core.io.files import key_of
from pave_core.profile import Profile, Signal, joint_names

CONVERTER_VERSION = 2
"""Increase this when conversion would give another result for some bag; episodes are then converted again."""


def _joints(signals: tuple[Signal, ...]) -> list[str]:
    return [name if s.field == "position" else f"{name}.{s.field}" for s in signals for name in joint_names((s,))]


def _meaning(profile: Profile) -> dict[str, object]:
    return {
        "rate_hz": profile.rate_hz,
        "cameras": list(profile.cameras),
        "space": profile.space,
        "state": _joints(profile.state),
        "action": list(profile.action_names),
        "posture": _joints(profile.posture),
        "tools": _tools(profile),
    }


def _tools(profile: Profile) -> str:
    """Say what a URDF's tool-space vector measures. A newly calibrated URDF of the same arm means the same."""
    urdf = profile.portable().urdf
    if urdf is None:
        return ""
    points = " and ".join(f"{arm.tool} + {list(arm.tool_offset_m)}" for arm in urdf.arms.values())
    return f"{points} in {urdf.frame}, turned from {list(urdf.home)}"


def check_compatible(profile: Profile, other: Profile, other_owner: str) -> None:
    """Refuse a profile under which frames mean something else. Topics, ages, tasks and limits may differ."""
    ours = _meaning(profile)
    theirs = _meaning(other)
    for key, value in ours.items():
        if value != theirs[key]:
            raise PaveError(
                f"the profile {profile.name} does not fit {other_owner} profile {other.name}: "
                f"{key} is {value}, not {theirs[key]}"
            )


def conversion_key(profile: Profile) -> str:
    """Hash all that conversion reads from a profile. A new limit or driver leaves the hash, and so episodes, valid."""
    unread: dict[str, Any] = dict.fromkeys(
        ("name", "state_range", "limits", "driver", "grippers", "chassis", "chassis_tolerance"), True
    )
    unread["tasks"] = {"__all__": {"limits", "ready"}}
    return key_of(list(profile.cameras), profile.portable().model_dump(mode="json", exclude=unread))
