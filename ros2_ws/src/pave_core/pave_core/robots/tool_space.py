"""The tool-space vector.

For each arm in turn it holds the tool's position (3, m), its rotation from the home orientation as a rotation vector
(3, rad), and the gripper's joint, or 0 if the arm has none. Both are in the profile's `tool_frame`. Measuring from home
keeps the rotation vector far from its jump at pi.
"""

from __future__ import annotations

from pave_core.arrays import Floats
from pave_core.robots.rotations import rotation_matrix, rotation_vector

PER_ARM = 7


def rotation_parts(size: int) -> list[slice]:
    """Return where the rotation vectors lie in a tool-space vector of this size."""
    return [slice(start + 3, start + 6) for start in range(0, size, PER_ARM)]


def tools_between(start: Floats, end: Floats, share: float) -> Floats:
    """Return the tool-space vector a share of the way from one to another. Rotations take the shortest arc (slerp)."""
    tools = start + share * (end - start)
    for part in rotation_parts(len(tools)):
        first = rotation_matrix(start[part])
        turn = rotation_vector(rotation_matrix(end[part]) @ first.T)
        tools[part] = rotation_vector(rotation_matrix(share * turn) @ first)
    return tools
