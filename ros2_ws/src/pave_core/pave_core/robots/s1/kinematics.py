"""The S1's forward and inverse kinematics.

Its tool-space vector has 14 numbers, for the left arm and then the right, in frame `chassis`. A gripper runs from 0
(open) to 100 (closed).
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pave_core.arrays import Floats
from pave_core.robots import s1
from pave_core.robots.kinematics import Solution
from pave_core.robots.rotations import rotation_matrix, rotation_vector, rpy_matrix
from pave_core.robots.solver import solve_arm


class Chain:
    """A serial chain of links, whose poses follow from its joint angles."""

    def __init__(self, links: Sequence[s1.Link]) -> None:
        at_zero = np.tile(np.eye(4), (len(links), 1, 1))
        for pose, link in zip(at_zero, links, strict=True):
            pose[:3, :3] = rpy_matrix(np.array(link.rpy))
        at_zero[:, :3, 3] = [link.xyz for link in links]
        jointed = np.array([link.jointed for link in links])
        self.jointed = np.flatnonzero(jointed)
        self._joint_of_link = (jointed.cumsum() - 1).clip(0)[:, None, None]
        # A joint turns its link's x and y axes about z, so a link's pose is linear in the angle's cosine and sine.
        self._by_cos = at_zero * jointed[:, None, None] * (1, 1, 0, 0)
        self._by_sin = self._by_cos[..., [1, 0, 2, 3]] * (1, -1, 0, 0)
        self._fixed = at_zero - self._by_cos

    def poses(self, angles_rad: Floats, root: Floats | None = None) -> Floats:
        """Return every link's pose [links, 4, 4], given the pose `root` [4, 4] of the chain's parent.

        Without `root`, the poses are in the parent's frame.
        """
        angles = angles_rad.take(self._joint_of_link)
        links = np.cos(angles) * self._by_cos + np.sin(angles) * self._by_sin + self._fixed
        pose = np.eye(4) if root is None else root
        poses = np.empty(links.shape)
        for link, out in zip(links, poses, strict=True):
            pose = pose.dot(link, out)
        return poses


_TORSO = Chain(s1.TORSO)
_BODY = Chain(s1.TORSO + s1.HEAD)
_ARMS = {side: Chain(links) for side, links in s1.ARMS.items()}


@lru_cache(4)
def _torso_poses(torso_rad: tuple[float, ...]) -> Floats:
    return _TORSO.poses(np.array(torso_rad))


def torso_poses(torso_rad: Floats) -> Floats:
    """Return the poses [links, 4, 4] of `s1.TORSO` in frame `chassis`, from the torso's joints [4].

    The result is cached, because a tick asks for it many times, so do not write to it.
    """
    return _torso_poses(tuple(torso_rad.tolist()))


@lru_cache(4)
def _body_poses(posture_rad: tuple[float, ...]) -> Floats:
    return _BODY.poses(np.array(posture_rad))


def body_poses(posture_rad: Floats) -> Floats:
    """Return the poses [links, 4, 4] of `s1.TORSO` and `s1.HEAD` in frame `chassis`, from the posture joints [6].

    The result is cached, so do not write to it.
    """
    return _body_poses(tuple(posture_rad.tolist()))


def arm_poses(side: str, torso_rad: Floats, arm_rad: Floats) -> Floats:
    """Return an arm's link poses [links, 4, 4] in frame `chassis`, from the torso's joints [4] and the arm's [7]."""
    return _ARMS[side].poses(arm_rad, torso_poses(torso_rad)[-1])


def tool_pose(side: str, torso_rad: Floats, arm_rad: Floats) -> Floats:
    """Return a tool's pose [4, 4] in frame `chassis`, from the torso's joints [4] and the arm's [7]."""
    return np.asarray(arm_poses(side, torso_rad, arm_rad)[-1])


HOME_ROTATION = {side: tool_pose(side, s1.TORSO_HOME, s1.ARM_HOME[side])[:3, :3] for side in s1.SIDES}


def tools_from_joints(joints: Floats, torso_rad: Floats) -> Floats:
    """Return the tool-space vector [14] of the state joints [16], given the torso's joints [4]."""
    tools = np.empty((2, 7))
    for side, arm, tool in zip(s1.SIDES, joints.reshape(2, 8), tools, strict=True):
        pose = tool_pose(side, torso_rad, arm[:7])
        tool[:3] = pose[:3, 3]
        tool[3:6] = rotation_vector(pose[:3, :3] @ HOME_ROTATION[side].T)
        tool[6] = arm[7]
    return tools.ravel()


class _Linkage:
    """An arm on a chest that stands still."""

    def __init__(self, side: str, chest: Floats) -> None:
        self._chain = _ARMS[side]
        self._chest = chest

    def move(self, angles: Floats) -> Floats:
        self._poses = self._chain.poses(angles, self._chest)
        return np.asarray(self._poses[-1])

    def jacobian(self) -> Floats:
        # For so few numbers, plain floats are faster than arrays.
        tool_x, tool_y, tool_z = self._poses[-1, :3, 3].tolist()
        columns = []
        for (a, at_x), (b, at_y), (c, at_z) in self._poses.take(self._chain.jointed, 0)[:, :3, 2:].tolist():
            x = tool_x - at_x
            y = tool_y - at_y
            z = tool_z - at_z
            columns.append((b * z - c * y, c * x - a * z, a * y - b * x, a, b, c))
        return np.array(columns).T


def joints_from_tools(tools: Floats, torso_rad: Floats, start: Floats, rest: Floats, iterations: int = 8) -> Solution:
    """Solve a tool-space vector [14] as `Kinematics.joints_from_tools` does, from the torso's joints [4] alone."""
    chest = torso_poses(torso_rad)[-1]
    joints = np.empty((2, 8))
    miss_m = miss_rad = 0.0
    for i, (side, tool) in enumerate(zip(s1.SIDES, tools.reshape(2, 7), strict=True)):
        own = slice(8 * i, 8 * i + 7)
        rotation = rotation_matrix(tool[3:6]) @ HOME_ROTATION[side]
        arm = _Linkage(side, chest)
        found = solve_arm(arm, tool[:3], rotation, start[own], rest[own], s1.ARM_RANGE[side], iterations)
        joints[i] = *found.joints, tool[6]
        miss_m = max(miss_m, found.miss_m)
        miss_rad = max(miss_rad, found.miss_rad)
    return Solution(joints.ravel(), miss_m, miss_rad)
