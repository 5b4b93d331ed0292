"""Whether a policy opens and closes its grippers when the demonstrator did."""

from __future__ import annotations

import numpy as np

from pave_core.arrays import Floats, Ints
from pave_core.profile import Profile
from pave_train.evaluation.offline.record import GripperTiming

_NEVER = -1


def gripper_columns(profile: Profile) -> list[int]:
    """Return the indices of the actions that the profile lists as grippers, or that have `grip` in their name."""
    names = profile.action_names
    return [column for column, name in enumerate(names) if name in profile.grippers or "grip" in name.lower()]


def gripper_timing(last: Floats, recorded: Floats, predicted: Floats, middle: float, rate_hz: float) -> GripperTiming:
    """Compare when one gripper switches in the predicted and in the recorded chunks [n, horizon].

    `last` [n] holds the command before each chunk. The gripper switches at the first step whose command is on the
    other side of `middle` from that one.
    """
    due = _first_switch(last, recorded, middle)
    done = _first_switch(last, predicted, middle)
    both = (due != _NEVER) & (done != _NEVER)
    lags_ms = (done - due)[both] * 1000 / rate_hz
    return GripperTiming(
        switches=int((due != _NEVER).sum()),
        missed=int(((due != _NEVER) & (done == _NEVER)).sum()),
        spurious=int(((due == _NEVER) & (done != _NEVER)).sum()),
        error_ms=float(np.abs(lags_ms).mean()) if both.any() else None,
        lag_ms=float(lags_ms.mean()) if both.any() else None,
    )


def _first_switch(last: Floats, chunks: Floats, middle: float) -> Ints:
    switched = (chunks > middle) != (last[:, None] > middle)
    return np.where(switched.any(axis=1), switched.argmax(axis=1), _NEVER)
