"""The names in a robot's tool space. A profile knows them without loading any model of the robot."""

from __future__ import annotations

from typing import Literal, NamedTuple

from pave_core.robots import s1
from pave_core.robots.urdf.settings import Urdf

KinematicsKind = Literal["s1", "urdf"]


class ToolNaming(NamedTuple):
    """The frame of a robot's poses, and its arms in order."""

    frame: str
    arms: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """One name for each number of the tool-space vector."""
        return tuple(f"{arm}_{part}" for arm in self.arms for part in ("x", "y", "z", "rx", "ry", "rz", "gripper"))


def tool_naming(kind: KinematicsKind | None, urdf: Urdf | None) -> ToolNaming:
    """Return the names for a profile's `kinematics` and `urdf`. They are empty without kinematics."""
    if urdf is not None:
        return ToolNaming(urdf.frame, tuple(urdf.arms))
    return ToolNaming(s1.FRAME, s1.SIDES) if kind == "s1" else ToolNaming("", ())
