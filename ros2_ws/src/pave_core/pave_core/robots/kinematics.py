"""What the guard, takeovers and observations need to know of a robot's body.

Throughout, `joints` are the profile's state joints and `posture` its posture joints, each in the profile's order.
`tool_space` describes the tool-space vector.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

from pave_core.arrays import Floats
from pave_core.robots.limits import Table


class Arm(NamedTuple):
    """One arm's place among the state joints."""

    name: str
    joints: tuple[int, ...]
    gripper: int | None
    gripper_ends: tuple[float, float]
    """The values that a released and a fully pulled trigger ask of the gripper."""

    @property
    def turns_freely(self) -> bool:
        """Whether the arm has enough joints to give its tool any orientation at a position."""
        return len(self.joints) >= 6


class Solution(NamedTuple):
    """The joints that inverse kinematics found, and how far they leave the tools from their targets."""

    joints: Floats
    miss_m: float
    """The largest distance of a tool from its target."""
    miss_rad: float
    """The largest turn of a tool from its target, among the arms that turn freely."""


class Nearness(NamedTuple):
    """The clearances of one pose, for the guard. An excess is how much nearer two things are than they may be."""

    tools_m: Floats
    """The tools' positions [arms, 3]."""
    self_excess_m: Floats
    """The excess of each of `Clearances.pairs` [pairs]. It is negative where there is room to spare."""
    table_excess_m: Floats
    """The excess over the table of each part in `Clearances.over_table` [parts]."""


class Clearances(Protocol):
    """Measures how near a robot is to itself and to the table."""

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The two parts that each number of `Nearness.self_excess_m` is about, in words."""

    @property
    def over_table(self) -> list[str]:
        """The part that each number of `Nearness.table_excess_m` is about, in words. It is empty without a table."""

    def measure(self, joints: Floats, posture: Floats) -> Nearness:
        """Measure a pose. The result must hold however far the grippers are closed, since they move unchecked."""


class Kinematics(Protocol):
    """A robot with one arm or two. Every pose is in the profile's `tool_frame`."""

    @property
    def arms(self) -> tuple[Arm, ...]:
        """The arms, in the order of the tool-space vector."""

    @property
    def joint_range(self) -> Floats:
        """Each state joint's own lowest and highest value [joints, 2]. A gripper's are infinite."""

    def tool_poses(self, joints: Floats, posture: Floats) -> Floats:
        """Return the tools' poses [arms, 4, 4]."""

    def tools_from_joints(self, joints: Floats, posture: Floats) -> Floats:
        """Return the tool-space vector [7 * arms]."""

    def joints_from_tools(
        self, tools: Floats, posture: Floats, start: Floats, rest: Floats, iterations: int = 8
    ) -> Solution:
        """Solve a tool-space vector within the joint ranges.

        Args:
            tools: The target [7 * arms].
            posture: The posture joints.
            start: The state joints to search from; the solution stays on their branch.
            rest: The state joints toward which spare degrees of freedom drift, so that elbows do not wander.
            iterations: The most steps to take for each arm.
        """

    def fingertips_m(self, joints: Floats, posture: Floats) -> Floats:
        """Return the lowest point of each hand [arms, 3]."""

    def clearances(self, table: Table | None, clearance_m: float) -> Clearances:
        """Prepare to measure poses. The first call may read files, so make it before the control loop starts."""
