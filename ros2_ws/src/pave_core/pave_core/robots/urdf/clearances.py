"""How near a robot's hulls are to each other and to the table."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import mujoco
import numpy as np

from pave_core.arrays import Floats
from pave_core.robots.kinematics import Nearness
from pave_core.robots.limits import Table
from pave_core.robots.urdf.body import Body
from pave_core.robots.urdf.shapes import corners_m
from pave_core.robots.urdf.tree import Hull, Tree

_HORIZON_M = 0.05
"""Pairs with this much more room than they need are not measured exactly. They count as having just that much."""
_TABLE_DEPTH_M = 3
_BUILT_NEAR_M = 0.01
_SAMPLED_POSES = 64

_Pair = tuple[int, int]
"""Two indices of hulls."""


class UrdfClearances:
    """The `Clearances` of a robot from a URDF. The hands may touch the table; all else keeps the clearance.

    Three kinds of pair are not kept apart: parts with at most one arm joint between them, which that joint's range must
    protect; parts that are built within a centimetre of each other in every pose; and the profile's `may_touch`.
    """

    def __init__(self, body: Body, joint_range: Floats, table: Table | None, clearance_m: float) -> None:
        self._body = body
        self._reach_m = max(clearance_m, _BUILT_NEAR_M) + _HORIZON_M
        hulls = list(body.hulls)
        if table is not None:
            low_m = table.x_m[0], table.y_m[0], table.height_m - _TABLE_DEPTH_M
            high_m = table.x_m[1], table.y_m[1], table.height_m
            hulls.append(Hull("table", body.urdf.frame, corners_m(low_m, high_m)))
        self._tree = Tree(body.document, body.urdf, body.inputs, hulls)

        poses = _sampled_poses(joint_range, len(body.inputs))
        apart = self._pairs_to_keep_apart(poses)
        over_table = self._pairs_with_table(poses) if table is not None else []
        self.pairs = [(hulls[first].name, hulls[second].name) for first, second in apart]
        self.over_table = [hulls[first].name for first, _ in over_table]
        table_room_m = [0 if body.in_hand(hulls[first].link) else clearance_m for first, _ in over_table]
        self._room_m = np.array([clearance_m] * len(apart) + table_room_m, np.float64)
        self._geoms = self._geoms_of([*apart, *over_table])

    def measure(self, joints: Floats, posture: Floats) -> Nearness:
        self._tree.place(np.concatenate([joints, posture]))
        tools_m = np.array([self._tree.tool_pose(arm)[:3, 3] for arm in self._body.urdf.arms.values()])
        excess_m = self._room_m - self._distances_m(self._geoms)
        return Nearness(tools_m, excess_m[: len(self.pairs)], excess_m[len(self.pairs) :])

    def _pairs_to_keep_apart(self, poses: Floats) -> list[_Pair]:
        hulls = self._body.hulls
        joints = [self._body.arm_joints(hull.link) for hull in hulls]
        allowed = {frozenset(pair) for pair in self._body.urdf.may_touch}
        pairs = [
            (later, earlier)
            for earlier, later in combinations(range(len(hulls)), 2)
            if len(joints[earlier] ^ joints[later]) > 1 and {hulls[earlier].name, hulls[later].name} not in allowed
        ]
        return self._ever_apart(pairs, poses)

    def _pairs_with_table(self, poses: Floats) -> list[_Pair]:
        table = len(self._body.hulls)
        counts = [len(self._body.arm_joints(hull.link)) for hull in self._body.hulls]
        # A first link may turn just above the table that the arm stands on. No other is excused, however near.
        first_links = [(index, table) for index, count in enumerate(counts) if count == 1]
        others = [(index, table) for index, count in enumerate(counts) if count > 1]
        return self._ever_apart(first_links, poses) + others

    def _ever_apart(self, pairs: Sequence[_Pair], poses: Floats) -> list[_Pair]:
        geoms = self._geoms_of(pairs)
        always_near = np.ones(len(pairs), bool)
        for pose in poses:
            self._tree.place(pose)
            always_near[always_near] = self._distances_m(geoms[always_near]) < _BUILT_NEAR_M
        return [pair for pair, near in zip(pairs, always_near, strict=True) if not near]

    def _geoms_of(self, pairs: Sequence[_Pair]) -> np.ndarray:
        return np.asarray(self._tree.hull_geoms[np.array(pairs, int).reshape(-1, 2)])

    def _distances_m(self, geoms: np.ndarray) -> Floats:
        """Return the distance within each pair of geoms [n, 2]. It is negative where they overlap."""
        model = self._tree.model
        data = self._tree.data
        centres_m = data.geom_xpos[geoms]
        least_m = np.linalg.norm(centres_m[:, 0] - centres_m[:, 1], axis=1) - model.geom_rbound[geoms].sum(axis=1)
        near = least_m < self._reach_m
        distances_m = np.full(len(geoms), self._reach_m)
        distances_m[near] = [
            mujoco.mj_geomDistance(model, data, first, second, self._reach_m, None)
            for first, second in geoms[near].tolist()
        ]
        return distances_m


def _sampled_poses(joint_range: Floats, inputs: int) -> Floats:
    """Return the same poses [n, inputs] at every call, within the joints' ranges. Posture joints take any angle."""
    ranges = np.tile([-np.pi, np.pi], (inputs, 1))
    ranges[: len(joint_range)] = np.where(np.isfinite(joint_range), joint_range, ranges[: len(joint_range)])
    return np.random.default_rng(0).uniform(ranges[:, 0], ranges[:, 1], (_SAMPLED_POSES, inputs))
