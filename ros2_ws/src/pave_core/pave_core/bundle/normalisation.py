"""The affine map between the robot's units and the networks' numbers."""

from __future__ import annotations

import numpy as np
from pydantic import field_validator

from pave_core.arrays import Bools, Floats
from pave_core.io.files import Model

STATE_BOUND = 5.0
MIN_HALF_RANGE = 0.02
"""The smallest half range, in m or rad. Without it, the noise of a joint that never moved would fill the range."""


class Normaliser(Model):
    """Maps each dimension's 1st and 99th percentiles to -1 and 1."""

    centre: tuple[float, ...]
    half_range: tuple[float, ...]
    """The distance from the centre that maps to 1. It is negative where an imported checkpoint's sign is reversed."""
    clips: bool = False
    """Whether normalised values are clipped to [-1, 1].

    This is only for an imported checkpoint that was trained that way: with absolute poses, the extremes are the grasps.
    """

    @field_validator("half_range")
    @classmethod
    def _invertible(cls, half_range: tuple[float, ...]) -> tuple[float, ...]:
        if not all(half_range):
            raise ValueError("none may be 0")
        return half_range

    @classmethod
    def fit(cls, values: Floats) -> Normaliser:
        """Fit a normaliser to `values` [n, dimensions]."""
        low, high = np.percentile(values, [1, 99], axis=0)
        half_range = np.maximum((high - low) / 2, MIN_HALF_RANGE)
        return cls(centre=tuple(((low + high) / 2).tolist()), half_range=tuple(half_range.tolist()))

    def normalise(self, values: Floats) -> Floats:
        """Normalise values [..., dimensions] that are in the robot's units."""
        normalised = self._scaled(values)
        return normalised.clip(-1, 1) if self.clips else normalised

    def restore(self, normalised: Floats) -> Floats:
        """Convert normalised values [..., dimensions] back to the robot's units."""
        return np.asarray(normalised * self.half_range + self.centre)

    def bounded(self, values: Floats) -> tuple[Floats, Bools]:
        """Return states [..., dimensions] normalised and clipped to `STATE_BOUND`, and which rows [...] exceeded it."""
        beyond = (np.abs(self._scaled(values)) > STATE_BOUND).any(axis=-1)
        return self.normalise(values).clip(-STATE_BOUND, STATE_BOUND), np.asarray(beyond)

    def _scaled(self, values: Floats) -> Floats:
        return np.asarray((values - self.centre) / self.half_range)
