"""Things that lie about on the table. They collide with nothing, so they are kept where nothing would touch them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pave_core.arrays import Floats, Ints
from pave_sim.engine import mujoco
from pave_sim.model import TABLE_HEIGHT_M

_AMONG_M = (0.33, -0.36), (0.66, 0.36)
"""The corners of the area among a task's objects, for things low enough that the hands pass over them."""
_AROUND_M = (0.28, -0.58), (0.84, 0.58)
_REACH_X_M = 0.66
_REACH_Y_M = 0.45
_GRASP_ROOM_M = 0.07
"""An open hand needs this much room around the middle of what it grasps."""
_GAP_M = 0.01
_PRESENT_SHARE = 0.7
_TRIES = 100
_VIVID = 0.3
"""The least spread of a vivid colour's channels. A colour with less is a grey, and has no hue to lend a decoy."""
_SHOWN_GROUP = 0
_HIDDEN_GROUP = 5
_LYING = 'euler="0 1.5708 0"'


class _Thing(NamedTuple):
    """A piece of clutter. It lies along its x axis, and covers a strip of this half length and radius."""

    geoms: tuple[str, ...]
    half_length_m: float
    radius_m: float
    tall: bool = False


_DECOYS = {
    "marker": _Thing(
        (
            f'type="cylinder" size="0.01 0.055" pos="-0.012 0 0.01" {_LYING}',
            f'type="cylinder" size="0.008 0.012" pos="0.055 0 0.01" {_LYING} rgba="0.9 0.9 0.88 1"',
        ),
        half_length_m=0.06,
        radius_m=0.012,
    ),
    "screwdriver": _Thing(
        (
            f'type="capsule" size="0.011 0.035" pos="-0.034 0 0.011" {_LYING}',
            f'type="cylinder" size="0.003 0.035" pos="0.045 0 0.011" {_LYING} rgba="0.7 0.72 0.75 1"',
        ),
        half_length_m=0.07,
        radius_m=0.012,
    ),
}
"""The things that lie among the task's objects. The first geom of each takes the colour of one of those objects."""

# No colour here could make a thing pass for one that an instruction names.
_OTHERS = {
    "page": _Thing(
        ('type="box" size="0.074 0.052 0.0004" pos="0 0 0.0004" material="print" rgba="0.97 0.97 0.94 1"',), 0.04, 0.063
    ),
    "phone": _Thing(('type="box" size="0.072 0.035 0.004" pos="0 0 0.004" rgba="0.07 0.07 0.09 1"',), 0.05, 0.042),
    "ruler": _Thing(('type="box" size="0.1 0.012 0.001" pos="0 0 0.001" rgba="0.72 0.75 0.78 1"',), 0.095, 0.015),
    "tape": _Thing(
        (
            'type="cylinder" size="0.035 0.008" pos="0 0 0.008" rgba="0.85 0.5 0.15 1"',
            'type="cylinder" size="0.022 0.008" pos="0 0 0.0086" rgba="0.35 0.28 0.2 1"',
        ),
        half_length_m=0,
        radius_m=0.035,
    ),
    "pliers": _Thing(
        (
            'type="box" size="0.07 0.005 0.004" pos="-0.02 0.005 0.004" euler="0 0 -0.2" rgba="0.15 0.4 0.45 1"',
            'type="box" size="0.07 0.005 0.004" pos="-0.02 -0.005 0.005" euler="0 0 0.2" rgba="0.15 0.4 0.45 1"',
        ),
        half_length_m=0.07,
        radius_m=0.03,
    ),
    "mug": _Thing(
        (
            'type="cylinder" size="0.04 0.045" pos="0 0 0.045" rgba="0.92 0.9 0.86 1"',
            'type="cylinder" size="0.034 0.001" pos="0 0 0.09" rgba="0.25 0.15 0.08 1"',
            'type="box" size="0.013 0.005 0.025" pos="0.05 0 0.048" rgba="0.92 0.9 0.86 1"',
        ),
        half_length_m=0.025,
        radius_m=0.04,
        tall=True,
    ),
    "carton": _Thing(
        (
            'type="box" size="0.07 0.045 0.035" pos="0 0 0.035" material="wear" rgba="0.62 0.46 0.3 1"',
            'type="box" size="0.03 0.025 0.0005" pos="0.02 0 0.07" material="print" rgba="1 1 1 1"',
        ),
        half_length_m=0.04,
        radius_m=0.055,
        tall=True,
    ),
    "meter": _Thing(
        (
            'type="box" size="0.07 0.036 0.018" pos="0 0 0.018" rgba="0.25 0.27 0.3 1"',
            'type="box" size="0.018 0.027 0.001" pos="0.04 0 0.036" rgba="0.6 0.68 0.6 1"',
            'type="cylinder" size="0.018 0.003" pos="-0.02 0 0.037" rgba="0.08 0.08 0.08 1"',
        ),
        half_length_m=0.045,
        radius_m=0.045,
        tall=True,
    ),
}
_THINGS = _DECOYS | _OTHERS


def bodies_xml() -> str:
    """Return the MuJoCo XML of all clutter, as mocap bodies that only `Clutter` moves."""
    xml = ""
    for name, thing in _THINGS.items():
        geoms = "".join(f'<geom contype="0" conaffinity="0" {geom}/>' for geom in thing.geoms)
        xml += f'<body name="clutter_{name}" mocap="true">{geoms}</body>'
    return xml


class Clutter:
    """Scatters the clutter around a task's objects, in a model that includes `bodies_xml()`."""

    def __init__(self, model: mujoco.MjModel, task_geoms: Ints, keep_clear_m: Sequence[tuple[float, float]]) -> None:
        self._model = model
        self._task_geoms = task_geoms
        self._keep_clear_m = keep_clear_m
        colours = np.unique(model.geom_rgba[task_geoms, :3], axis=0)
        vivid = colours[np.ptp(colours, axis=1) > _VIVID]
        self._colours = vivid if len(vivid) else colours

    def scatter(self, data: mujoco.MjData, rng: np.random.Generator) -> None:
        """Place the decoys and most other things. `data` must hold the poses of the task's geoms."""
        room_m = np.maximum(self._model.geom_rbound[self._task_geoms], _GRASP_ROOM_M)
        taken = np.column_stack([data.geom_xpos[self._task_geoms, :2], room_m])
        taken = np.vstack([taken, *([*point, _GRASP_ROOM_M] for point in self._keep_clear_m)])
        # A task with one colour gives it to both decoys, and one with no objects gives them none.
        colours = np.resize(rng.permutation(self._colours), (len(_DECOYS), 3))
        for name, colour in zip(_DECOYS, colours, strict=True):
            self._model.geom_rgba[self._model.body(f"clutter_{name}").geomadr[0], :3] = colour
        for name, thing in _THINGS.items():
            body = self._model.body(f"clutter_{name}")
            present = name in _DECOYS or rng.random() < _PRESENT_SHARE
            pose = _free_pose(thing, _AMONG_M if name in _DECOYS else _AROUND_M, taken, rng) if present else None
            self._model.geom_group[self._model.geom_bodyid == body.id] = _HIDDEN_GROUP if pose is None else _SHOWN_GROUP
            if pose is not None:
                x_m, y_m, yaw_rad = pose
                data.mocap_pos[body.mocapid[0]] = x_m, y_m, TABLE_HEIGHT_M
                data.mocap_quat[body.mocapid[0]] = np.cos(yaw_rad / 2), 0, 0, np.sin(yaw_rad / 2)
                taken = np.vstack([taken, *([*centre, thing.radius_m] for centre in _centres_m(thing, pose))])


def _centres_m(thing: _Thing, poses: Floats) -> Floats:
    """Return the centres [..., 7, 2] of discs of a thing's radius that cover it, at poses [..., 3] of x, y and yaw."""
    along_m = np.linspace(-thing.half_length_m, thing.half_length_m, 7)[:, None]
    heading = np.stack([np.cos(poses[..., 2]), np.sin(poses[..., 2])], axis=-1)
    return np.asarray(poses[..., None, :2] + along_m * heading[..., None, :])


def _free_pose(
    thing: _Thing, area_m: tuple[tuple[float, float], ...], taken: Floats, rng: np.random.Generator
) -> Floats | None:
    """Return a random pose [3] of x, y and yaw that is on the table and clear of `taken`, or None if none is found.

    `taken` [n, 3] holds the x, y and radius of occupied discs. A tall thing must also be out of the arms' reach.
    """
    poses = rng.uniform((*area_m[0], -np.pi), (*area_m[1], np.pi), (_TRIES, 3))
    centres_m = _centres_m(thing, poses)
    on_table = (centres_m - thing.radius_m > _AROUND_M[0]) & (centres_m + thing.radius_m < _AROUND_M[1])
    allowed = on_table.all(axis=(1, 2))
    if thing.tall:
        out_of_reach = np.asarray((np.abs(centres_m) - thing.radius_m > (_REACH_X_M, _REACH_Y_M)).any(axis=2))
        allowed &= out_of_reach.all(axis=1)
    for index in np.flatnonzero(allowed):
        gaps_m = np.linalg.norm(centres_m[index, :, None] - taken[:, :2], axis=2) - taken[:, 2] - thing.radius_m
        if (gaps_m > _GAP_M).all():
            return np.asarray(poses[index])
    return None
