"""What only the twin knows about an episode."""

from __future__ import annotations

from dataclasses import dataclass

from pave_core.arrays import Bools, Floats


@dataclass(frozen=True)
class Truth:
    """The ground truth of each frame, as the dataset numbers them. It is for measuring labels; no model may read it."""

    work_left_m: Floats
    """Roughly how far the tools still have to travel, before each frame's action [frames]."""
    setback: Bools
    """Whether a mishap, a fumble or a mistake has lost ground that has not been made good yet [frames]."""
    pausing: Bools
    """Whether a human-like demonstrator is holding still [frames]."""
