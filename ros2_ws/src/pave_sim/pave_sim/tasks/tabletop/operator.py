"""The scripted operator of tabletop organization.

Its action depends only on the present scene and the measured tools, so it can take over from any state, and a policy
that sees one frame can imitate it.
"""

from __future__ import annotations

import numpy as np

from pave_core.arrays import Floats
from pave_core.kinematics import HOME_ROTATION, rotation_matrix
from pave_core.profile import Profile
from pave_core.robots import s1
from pave_sim.model import PAD_REACH_M, ready_tools
from pave_sim.tasks.tabletop import scene as tabletop
from pave_sim.tasks.tabletop.scene import REST_HEIGHT_M, Scene

SPEED_M_S = 0.25
_DESCENT_M_S = 0.12
"""The speed of descent onto a block. It is slow enough that a policy gets a second look before it grasps."""
_GRIPPER_SPEED_PER_S = 250
_GRIP = 80.0
"""The gripper's value for a grasp. It closes past the block's width, so that the fingers press."""
_EMPTY_GRIP = 74.0
_OPEN_ENOUGH = 15.0
_CLEARANCE_M = 0.075
_SHARED_ZONE_M = 0.11
"""Half the width of the strip around the mats, which only one arm enters at a time."""


class ScriptedOperator:
    """Fetches both blocks at once, one with each arm. The left arm sets its block down first, then the right."""

    def __init__(self, profile: Profile) -> None:
        self._ready = ready_tools(profile, tabletop.NAME)
        self._step_m = SPEED_M_S / profile.rate_hz
        self._descent_m = _DESCENT_M_S / profile.rate_hz
        self._gripper_step = _GRIPPER_SPEED_PER_S / profile.rate_hz
        self._reach_m = [
            rotation_matrix(ready[3:6]) @ HOME_ROTATION[side] @ [0, -PAD_REACH_M, 0]
            for side, ready in zip(s1.SIDES, self._ready, strict=True)
        ]

    def action(self, scene: Scene, state: Floats) -> Floats:
        """Return the next tool-space action [14], from the measured tool-space state [14]."""
        tools = state.reshape(2, 7)
        action = self._ready.copy()
        for arm, tool in enumerate(tools):
            goal_m, gripper = self._goal(scene, tools, arm)
            shift_m = goal_m - self._grip_point(tools, arm)
            action[arm, :3] = tool[:3] + shift_m * min(1, self._step_m / max(float(np.linalg.norm(shift_m)), 1e-9))
            action[arm, 6] = np.clip(gripper, tool[6] - self._gripper_step, tool[6] + self._gripper_step)
        return action.ravel()

    def work_left_m(self, scene: Scene, state: Floats) -> float:
        """Return roughly how far the tools and blocks still have to travel, as a measure of progress."""
        return sum(self.work_by_arm_m(scene, state))

    def work_by_arm_m(self, scene: Scene, state: Floats) -> tuple[float, float]:
        """Return the left and the right arm's parts of `work_left_m`. A grasp and a release count as 0.1 m each."""
        tools = state.reshape(2, 7)
        return self._work_m(scene, tools, 0), self._work_m(scene, tools, 1)

    def _work_m(self, scene: Scene, tools: Floats, arm: int) -> float:
        if self._placed(scene, arm):
            return 0.0
        block = scene.layout.named_block(s1.SIDES[arm])
        block_m = scene.blocks_m[block]
        work_m = 0.1 + float(np.linalg.norm(block_m[:2] - scene.layout.mats[scene.layout.goals[block]]))
        if not scene.holding(arm):
            work_m += 0.1 + float(np.linalg.norm(block_m - self._grip_point(tools, arm)))
        return work_m

    def _grip_point(self, tools: Floats, arm: int) -> Floats:
        return np.asarray(tools[arm, :3] + self._reach_m[arm])

    @staticmethod
    def _placed(scene: Scene, arm: int) -> bool:
        block = scene.layout.named_block(s1.SIDES[arm])
        return scene.mat_under(block) == scene.layout.goals[block] and not scene.holding(arm)

    def _goal(self, scene: Scene, tools: Floats, arm: int) -> tuple[Floats, float]:
        """Return where the point between one arm's pads should go [3], and the gripper's value."""
        block = scene.layout.named_block(s1.SIDES[arm])
        here = self._grip_point(tools, arm)
        gripper = tools[arm, 6]
        block_m = scene.blocks_m[block]
        park = self._ready[arm, :3] + self._reach_m[arm]
        if self._placed(scene, arm):
            if gripper > 2 * _OPEN_ENOUGH and here[2] < REST_HEIGHT_M + 0.03:
                return here, s1.GRIPPER_OPEN
            return _over(here, park, park[2]), s1.GRIPPER_OPEN

        holding = scene.holding(arm)
        mat = np.array([*scene.layout.mats[scene.layout.goals[block]], REST_HEIGHT_M])
        if self._must_wait(scene, tools, arm) and (holding or abs(block_m[1]) < _SHARED_ZONE_M):
            outward = 1 if arm == 0 else -1
            wait = np.array([here[0], outward * max(outward * here[1], 1.6 * _SHARED_ZONE_M), 0])
            return _over(here, wait, REST_HEIGHT_M + _CLEARANCE_M), _GRIP if holding else s1.GRIPPER_OPEN
        if holding:
            goal = mat + np.array([0, 0, 0.006])
            if np.linalg.norm(here[:2] - goal[:2]) < 0.025 and here[2] < goal[2] + 0.012:
                return goal, s1.GRIPPER_OPEN
            return _over(here, goal, goal[2]), _GRIP

        goal = np.array([block_m[0], block_m[1], max(block_m[2], REST_HEIGHT_M) + 0.003])
        tolerance_m = 0.012 if gripper < _OPEN_ENOUGH else 0.022
        if np.linalg.norm(goal - here) < tolerance_m and gripper < _EMPTY_GRIP:
            return goal, _GRIP
        if gripper > 2 * _OPEN_ENOUGH:  # A missed grasp: rise and open before trying again.
            return np.array([*here[:2], max(here[2], goal[2] + 0.04)]), s1.GRIPPER_OPEN
        approach = _over(here, goal, goal[2])
        approach[2] = max(approach[2], here[2] - self._descent_m)
        return approach, s1.GRIPPER_OPEN

    def _must_wait(self, scene: Scene, tools: Floats, arm: int) -> bool:
        left_y, right_y = (self._grip_point(tools, side)[1] for side in range(2))
        if arm == 0:
            return bool(right_y > -_SHARED_ZONE_M and left_y > _SHARED_ZONE_M)
        if right_y > -_SHARED_ZONE_M and left_y > _SHARED_ZONE_M:
            return False
        return bool(not self._placed(scene, 0) or left_y < 0.6 * _SHARED_ZONE_M)


def _over(here: Floats, goal: Floats, end_height_m: float) -> Floats:
    """Return a point to head for on an arch to `goal`: up clear of the blocks, across, and down to `end_height_m`."""
    across = goal[:2] - here[:2]
    distance_m = float(np.linalg.norm(across))
    cruise_m = max(end_height_m, REST_HEIGHT_M + _CLEARANCE_M)
    height_m = min(cruise_m, end_height_m + 2.5 * max(distance_m - 0.01, 0))
    # The lower the tool is beneath its arch, the less it moves sideways.
    share = float(np.clip(1 - (height_m - here[2]) / 0.05, 0.05, 1))
    return np.array([*(here[:2] + across * share * min(1, 0.06 / max(distance_m, 1e-9))), height_m])
