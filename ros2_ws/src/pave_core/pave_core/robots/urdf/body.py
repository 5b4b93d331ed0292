"""All that a robot could touch something with: its URDF's collision shapes, and the profile's boxes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pave_core.errors import PaveError, choices_hint
from pave_core.robots.kinematics import Arm
from pave_core.robots.urdf.document import Document
from pave_core.robots.urdf.settings import Urdf
from pave_core.robots.urdf.shapes import collision_hulls, corners_m, outermost_m
from pave_core.robots.urdf.tree import Hull, Tree

_FINGER_POSITIONS = 9
"""How many values of a gripper, from open to closed, the hull of each finger encloses."""


class Body:
    """A robot's convex hulls. No gripper moves them: a finger's encloses its whole travel, and is fixed to the hand."""

    def __init__(self, urdf: Urdf, inputs: Sequence[str], arms: Sequence[Arm]) -> None:
        """Read the URDF and its meshes, or raise `PaveError`. `inputs` are as for a `Tree`."""
        if not urdf.file:
            raise PaveError("the guard needs the robot's shapes; set urdf.file in the profile")
        self.urdf = urdf
        self.inputs = inputs
        self.document = Document.read(Path(urdf.file))
        if self.document.skeleton() != urdf.skeleton:
            raise self.document.error("its joints have changed since the profile was loaded")
        self._arms = arms
        self._tree = Tree(self.document, urdf, inputs)
        hulls = collision_hulls(self.document, urdf.packages)
        for box in urdf.boxes:
            self.document.check_link(box.link, f"the box {box.name}")
            hulls.append(Hull(box.name, box.link, corners_m(box.min_m, box.max_m)))
        self.hulls = [self._swept(hull) for hull in hulls]
        self._check_covered()
        self._check_may_touch()

    def arm_joints(self, link: str) -> frozenset[int]:
        """Return the indices of the arm joints that move a link."""
        return self._tree.movers(link) & {joint for arm in self._arms for joint in arm.joints}

    def hand(self, arm: Arm) -> list[Hull]:
        """Return the hulls beyond an arm's last joint."""
        return [hull for hull in self.hulls if self.arm_joints(hull.link) == set(arm.joints)]

    def in_hand(self, link: str) -> bool:
        """Return whether a link lies beyond the last joint of an arm."""
        return any(self.arm_joints(link) == set(arm.joints) for arm in self._arms)

    def _swept(self, hull: Hull) -> Hull:
        for arm in self._arms:
            if arm.gripper is not None and arm.gripper in self._tree.movers(hull.link):
                parents = (joint.parent for joint in self.document.chain(hull.link))
                palm = next(link for link in parents if arm.gripper not in self._tree.movers(link))
                inputs = np.zeros(len(self.inputs))
                points_m = []
                for value in np.linspace(*arm.gripper_ends, _FINGER_POSITIONS):
                    inputs[arm.gripper] = value
                    self._tree.place(inputs)
                    points_m.append(self._tree.vertices_m(hull, palm))
                return Hull(hull.name, palm, outermost_m(np.concatenate(points_m)))
        return hull

    def _check_covered(self) -> None:
        """Refuse a robot with a part that the guard would be blind to."""
        remedy = "add one there, or a box under urdf.boxes"
        covered = {self.arm_joints(hull.link) for hull in self.hulls}
        tools = [settings.tool for settings in self.urdf.arms.values()]
        for link, element in self.document.links.items():
            is_solid = element.find("visual") is not None or link in tools
            if is_solid and self.arm_joints(link) not in covered:
                raise self.document.error(f"the link {link} has no <collision>, nor has any fixed to it; {remedy}")
        boxed = {self.arm_joints(box.link) for box in self.urdf.boxes}
        movable = [joint.name for joint in self.document.joints.values() if joint.movable]
        for arm in self._arms:
            gripper = self.urdf.arms[arm.name].gripper
            if gripper is not None and gripper not in movable and frozenset(arm.joints) not in boxed:
                raise self.document.error(
                    f"has no movable joint {gripper!r}, so the guard would not know the gripper's shape; "
                    "add the gripper to the URDF, or a box around it under urdf.boxes"
                )

    def _check_may_touch(self) -> None:
        names = {hull.name for hull in self.hulls}
        for pair in self.urdf.may_touch:
            for name in pair:
                if name not in names:
                    hint = choices_hint(name, names)
                    raise self.document.error(f"has no link with a shape named {name!r}, for urdf.may_touch; {hint}")
