"""The section `urdf` of a robot profile. `docs/reference/robot-profile.md` describes each key."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Annotated

from pydantic import Field, model_validator

from pave_core.errors import choices_hint
from pave_core.io.files import Model
from pave_core.robots.limits import Point

Name = Annotated[str, Field(min_length=1)]
ArmName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]
"""An arm's name. It is restricted because it becomes part of a topic's name."""


class UrdfArm(Model):
    """An arm. Its joints are the state joints on the way from the URDF's root to its tool."""

    tool: Name
    """The link that carries the tool."""
    tool_offset_m: Point = (0, 0, 0)
    """The tool's point in that link's frame."""
    gripper: Name | None = None
    """The state joint of the arm's gripper, if it has one."""


class Box(Model):
    """Something on the robot that its URDF leaves out, such as a gripper or a camera."""

    name: Name
    link: Name
    min_m: Point
    max_m: Point
    """`min_m` and `max_m` are two opposite corners of the box, in the link's frame."""

    @model_validator(mode="after")
    def _ordered(self) -> Box:
        if any(low >= high for low, high in zip(self.min_m, self.max_m, strict=True)):
            raise ValueError("each of min_m must be less than the same of max_m")
        return self


class Urdf(Model):
    """Which URDF describes the robot, and which of its links and joints play which role."""

    file: str = ""
    packages: dict[Name, Name] = Field(default_factory=dict)
    """The folder of each package that the meshes name, where ROS does not know it."""
    frame: Name
    """The link in whose frame poses, the workspace and the table are given. Its z must point up."""
    arms: Annotated[dict[ArmName, UrdfArm], Field(min_length=1, max_length=2)]
    home: tuple[float, ...]
    """The state joints at which each tool's rotation is zero."""
    fixed_joints: dict[Name, float] = Field(default_factory=dict)
    """The values of movable joints that are neither measured nor commanded."""
    boxes: tuple[Box, ...] = ()
    may_touch: tuple[tuple[Name, Name], ...] = ()
    """Pairs of links or boxes that the guard does not keep apart."""
    skeleton: str = ""
    """The file's links and joints, without shapes. Loading fills it in, so that bags and datasets need no file."""

    @model_validator(mode="after")
    def _sides(self) -> Urdf:
        if len(self.arms) == 2 and tuple(self.arms) != ("left", "right"):
            raise ValueError("arms: two arms must be named left and right, in that order, as the gamepad names them")
        return self

    def check_fits(self, state: Sequence[str], grippers: Collection[str]) -> None:
        """Raise `ValueError` unless these settings fit a profile's state joints and grippers."""
        if len(self.home) != len(state):
            raise ValueError(f"urdf.home: has {len(self.home)} values for {len(state)} state joints")
        named = [arm.gripper for arm in self.arms.values() if arm.gripper is not None]
        for gripper in named:
            if gripper not in grippers:
                raise ValueError(f"urdf.arms: {gripper} is not among the grippers; {choices_hint(gripper, grippers)}")
        for gripper in grippers:
            if named.count(gripper) != 1:
                raise ValueError(f"urdf.arms: exactly one arm must have the gripper {gripper}")

    def portable(self) -> Urdf:
        """Return only what decides the tool-space vector, which is the same on every computer."""
        return self.model_copy(update={"file": "", "packages": {}, "boxes": (), "may_touch": ()})
