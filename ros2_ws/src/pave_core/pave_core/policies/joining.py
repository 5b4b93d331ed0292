"""Joining the chunk of a policy that knows nothing of committed actions to those that are already running."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from pave_core.arrays import Floats
from pave_core.profile import Profile
from pave_core.robots.tool_space import rotation_parts


def rotation_columns(profile: Profile) -> list[slice]:
    """Return where the profile's action holds rotation vectors."""
    return rotation_parts(profile.action_size) if profile.space == "tool" else []


def join_chunk(chunk: Floats, committed: Floats, blend_rows: int, rotations: Sequence[slice] = ()) -> Floats:
    """Return a chunk [H, A] that starts with `committed` [d, A], and goes over to `chunk` [H, A] without a jump.

    Both start at the moment observed, so their rows d - 1 are for the same tick. The gap between those two is added to
    the rows that follow, and fades evenly to nothing in `blend_rows`, or by the chunk's end. So the new chunk keeps its
    own speed, and no step grows by more than the gap over `blend_rows + 1`. Rotations fade along the shortest arc.
    """
    delay = len(committed)
    if not delay:
        return chunk
    last = committed[-1]
    ahead = chunk[delay:]
    fading = min(blend_rows, len(ahead))
    weights = np.linspace(1, 0, fading + 2)[1:-1, None]
    blended = ahead[:fading] + weights * (last - chunk[delay - 1])
    # A gripper that is closed, and that the new chunk closes only now, would otherwise be sent beyond its travel.
    asked = np.vstack([last, ahead])
    blended = blended.clip(asked.min(axis=0), asked.max(axis=0))
    for columns in rotations if fading else ():
        gap = _rotation(last[columns]) * _rotation(chunk[delay - 1, columns]).inv()
        turned = _rotation(weights * gap.as_rotvec()) * _rotation(ahead[:fading, columns])
        blended[:, columns] = turned.as_rotvec()
    return np.vstack([committed, blended, ahead[fading:]])


def _rotation(vectors: Floats) -> Rotation:
    """Return the rotations of a copy of these vectors. SciPy needs a writable array, and a message's is read-only."""
    return Rotation.from_rotvec(np.array(vectors))
