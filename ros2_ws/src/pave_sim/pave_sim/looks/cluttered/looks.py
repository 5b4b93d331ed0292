"""What changes from one episode of the cluttered look to the next, and the held-out variations beyond that."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from pave_core.arrays import Floats, Pixels
from pave_sim.engine import mujoco
from pave_sim.looks.cluttered import textures
from pave_sim.looks.cluttered.clutter import Clutter
from pave_sim.looks.variation import Looks, Variation
from pave_sim.task import Task


class _Deviation(NamedTuple):
    """The least and the most that a value deviates, to either side. The held-out range begins beyond the usual one."""

    usual: tuple[float, float]
    held_out: tuple[float, float]

    def draw(self, rng: np.random.Generator, held_out: bool, shape: int | tuple[int, ...]) -> Floats:
        return np.asarray(rng.choice([-1, 1], shape) * rng.uniform(*(self.held_out if held_out else self.usual), shape))


_CAMERA_SHIFT_M = _Deviation(usual=(0, 0.003), held_out=(0.004, 0.007))
_CAMERA_TURN_DEG = _Deviation(usual=(0, 1), held_out=(1.25, 2.25))
_BRIGHTNESS = _Deviation(usual=(0, 0.2), held_out=(0.25, 0.4))
_TINT = _Deviation(usual=(0, 0.05), held_out=(0.06, 0.12))
_LIGHT_SLANT = _Deviation(usual=(0, 0.4), held_out=(0.5, 0.8))
_HELD_OUT_SURFACES = ("stone", "cloth")

_LENS_BLUR_PX = 0.5
_NOISE_LEVELS = 3
"""The noise's standard deviation, in levels of 255. A camera's gamma makes it about the same in light and dark."""
_MID_LEVEL = 128


@cache
def _noise_stock(size: int) -> Pixels:
    """Return noise centred on `_MID_LEVEL`, for images of `size` values to slice. Slicing is quicker than drawing."""
    return np.random.default_rng(0).normal(_MID_LEVEL, _NOISE_LEVELS, size + 2**18).round().astype(np.uint8)


class ClutteredLooks(Looks):
    """The cluttered look: the same lab table in every episode, with clutter, light and cameras as on different days."""

    def __init__(self, model: mujoco.MjModel, task: Task) -> None:
        """Apply the look to `model`, which must have the look's assets, and the clutter's bodies after the task's."""
        textures.paint(model)
        model.geom("table").matid = model.material("wood").id
        model.geom("table").rgba = 1
        robot = model.body_rootid[model.body("chest").id]
        names = [model.body(body).name for body in model.geom_bodyid]
        of_task = (model.body_rootid[model.geom_bodyid] > robot) & ~np.char.startswith(names, "clutter_")
        model.geom_matid[of_task & (model.geom_matid < 0)] = model.material("wear").id
        super().__init__(model)
        self._clutter = Clutter(model, np.flatnonzero(of_task), task.keep_clear_m)
        self.vary(Variation.NONE, 0)

    def vary(self, variation: Variation, seed: int) -> None:
        """Draw an episode's cameras and light. The seed also gives the clutter of each reset, and the noise."""
        self._seed = seed
        self._restore()
        cameras, lights, backgrounds = (np.random.default_rng([seed, 6, part]) for part in range(3))
        held_out = variation in (Variation.CAMERA, Variation.ALL)
        self._move_cameras(
            shift_m=_CAMERA_SHIFT_M.draw(cameras, held_out, (self._model.ncam, 3)),
            turn_rad=np.radians(_CAMERA_TURN_DEG.draw(cameras, held_out, (self._model.ncam, 3))),
        )
        held_out = variation in (Variation.LIGHT, Variation.ALL)
        self._relight(
            gain=(1 + _BRIGHTNESS.draw(lights, held_out, 1)) * (1 + _TINT.draw(lights, held_out, 3)),
            slant=_LIGHT_SLANT.draw(lights, held_out, 2),
        )
        if variation in (Variation.BACKGROUND, Variation.ALL):
            surface = str(backgrounds.choice(_HELD_OUT_SURFACES))
            self._model.geom("table").matid = self._model.material(surface).id
            self._recolour_background(backgrounds)

    def dress(self, data: mujoco.MjData) -> None:
        """Scatter the clutter around the task's objects."""
        mujoco.mj_kinematics(self._model, data)
        self._clutter.scatter(data, np.random.default_rng([self._seed, 6, 3]))

    def develop(self, image: Pixels, camera: int, step: int) -> Pixels:
        """Add a lens's blur and a sensor's noise, which is the same however often a moment is rendered."""
        blurred = cv2.GaussianBlur(image, (3, 3), _LENS_BLUR_PX)
        stock = _noise_stock(image.size)
        start = np.random.default_rng([self._seed, 7, camera, step]).integers(len(stock) - image.size)
        noise = stock[start : start + image.size].reshape(image.shape)
        return np.asarray(cv2.addWeighted(blurred, 1, noise, 1, -_MID_LEVEL), dtype=np.uint8)
