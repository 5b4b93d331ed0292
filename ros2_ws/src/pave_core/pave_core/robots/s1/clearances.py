"""How near the S1 is to itself and to the table, by capsules around its links."""

from __future__ import annotations

from itertools import product

import numpy as np

from pave_core.arrays import Floats
from pave_core.robots import s1
from pave_core.robots.kinematics import Nearness
from pave_core.robots.limits import Table
from pave_core.robots.s1.kinematics import arm_poses, body_poses

_A3 = 3
_A4 = 4
_A7 = 7
_TOOL = 8
_ORIGIN = (0, 0, 0)
# Capsules around the vendor's collision shapes: two ends, each a link and a point in it, and a radius in m.
# The three that make the fingers enclose them however far they are closed.
_ARM = (
    ("upper arm", (_A3, (0, 0, 0.08)), (_A4, _ORIGIN), 0.06),
    ("forearm", (_A4, _ORIGIN), (_A7, _ORIGIN), 0.06),
    ("wrist", (_A7, _ORIGIN), (_TOOL, (0, 0.04, 0)), 0.035),
    ("wrist camera", (_TOOL, (0.01, 0.058, 0.03)), (_TOOL, (0.01, 0.058, 0.044)), 0.03),
    ("gripper", (_TOOL, (-0.042, 0.016, 0)), (_TOOL, (-0.042, -0.046, 0)), 0.02),
    ("gripper", (_TOOL, (0.042, 0.016, 0)), (_TOOL, (0.042, -0.046, 0)), 0.02),
    ("gripper", (_TOOL, (0, 0.016, 0)), (_TOOL, (0, -0.06, 0)), 0.026),
)
_BODY = (
    ("torso", (1, _ORIGIN), (2, _ORIGIN), 0.1),
    ("torso", (2, _ORIGIN), (3, _ORIGIN), 0.12),
    ("torso", (3, _ORIGIN), (5, (0, 0, -0.03)), 0.1),
    ("head", (7, _ORIGIN), (7, (0, -0.15, 0)), 0.125),
)
_ABOVE_THE_HAND = 4
"""How many of an arm's first capsules must keep the clearance from the table. The fingertips may touch it."""
_FINGERTIPS = [
    (x, y, z) for half, y in ((0.057, -0.051), (0.012, -0.07)) for x in (-half, half) for z in (-0.014, 0.014)
]
"""The fingertips' corners in the tool's frame, in m: four with the gripper open, and then four with it closed."""
_EDGE_M = 0.015
"""The table is taken to be this much wider, since its edge could pass between the points that are measured."""


def fingertip_corners_m(tool: Floats, closed: float) -> Floats:
    """Return the fingertips' corners [4, 3] in frame `chassis`.

    `tool` is the tool's pose [4, 4], and `closed` runs from 0 (open) to 1 (closed).
    """
    opened, shut = np.split(np.array(_FINGERTIPS), 2)
    return np.asarray((opened + np.clip(closed, 0, 1) * (shut - opened)) @ tool[:3, :3].T + tool[:3, 3])


class S1Clearances:
    """The S1's implementation of `Clearances`."""

    def __init__(self, table: Table | None, clearance_m: float) -> None:
        self._table = table
        links_in_arm = len(s1.ARMS["left"])
        left, right, body = (
            [
                (f"the {owner}{name}", [(link + i * links_in_arm, xyz) for link, xyz in ends], r)
                for name, *ends, r in part
            ]
            for i, (owner, part) in enumerate((("left ", _ARM), ("right ", _ARM), ("", _BODY)))
        )
        points: list[tuple[int, tuple[float, ...]]] = []

        def index(point: tuple[int, tuple[float, ...]]) -> int:
            if point not in points:
                points.append(point)
            return points.index(point)

        # The upper arms grow from the body, so their own joints' ranges must keep them out of it.
        pairs = [*product(left, right), *product(left[1:] + right[1:], body)]
        self._pair_ends = [np.array([[index(end) for end in pair[i][1]] for pair in pairs]) for i in range(2)]
        self._pair_room_m = np.array([a[2] + b[2] + clearance_m for a, b in pairs])
        over_table = []
        for i, (side, arm) in enumerate(zip(s1.SIDES, (left, right), strict=True)):
            over_table += [(name, ends, radius_m + clearance_m) for name, ends, radius_m in arm[:_ABOVE_THE_HAND]]
            tool = _TOOL + i * links_in_arm
            edges = [[(tool, (x, y, z)), (tool, (x, 0.02, z))] for x, y, z in _FINGERTIPS]
            over_table += [(f"the {side} gripper", ends, 0) for ends in edges]
        self._table_ends = np.array([[index(end) for end in ends] for _, ends, _ in over_table])
        self._table_room_m = np.array([room_m for _, _, room_m in over_table])
        self._links = np.array([p[0] for p in points])
        self._points = np.array([(*p[1], 1.0) for p in points])
        self.pairs = [(a[0], b[0]) for a, b in pairs]
        self.over_table = [name for name, _, _ in over_table] if table else []

    def measure(self, joints: Floats, posture: Floats) -> Nearness:
        torso_rad = posture[: s1.PARTS["torso"]]
        poses = [arm_poses(side, torso_rad, arm[:7]) for side, arm in zip(s1.SIDES, joints.reshape(2, 8), strict=True)]
        all_poses = np.concatenate([*poses, body_poses(posture)])
        points_m = np.einsum("nij,nj->ni", all_poses[self._links, :3], self._points)
        tools_m = np.array([arm[_TOOL, :3, 3] for arm in poses])
        first, second = (points_m[ends] for ends in self._pair_ends)
        return Nearness(tools_m, self._pair_room_m - _segment_distances(first, second), self._table_excess(points_m))

    def _table_excess(self, points_m: Floats) -> Floats:
        table = self._table
        if table is None:
            return np.empty(0)
        ends_m = points_m[self._table_ends]
        # A forearm can meet the table's edge between its ends.
        along_m = ends_m[:, :1] + np.linspace(0, 1, 7)[:, None] * (ends_m[:, 1:] - ends_m[:, :1])
        low = table.x_m[0] - _EDGE_M, table.y_m[0] - _EDGE_M, -np.inf
        high = table.x_m[1] + _EDGE_M, table.y_m[1] + _EDGE_M, table.height_m
        beyond_m = np.maximum(low - along_m, along_m - high)
        distance_m = np.linalg.norm(beyond_m.clip(0), axis=2) + beyond_m.max(axis=2).clip(None, 0)
        return np.asarray(self._table_room_m - distance_m.min(axis=1))


def _segment_distances(first: Floats, second: Floats) -> Floats:
    """Return the distance [n] between each pair of segments, given as [n, 2 ends, 3]. No segment may be a point."""
    u = first[:, 1] - first[:, 0]
    v = second[:, 1] - second[:, 0]
    w = first[:, 0] - second[:, 0]
    uu, uv, vv, uw, vw = (np.einsum("ni,ni->n", a, b) for a, b in ((u, u), (u, v), (v, v), (u, w), (v, w)))
    on_first = ((uv * vw - vv * uw) / np.maximum(uu * vv - uv * uv, 1e-12)).clip(0, 1)
    on_second = ((uv * on_first + vw) / vv).clip(0, 1)
    on_first = ((uv * on_second - uw) / uu).clip(0, 1)
    return np.asarray(np.linalg.norm(w + on_first[:, None] * u - on_second[:, None] * v, axis=1))
