"""Disturbances below the driver. The operator reacts with clean commands, so the data holds recoveries, not noise."""

from __future__ import annotations

import numpy as np

from pave_core import s1
from pave_core.arrays import Floats
from pave_core.kinematics import joints_from_tools, tools_from_joints
from pave_sim.model import TABLE_HEIGHT_M
from pave_sim.twin import Twin

_START_BOX_M = (0.36, 0.15, 0.93), (0.52, 0.33, 1.0)
_READY_SHARE = 0.25
_PUSHES_PER_S = {"reaching": 1.5, "otherwise": 0.3}
_PUSH_M = 0.018
_PUSH_NS = 100_000_000
_LOWEST_PUSHED_M = TABLE_HEIGHT_M + 0.1
"""Below this height a pushed gripper would hit its block."""


def _joints_at(twin: Twin, positions_m: Floats) -> Floats:
    """The state joints [16] that put the tools at `positions_m` [2, 3], turned as they are now."""
    joints, torso_rad = twin.joints(), twin.posture()[: s1.PARTS["torso"]]
    tools = tools_from_joints(joints, torso_rad).reshape(2, 7)
    tools[:, :3] = positions_m
    return joints_from_tools(tools.ravel(), torso_rad, joints, joints, iterations=20)[0]


def scatter_arms(twin: Twin, rng: np.random.Generator) -> None:
    """Mostly start the arms away from `ready`.

    From one fixed start, where a tool is tells where it is going, and a policy learns that instead of looking.
    """
    if rng.random() > _READY_SHARE:
        twin.reset(twin.layout, _joints_at(twin, rng.uniform(*_START_BOX_M, size=(2, 3)) * [[1, 1, 1], [1, -1, 1]]))


def maybe_push(twin: Twin, state: Floats, rate_hz: float, rng: np.random.Generator) -> None:
    """Now and then push an arm sideways, most often as it reaches for its block. Call it once a tick."""
    tools = state.reshape(2, 7)
    reaching = (tools[:, 6] < s1.GRIPPER_CLOSED / 10) & (np.abs(tools[:, 1]) > _START_BOX_M[0][1])
    chance = np.where(reaching, _PUSHES_PER_S["reaching"], _PUSHES_PER_S["otherwise"]) / rate_hz
    pushed = (rng.random(2) < chance) & (tools[:, 2] > _LOWEST_PUSHED_M)
    if pushed.any():
        shift_m = rng.normal(0, _PUSH_M, (2, 3)) * [1, 1, 0] * pushed[:, None]
        offset_rad = _joints_at(twin, tools[:, :3] + shift_m) - twin.joints()
        twin.push(offset_rad.reshape(2, 8)[:, :7], _PUSH_NS)
