"""The names that users' tasks for the twin import from here. Kinematics themselves live in `pave_core.robots`."""

from pave_core.robots.rotations import rotation_matrix, rotation_vector
from pave_core.robots.s1.kinematics import HOME_ROTATION, joints_from_tools, tool_pose, tools_from_joints

__all__ = ["HOME_ROTATION", "joints_from_tools", "rotation_matrix", "rotation_vector", "tool_pose", "tools_from_joints"]
