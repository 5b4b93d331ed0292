"""How late each arm follows its commands, and how old each camera's image is when it arrives."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.optimize import nnls

from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.io.files import Model, Stored
from pave_core.profile import Signal
from pave_core.sensing.images import preprocess_image
from pave_ops.calibration.capture import Capture

_LAGS_S = np.arange(-0.2, 0.601, 0.004)
_LEAST_TRAVEL_RAD = 0.1
_LEAST_IMAGES = 40
_LEAST_FIT = 0.4
_LEAST_PEAK = 0.03
_PEAK_S = 0.15
_HOW = "move each arm in the head's view for half a minute, in short strokes with pauses between"


class CameraDelay(Model):
    """A camera's delay, in two parts. The image that a policy sees is as old as their sum."""

    before_stamp_ms: float
    """The time from an image's exposure to its stamp, by the joints' clock."""
    after_stamp_ms: float
    """The time from an image's stamp to its arrival."""
    fit: float
    """The share of the images' change that the joints' motion explains."""


class Delays(Stored):
    """The contents of `delays.json`."""

    arms_ms: dict[str, float]
    """How late each arm follows its commands, by the arm's state topic."""
    cameras: dict[str, CameraDelay]


def measure_delays(captures: Sequence[Capture]) -> Delays:
    """Measure the delays from ordinary motion. Each is the time shift that makes two streams agree best."""
    profile = captures[0].profile
    arms = [
        signal for signal in profile.state if {signal.prefix + name for name in signal.names} - profile.grippers.keys()
    ]
    return Delays(
        arms_ms={arm.topic: _arm_ms(captures, arm) for arm in arms},
        cameras={name: _camera(captures, name, arms) for name in profile.cameras},
    )


def _arm_ms(captures: Sequence[Capture], arm: Signal) -> float:
    profile = captures[0].profile
    errors = np.zeros(len(_LAGS_S))
    travel_rad = 0.0
    commanded = [signal.prefix + name for signal in profile.action for name in signal.names]
    own = [i for i, name in enumerate(arm.names) if arm.prefix + name in set(commanded) - profile.grippers.keys()]
    if not own:
        raise PaveError(f"profile {profile.name}: no action has the joints of {arm.topic}, so their delay is unknown")
    columns = [commanded.index(arm.prefix + arm.names[i]) for i in own]
    for capture in captures:
        times_s = capture.times_s()
        measured = capture.at([arm], times_s)[:, own]
        travel_rad = max(travel_rad, np.ptp(measured, axis=0).max())
        # The variance leaves out a steady sag under gravity.
        errors += [(measured - capture.at(profile.action, times_s - lag)[:, columns]).var(0).sum() for lag in _LAGS_S]
    if travel_rad < _LEAST_TRAVEL_RAD:
        raise PaveError(f"{captures[0].origin}: {arm.topic} hardly moves; {_HOW}")
    if not 0 < errors.argmin() < len(errors) - 1 or errors.min() > errors.max() / 2:
        raise PaveError(f"{captures[0].origin}: {arm.topic} does not follow its commands; move it by teleoperation")
    return round(1e3 * float(_LAGS_S[errors.argmin()]), 1)


def _camera(captures: Sequence[Capture], name: str, arms: Sequence[Signal]) -> CameraDelay:
    """Estimate a camera's delay by fitting the change in its images to the motion of the joints.

    An image changes while something in it moves, or while the camera does. The fit finds which arm that is.
    """
    shots = [capture.shots(name) for capture in captures]
    parts = [*arms, *captures[0].profile.posture]
    count = sum(map(len, shots))
    if count < _LEAST_IMAGES:
        raise PaveError(f"{captures[0].origin}: has only {count} images of {name}; {_HOW}")
    small = ([cv2.GaussianBlur(preprocess_image(shot.image, 48), (0, 0), 1.5) for shot in own] for own in shots)
    change = np.concatenate([np.abs(np.diff(np.array(own, np.float32), axis=0)).mean((1, 2, 3)) for own in small])
    stamps_s = [np.array([shot.stamp_s for shot in own]) for own in shots]

    def fit(lag_s: float) -> float:
        def travel(part: Signal) -> Floats:
            joints = (capture.at([part], own - lag_s) for capture, own in zip(captures, stamps_s, strict=True))
            return np.concatenate([np.linalg.norm(np.diff(each, axis=0), axis=1) for each in joints])

        # The root keeps one fast stroke from outweighing all starts and stops.
        miss = nnls(np.sqrt(np.column_stack([*map(travel, parts), np.ones(len(change))])), np.sqrt(change))[1]
        return float(1 - miss**2 / max(np.sqrt(change).var() * len(change), 1e-12))

    fits = np.array([fit(lag_s) for lag_s in _LAGS_S])
    best_s = float(_LAGS_S[fits.argmax()])
    if fits.max() < _LEAST_FIT or fits.max() - max(fit(best_s - _PEAK_S), fit(best_s + _PEAK_S)) < _LEAST_PEAK:
        still = "with nothing else moving, and with something to see"
        raise PaveError(f"{captures[0].origin}: the images of {name} do not follow the joints; {_HOW}, {still}")
    transit_s = np.median([shot.arrival_s - shot.stamp_s for own in shots for shot in own])
    return CameraDelay(
        before_stamp_ms=round(1e3 * best_s, 1), after_stamp_ms=round(1e3 * transit_s, 1), fit=round(fits.max(), 2)
    )
