"""The mistakes that are planted in the tabletop's demonstrations, to test a critic. Each is a `Mistake`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pave_core.arrays import Floats
from pave_core.robots import s1
from pave_sim.task import Mistake

if TYPE_CHECKING:
    from pave_sim.tasks.tabletop.scene import Layout

_MISS_M = 0.06
_GRIPPER = 6
"""The gripper's column among an arm's seven."""


def missed_grasp(layout: Layout, actions: Floats, arm: int, horizon: int) -> tuple[int, Floats]:
    """Raise the hand before its grasp, so that it closes above the block."""
    spoilt = actions.copy()
    tool = _tool(spoilt, arm)
    grasp, _ = _grasp_and_release(tool)
    start = max(grasp - round(0.6 * horizon), 0)
    tool[start:, 2:3] += _ramp(len(tool) - start, horizon) * _MISS_M
    return start, spoilt


def dropped_block(layout: Layout, actions: Floats, arm: int, horizon: int) -> tuple[int, Floats]:
    """Open the gripper soon after its grasp."""
    spoilt = actions.copy()
    tool = _tool(spoilt, arm)
    grasp, _ = _grasp_and_release(tool)
    start = grasp + 2
    tool[start + horizon // 3 :, _GRIPPER] = s1.GRIPPER_OPEN
    return start, spoilt


def wrong_mat(layout: Layout, actions: Floats, arm: int, horizon: int) -> tuple[int, Floats]:
    """Carry the block to the other mat before it is released."""
    spoilt = actions.copy()
    tool = _tool(spoilt, arm)
    _, release = _grasp_and_release(tool)
    block = layout.named_block(s1.SIDES[arm])
    shift_m = np.subtract(layout.mats[layout.swapped().goals[block]], layout.mats[layout.goals[block]])
    start = release - round(0.8 * horizon)
    tool[start:, :2] += _ramp(len(tool) - start, horizon) * shift_m
    return start, spoilt


MISTAKES: dict[str, Mistake] = {"missed grasp": missed_grasp, "dropped block": dropped_block, "wrong mat": wrong_mat}


def _tool(actions: Floats, arm: int) -> Floats:
    """Return a view [frames, 7] of one arm's columns."""
    return actions[:, 7 * arm : 7 * arm + 7]


def _grasp_and_release(tool: Floats) -> tuple[int, int]:
    """Return the frames at which the gripper first closes, and then opens."""
    closed = tool[:, _GRIPPER] > s1.GRIPPER_CLOSED / 2
    grasp = int(closed.argmax())
    return grasp, grasp + int(closed[grasp:].argmin())


def _ramp(frames: int, horizon: int) -> Floats:
    """Return shares [frames, 1] that rise to 1 within part of a chunk, so that the guard sees no jump."""
    return np.asarray(np.minimum(1, np.arange(1, frames + 1) / (0.4 * horizon))[:, None])
