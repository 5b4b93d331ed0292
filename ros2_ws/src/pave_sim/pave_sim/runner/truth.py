"""What only the twin knows about an episode."""

from __future__ import annotations

from dataclasses import dataclass

from pave_core.arrays import Bools, Floats


@dataclass(frozen=True)
class Truth:
    """One value for each frame, as the dataset numbers them. It measures labels, and no model may read it."""

    work_left_m: Floats
    """[frames] Roughly how far the tools still have to travel, before the frame's action."""
    setback: Bools
    """[frames] A mishap, a fumble or a mistake has lost ground, and that has not been made good yet."""
    pausing: Bools
    """[frames] A human-like demonstrator holds still."""
