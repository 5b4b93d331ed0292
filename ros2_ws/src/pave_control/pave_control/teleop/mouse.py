"""A 6-axis mouse, in the layout of ROS's `spacenav` node."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pave_control.teleop.gamepad import without_dead_zone
from pave_core.arrays import Floats
from pave_core.errors import InvalidFrameError

AXES = 6
_FULL_PUSH = 350 / 512
"""What `spacenav` publishes, with its default scale, for a SpaceMouse that is pushed all the way."""


def mouse_rates(axes: Sequence[float], topic: str) -> Floats:
    """Return one arm's rates [6] from -1 to 1: forward, left and up, and then the turns about those axes."""
    values = np.array(axes, np.float64)
    if values.shape != (AXES,) or not np.isfinite(values).all():
        raise InvalidFrameError(f"{topic}: the axes are not {AXES} finite numbers")
    return without_dead_zone((values / _FULL_PUSH).clip(-1, 1))
