"""Disturbances below the driver. The operator reacts with clean commands, so the data holds recoveries, not noise."""

from __future__ import annotations

import numpy as np

from pave_core.arrays import Floats
from pave_core.robots import s1
from pave_core.robots.s1.kinematics import joints_from_tools, tools_from_joints
from pave_sim.model import TABLE_HEIGHT_M
from pave_sim.task import Layout, Scene
from pave_sim.twin import Twin

_START_BOX_M = (0.36, 0.15, 0.93), (0.52, 0.33, 1.0)
_BLOCK_M = 0.04
"""The height of the objects that `_START_BOX_M` clears. For a taller task, the box is raised."""
_READY_SHARE = 0.25
_REACHING_PUSHES_PER_S = 1.5
_OTHER_PUSHES_PER_S = 0.3
_PUSH_M = 0.018
_PUSH_NS = 100_000_000
_MISHAP_NS = 400_000_000
_LIFT_M = 0.045
_SLIP_AFTER_S = 0.2, 1.4
_LOWEST_PUSHED_M = TABLE_HEIGHT_M + 0.1
"""Below this height a pushed gripper would hit its block."""


def _joints_at(twin: Twin, positions_m: Floats) -> Floats:
    """Return the state joints [16] that put the tools at `positions_m` [2, 3], with their present orientations."""
    joints = twin.joints()
    torso_rad = twin.posture()[: s1.PARTS["torso"]]
    tools = tools_from_joints(joints, torso_rad).reshape(2, 7)
    tools[:, :3] = positions_m
    return joints_from_tools(tools.ravel(), torso_rad, joints, joints, iterations=20)[0]


def scatter_arms(twin: Twin, rng: np.random.Generator) -> None:
    """Reset the twin with its arms at random positions, except in a quarter of the calls, which leave them at `ready`.

    From one fixed start, a tool's position reveals where it is going, and a policy learns that instead of looking.
    """
    if rng.random() > _READY_SHARE:
        positions_m = rng.uniform(*_START_BOX_M, size=(2, 3)) * [[1, 1, 1], [1, -1, 1]]
        positions_m[:, 2] += twin.task.height_m - _BLOCK_M
        twin.reset(twin.layout, _joints_at(twin, positions_m))


def maybe_push(twin: Twin, state: Floats, rate_hz: float, rng: np.random.Generator) -> None:
    """Now and then push an arm sideways, most often as it reaches for its block. Call it once a tick."""
    tools = state.reshape(2, 7)
    opened = tools[:, 6] < s1.GRIPPER_CLOSED / 10
    reaching = opened & (np.abs(tools[:, 1]) > _START_BOX_M[0][1])
    chance = np.where(reaching, _REACHING_PUSHES_PER_S, _OTHER_PUSHES_PER_S) / rate_hz
    pushed = (rng.random(2) < chance) & (tools[:, 2] > _LOWEST_PUSHED_M)
    if twin.task.fragile:
        pushed &= opened
    if pushed.any():
        _push(twin, tools, rng.normal(0, _PUSH_M, (2, 3)) * [1, 1, 0] * pushed[:, None], _PUSH_NS)


def _push(twin: Twin, tools: Floats, shift_m: Floats, duration_ns: int) -> None:
    offset_rad = _joints_at(twin, tools[:, :3] + shift_m) - twin.joints()
    twin.push(offset_rad.reshape(2, 8)[:, :7], duration_ns)


class Mishap:
    """One accident in a rollout: an arm is held off its block as it grasps, or loses the block on its way.

    A good policy seldom fails by itself. Without accidents, neither the critic nor the operator would get to show
    what a mistake costs and how to recover from one.
    """

    def __init__(self, layout: Layout, rate_hz: float, rng: np.random.Generator) -> None:
        self.arm = layout.arms[rng.integers(len(layout.arms))]
        self._at_grasp = rng.random() < 0.5
        self._ticks_held_left = round(rng.uniform(*_SLIP_AFTER_S) * rate_hz)
        self._shift_m = np.zeros((2, 3))
        self._shift_m[self.arm] = *rng.normal(0, _PUSH_M, 2), _LIFT_M
        self._over = False

    def tick(self, twin: Twin, scene: Scene, state: Floats) -> bool:
        """Cause the accident if its moment has come, and return whether it just happened. Call it once a tick."""
        tools = state.reshape(2, 7)
        if self._over:
            return False
        if self._at_grasp:
            if tools[self.arm, 6] > s1.GRIPPER_CLOSED / 20:
                _push(twin, tools, self._shift_m, _MISHAP_NS)
                self._over = True
        elif scene.holding(self.arm):
            self._ticks_held_left -= 1
            if self._ticks_held_left <= 0:
                twin.slip(self.arm, _MISHAP_NS)
                self._over = True
        return self._over
