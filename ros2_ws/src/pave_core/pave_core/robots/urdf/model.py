"""A robot from its URDF, behind the `Kinematics` protocol."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from pave_core.arrays import Floats
from pave_core.errors import choices_hint
from pave_core.robots.kinematics import Arm, Clearances, Solution
from pave_core.robots.limits import Table
from pave_core.robots.rotations import rotation_matrix, rotation_vector
from pave_core.robots.solver import solve_arm
from pave_core.robots.tool_space import PER_ARM
from pave_core.robots.urdf.body import Body
from pave_core.robots.urdf.clearances import UrdfClearances
from pave_core.robots.urdf.document import Document
from pave_core.robots.urdf.settings import Urdf, UrdfArm
from pave_core.robots.urdf.tree import Tree


class _Linkage:
    """One arm of a tree, while all other joints stand still."""

    def __init__(self, tree: Tree, settings: UrdfArm, arm: Arm, inputs: Floats) -> None:
        self._tree = tree
        self._settings = settings
        self._joints = list(arm.joints)
        self._inputs = inputs.copy()

    def move(self, angles: Floats) -> Floats:
        self._inputs[self._joints] = angles
        self._tree.place(self._inputs)
        return self._tree.tool_pose(self._settings)

    def jacobian(self) -> Floats:
        return self._tree.jacobian(self._settings.tool, np.array(self._settings.tool_offset_m))[:, self._joints]


class UrdfKinematics:
    """The `Kinematics` of a robot from a URDF. Only `clearances` and `fingertips_m` need the file and its meshes."""

    def __init__(
        self, urdf: Urdf, state: Sequence[str], posture: Sequence[str], grippers: Mapping[str, tuple[float, float]]
    ) -> None:
        """Take a profile's `urdf`, the names of its state and posture joints, and its `grippers`."""
        self._urdf = urdf
        self._state = list(state)
        self._inputs = [*state, *posture]
        self._grippers = grippers
        self._document = Document(urdf.skeleton, urdf.file or "the profile's URDF")
        self._check_names()
        self._tree = Tree(self._document, urdf, self._inputs)
        self.arms = tuple(self._arm(name, settings) for name, settings in urdf.arms.items())
        self._check_arms()
        unbounded = -np.inf, np.inf
        self.joint_range = np.array(
            [unbounded if name in grippers else self._document.joints[name].range for name in state]
        )
        self._home_rotations = self.tool_poses(np.array(urdf.home), np.zeros(len(posture)))[:, :3, :3]
        self._clearances: dict[tuple[Table | None, float], Clearances] = {}

    def tool_poses(self, joints: Floats, posture: Floats) -> Floats:
        self._tree.place(np.concatenate([joints, posture]))
        return np.array([self._tree.tool_pose(settings) for settings in self._urdf.arms.values()])

    def tools_from_joints(self, joints: Floats, posture: Floats) -> Floats:
        tools = np.zeros((len(self.arms), PER_ARM))
        poses = self.tool_poses(joints, posture)
        for arm, tool, pose, home in zip(self.arms, tools, poses, self._home_rotations, strict=True):
            tool[:3] = pose[:3, 3]
            tool[3:6] = rotation_vector(pose[:3, :3] @ home.T)
            if arm.gripper is not None:
                tool[6] = joints[arm.gripper]
        return tools.ravel()

    def joints_from_tools(
        self, tools: Floats, posture: Floats, start: Floats, rest: Floats, iterations: int = 8
    ) -> Solution:
        joints = np.array(start, np.float64)
        inputs = np.concatenate([start, posture])
        miss_m = miss_rad = 0.0
        for arm, tool, home in zip(self.arms, tools.reshape(-1, PER_ARM), self._home_rotations, strict=True):
            own = list(arm.joints)
            found = solve_arm(
                _Linkage(self._tree, self._urdf.arms[arm.name], arm, inputs),
                position_m=tool[:3],
                rotation=rotation_matrix(tool[3:6]) @ home,
                start=start[own],
                rest=rest[own] if len(own) > 6 else start[own],  # Six joints have no freedom to spare.
                ranges=self.joint_range[own],
                iterations=iterations,
            )
            joints[own] = found.joints
            if arm.gripper is not None:
                joints[arm.gripper] = tool[6]
            miss_m = max(miss_m, found.miss_m)
            miss_rad = max(miss_rad, found.miss_rad)
        return Solution(joints, miss_m, miss_rad)

    def fingertips_m(self, joints: Floats, posture: Floats) -> Floats:
        hands = [self._body.hand(arm) for arm in self.arms]
        self._tree.place(np.concatenate([joints, posture]))
        lowest_m = []
        for hand in hands:
            points_m = np.concatenate([self._tree.vertices_m(hull) for hull in hand])
            lowest_m.append(points_m[points_m[:, 2].argmin()])
        return np.array(lowest_m)

    def clearances(self, table: Table | None, clearance_m: float) -> Clearances:
        if (table, clearance_m) not in self._clearances:
            self._clearances[table, clearance_m] = UrdfClearances(self._body, self.joint_range, table, clearance_m)
        return self._clearances[table, clearance_m]

    @cached_property
    def _body(self) -> Body:
        return Body(self._urdf, self._inputs, self.arms)

    def _check_names(self) -> None:
        document = self._document
        document.check_link(self._urdf.frame, "urdf.frame")
        for name, settings in self._urdf.arms.items():
            document.check_link(settings.tool, f"urdf.arms.{name}.tool")
        movable = [joint.name for joint in document.joints.values() if joint.movable]
        for name in (*self._inputs, *self._urdf.fixed_joints):
            if name not in movable and name not in self._grippers:
                hint = choices_hint(name, movable)
                raise document.error(f"has no movable joint {name!r}, which the profile names; {hint}")

    def _arm(self, name: str, settings: UrdfArm) -> Arm:
        joints = tuple(sorted(index for index in self._tree.movers(settings.tool) if index < len(self._state)))
        if not joints:
            raise self._document.error(f"no state joint moves {settings.tool}, the tool of urdf.arms.{name}")
        if any(self._state[index] in self._grippers for index in joints):
            raise self._document.error(f"a gripper moves the tool {settings.tool}; name a link before the fingers")
        if settings.gripper is None:
            return Arm(name, joints, gripper=None, gripper_ends=(0, 0))
        return Arm(name, joints, self._state.index(settings.gripper), self._grippers[settings.gripper])

    def _check_arms(self) -> None:
        if self._tree.movers(self._urdf.frame):
            raise self._document.error(f"the link {self._urdf.frame} moves, so it cannot be urdf.frame")
        for index, name in enumerate(self._state):
            count = sum(index in arm.joints for arm in self.arms)
            if count != 1 and name not in self._grippers:
                raise self._document.error(
                    f"the state joint {name} moves {'both tools' if count else 'no tool'}; "
                    "each must belong to one arm, so measure this one as part of the posture"
                )
