"""The affine map between the robot's units and the networks' numbers."""

from __future__ import annotations

import numpy as np
from pydantic import PositiveFloat

from pave_core.arrays import Bools, Floats
from pave_core.files import Model

STATE_BOUND = 5.0
MIN_HALF_RANGE = 0.02
"""In m or rad. Without a floor, the noise of a joint that never moved would fill the whole range."""


class Normaliser(Model):
    """Maps each dimension's 1st and 99th percentiles to -1 and 1."""

    centre: tuple[float, ...]
    half_range: tuple[PositiveFloat, ...]

    @classmethod
    def fit(cls, values: Floats) -> Normaliser:
        """Fit to rows [n, dimensions]."""
        low, high = np.percentile(values, [1, 99], axis=0)
        half_range = np.maximum((high - low) / 2, MIN_HALF_RANGE)
        return cls(centre=tuple(((low + high) / 2).tolist()), half_range=tuple(half_range.tolist()))

    def normalise(self, values: Floats) -> Floats:
        """Never clips: with absolute poses, the extremes are the grasps."""
        return np.asarray((values - self.centre) / self.half_range)

    def restore(self, normalised: Floats) -> Floats:
        """The inverse of `normalise`."""
        return np.asarray(normalised * self.half_range + self.centre)

    def bounded(self, values: Floats) -> tuple[Floats, Bools]:
        """Normalise a state input within the bound, and flag each row [...] that passed it."""
        normalised = self.normalise(values)
        return normalised.clip(-STATE_BOUND, STATE_BOUND), np.asarray((np.abs(normalised) > STATE_BOUND).any(axis=-1))
