"""The scripted operator of beaker pouring. It plans for the left arm, and mirrors the plan for the right."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from pave_core.arrays import Floats
from pave_core.kinematics import HOME_ROTATION
from pave_core.profile import Profile
from pave_core.robots import s1
from pave_sim.model import PAD_REACH_M, TABLE_HEIGHT_M, ready_tools
from pave_sim.tasks.pouring.scene import NAME, REST_M, Scene

_SPEED_M_S = 0.22
_TURN_RAD_S = 1.2
_GRIPPER_PER_S = 250
_GRIP = 70.0
_EMPTY_GRIP = 62.0
_OPEN_ENOUGH = 15.0
_GRASP_HEIGHT_M = TABLE_HEIGHT_M + 0.05
_CARRY_HEIGHT_M = TABLE_HEIGHT_M + 0.13
_STAND_OFF_M = 0.07
_LIP_M = 0.06
_POUR_RAD = np.radians(108)
_REST_M = np.array(REST_M)
_HEADING_RAD, _DIP_RAD = np.radians(-43), np.radians(20)
"""The gripper's heading and dip as it grasps. From this side, the wrist can roll far enough to pour."""
_AHEAD = np.array([np.cos(_HEADING_RAD), np.sin(_HEADING_RAD), 0])
_POURING_SIDE = np.cross(_AHEAD, [0, 0, 1])
_MIRROR = np.array([1, -1, 1, -1, 1, -1, 1])


class ScriptedPourer:
    """Grasps the red beaker from the side, carries it upright, tips it over the green one, and puts it down."""

    def __init__(self, profile: Profile) -> None:
        self._ready = ready_tools(profile, NAME)
        self._rate_hz = profile.rate_hz
        back = np.sin(_DIP_RAD) * np.array([0, 0, 1]) - np.cos(_DIP_RAD) * _AHEAD
        axes = np.column_stack([-_POURING_SIDE, back, np.cross(-_POURING_SIDE, back)])
        self._grasp = Rotation.from_matrix(axes @ HOME_ROTATION["left"].T)

    def action(self, scene: Scene, state: Floats) -> Floats:
        arm, tool, turn, here = self._own_tool(scene, state)
        goal_m, tilt_rad, gripper = self._goal(scene, tool, turn, here)
        turning = (Rotation.from_rotvec(tilt_rad * _AHEAD) * self._grasp * turn.inv()).as_rotvec()
        turn = Rotation.from_rotvec(_at_most(turning, _TURN_RAD_S / self._rate_hz)) * turn
        position_m = here + _at_most(goal_m - here, _SPEED_M_S / self._rate_hz) - _reach(turn)
        gripper = tool[6] + np.clip(gripper - tool[6], -_GRIPPER_PER_S / self._rate_hz, _GRIPPER_PER_S / self._rate_hz)
        action = self._ready.copy()
        action[arm] = np.array([*position_m, *turn.as_rotvec(), gripper]) * _MIRROR**arm
        return action.ravel()

    def work_left_m(self, scene: Scene, state: Floats) -> float:
        """Return roughly how far the tool still has to travel. A radian of roll counts as a tenth of a metre."""
        arm, _, turn, here = self._own_tool(scene, state)
        source_m, pour_m = self._places(scene)
        turned_m = 0.1 * float((turn * self._grasp.inv()).magnitude())
        holding = scene.holding(arm)
        if not scene.kept:
            return holding * (0.05 + turned_m + _distance(here, [*_REST_M, _GRASP_HEIGHT_M]))
        if not holding:
            return 1.1 + turned_m + _distance(here, source_m)
        return 0.7 + _distance(here, pour_m) - turned_m

    def _own_tool(self, scene: Scene, state: Floats) -> tuple[int, Floats, Rotation, Floats]:
        """Return the working arm, its tool [7], its rotation, and the point between its pads [3].

        The right arm's values are mirrored to the left.
        """
        (arm,) = scene.layout.arms
        tool = state.reshape(2, 7)[arm] * _MIRROR**arm
        turn = Rotation.from_rotvec(tool[3:6])
        return arm, tool, turn, tool[:3] + _reach(turn)

    @staticmethod
    def _places(scene: Scene) -> tuple[Floats, Floats]:
        """Return where the pads grasp [3], and where they are while pouring [3], both mirrored to the left."""
        source_m, target_m = (place * _MIRROR[:3] ** scene.layout.arms[0] for place in (scene.source_m, scene.target_m))
        pour_m = np.array([*target_m[:2], _CARRY_HEIGHT_M]) - _LIP_M * _POURING_SIDE
        return np.array([*source_m[:2], _GRASP_HEIGHT_M]), pour_m

    def _goal(self, scene: Scene, tool: Floats, turn: Rotation, here: Floats) -> tuple[Floats, float, float]:
        """Return where the point between the pads should go [3], the roll in rad, and the gripper's value."""
        (source_m, pour_m) = self._places(scene)
        turned_rad = float((turn * self._grasp.inv()).magnitude())
        aloft = scene.source_m[2] > TABLE_HEIGHT_M + 0.02
        if scene.holding(scene.layout.arms[0]) or (aloft and tool[6] > 2 * _OPEN_ENOUGH):
            if scene.kept:
                over = _distance(here, pour_m) < (0.05 if turned_rad > 0.5 else 0.025)
                return _level_first(here, pour_m), _POUR_RAD * over, _GRIP
            if turned_rad > 0.8:
                return pour_m, 0, _GRIP
            away_m = _distance(here[:2], _REST_M)
            if away_m < 0.03 and scene.source_m[2] < TABLE_HEIGHT_M + 0.004:
                return here, 0, s1.GRIPPER_OPEN
            base_m = here[2] - (scene.source_m[2] - TABLE_HEIGHT_M)
            height_m = min(_CARRY_HEIGHT_M, base_m + 1.5 * max(away_m - 0.015, 0) + 0.1 * max(turned_rad - 0.05, 0))
            return np.array([*_REST_M, height_m]), 0, _GRIP
        if not scene.kept:
            clear = tool[6] < _OPEN_ENOUGH
            return source_m - _STAND_OFF_M * _AHEAD if clear else here, 0, s1.GRIPPER_OPEN
        return self._approach(source_m, here, turned_rad, tool[6])

    @staticmethod
    def _approach(source_m: Floats, here: Floats, turned_rad: float, gripper: float) -> tuple[Floats, float, float]:
        """Return the goal, as `_goal` does, for coming down behind the beaker and then moving forward to grasp it.

        The further the gripper is off its line of approach, the further back it stays.
        """
        offset_m = here - source_m
        if np.linalg.norm(offset_m) < (0.01 if gripper < _OPEN_ENOUGH else 0.02) and gripper < _EMPTY_GRIP:
            return source_m, 0, _GRIP
        if gripper > 2 * _OPEN_ENOUGH:  # A missed grasp: open before trying again.
            return here, 0, s1.GRIPPER_OPEN
        behind_m = -float(offset_m @ _AHEAD)
        off_line_m = float(np.linalg.norm(offset_m + behind_m * _AHEAD)) + 0.05 * turned_rad
        goal_m = source_m - min(_STAND_OFF_M, 2.5 * max(off_line_m - 0.01, 0)) * _AHEAD
        if behind_m < _STAND_OFF_M - 0.015 and offset_m[2] > 0.04:
            goal_m[2] = max(here[2], _CARRY_HEIGHT_M)
        return goal_m, 0, s1.GRIPPER_OPEN


def _reach(turn: Rotation) -> Floats:
    return np.asarray(turn.apply(HOME_ROTATION["left"] @ [0, -PAD_REACH_M, 0]))


def _distance(first: Floats, second: Floats | list[float]) -> float:
    return float(np.linalg.norm(first - np.asarray(second)))


def _at_most(vector: Floats, length: float) -> Floats:
    return vector * min(1, length / max(float(np.linalg.norm(vector)), 1e-9))


def _level_first(here: Floats, goal: Floats) -> Floats:
    """Return a point to head for [3] at the goal's height. The lower `here` is, the less it moves sideways."""
    share = float(np.clip(1 - (goal[2] - here[2]) / 0.07, 0.1, 1))
    return np.array([*(here[:2] + share * (goal[:2] - here[:2])), goal[2]])
