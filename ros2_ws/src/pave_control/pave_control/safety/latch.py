"""What the controller keeps on disk, so that a restart clears no stop and drops no load."""

from __future__ import annotations

import numpy as np

from pave_control.safety.command_layout import Grippers
from pave_core.arrays import Floats
from pave_core.io.files import Model, Stored


class Grip(Model):
    """The grippers' last command, and where they were measured under it."""

    commanded: tuple[float, ...] = ()
    measured: tuple[float, ...] = ()

    @classmethod
    def of(cls, command: Floats, joints: Floats, grippers: Grippers) -> Grip:
        """Take the grip from commanded and measured state joints.

        The measurement is quantised, so that noise causes no writes.
        """
        grain = grippers.near / 2
        measured = (joints[grippers.mask] / grain).round() * grain
        return cls(commanded=command[grippers.mask].tolist(), measured=measured.tolist())

    def keeping(self, joints: Floats, grippers: Grippers) -> Floats:
        """Return the state joints to arm at.

        A gripper that was squeezing, and has not opened since, goes on squeezing.
        """
        joints = joints.copy()
        if len(self.commanded) == len(self.measured) == grippers.mask.sum():
            now = joints[grippers.mask]
            closing = np.sign(grippers.closed - grippers.opened)
            squeezing = (closing * (self.commanded - now) > 0) & (closing * (now - grippers.opened) > grippers.near)
            not_opened = closing * (now - self.measured) > -grippers.near
            joints[grippers.mask] = np.where(squeezing & not_opened, self.commanded, now)
        return joints


class Latch(Stored):
    """The contents of `latch.json`."""

    armed: bool = False
    """Whether the robot is armed. It is written before the robot can move, so it survives a sudden crash."""
    stop_cause: str = ""
    episode_id: str = ""
    grip: Grip = Grip()


class DamagedLatch(Latch):
    """The stand-in for a latch file that cannot be read, and that may have held a stop."""
