"""Changes of camera, light and background that no training sees. They alter the pictures, and never the physics."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from pave_core.arrays import Floats, Pixels
from pave_core.episode import Word
from pave_sim.engine import mujoco

_CAMERA_SHIFT_M = 0.005
_CAMERA_TURN_RAD = np.radians(2)
_BRIGHTNESS = (0.6, 1.3)
_TINT = 0.12
_LIGHT_SLANT = 0.7
_BACKGROUND_GREY = (0.25, 0.85)
_BACKGROUND_TINT = 0.12
_CHANGED = ("cam_pos", "cam_quat", "light_dir", "light_diffuse", "geom_rgba", "geom_matid")


class Variation(Word):
    """The part of the scene's appearance that differs from training."""

    NONE = "none"
    CAMERA = "camera"
    LIGHT = "light"
    BACKGROUND = "background"
    ALL = "all"


class Looks:
    """The plain look of a model, and its variations. Another look is a subclass."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        self._usual = {name: getattr(model, name).copy() for name in _CHANGED}
        self._lamp = model.vis.headlight.ambient.copy(), model.vis.headlight.diffuse.copy()

    def vary(self, variation: Variation, seed: int) -> None:
        """Draw an episode's cameras, light and background. Call it before the episode's reset.

        Each part has its own random stream, so a seed gives the same light, say, under `LIGHT` and under `ALL`.
        """
        self._restore()
        cameras, lights, backgrounds = (np.random.default_rng([seed, 3, part]) for part in range(3))
        if variation in (Variation.CAMERA, Variation.ALL):
            self._move_cameras(
                shift_m=cameras.uniform(-1, 1, (self._model.ncam, 3)) * _CAMERA_SHIFT_M,
                turn_rad=cameras.uniform(-1, 1, (self._model.ncam, 3)) * _CAMERA_TURN_RAD,
            )
        if variation in (Variation.LIGHT, Variation.ALL):
            self._relight(
                gain=lights.uniform(*_BRIGHTNESS) * (1 + lights.uniform(-_TINT, _TINT, 3)),
                slant=lights.uniform(-_LIGHT_SLANT, _LIGHT_SLANT, 2),
            )
        if variation in (Variation.BACKGROUND, Variation.ALL):
            self._recolour_background(backgrounds)

    def dress(self, data: mujoco.MjData) -> None:
        """Add the look's own things, just after the task's objects have been placed. The plain look adds nothing."""

    def develop(self, image: Pixels, camera: int, step: int) -> Pixels:
        """Return a rendered RGB image with the camera's flaws added. The plain look returns it unchanged.

        `camera` is the camera's id in the model, and `step` is the physics step at which the image was rendered.
        """
        return image

    def _restore(self) -> None:
        for name, values in self._usual.items():
            getattr(self._model, name)[:] = values
        lamp = self._model.vis.headlight
        lamp.ambient[:], lamp.diffuse[:] = self._lamp

    def _move_cameras(self, shift_m: Floats, turn_rad: Floats) -> None:
        """Move each camera by its row of `shift_m` and its rotation vector in `turn_rad`, both [cameras, 3]."""
        self._model.cam_pos[:] += shift_m
        turned = Rotation.from_quat(np.roll(self._model.cam_quat, -1, 1)) * Rotation.from_rotvec(turn_rad)
        self._model.cam_quat[:] = np.roll(turned.as_quat(), 1, 1)

    def _relight(self, gain: Floats, slant: Floats) -> None:
        """Scale the RGB colour of every light by `gain` [3], and tilt the ceiling light by `slant` [2] in x and y."""
        lamp = self._model.vis.headlight
        for colour in (lamp.ambient, lamp.diffuse, self._model.light_diffuse):
            colour[:] *= gain
        direction = np.array([*slant, -1])
        self._model.light_dir[:] = direction / np.linalg.norm(direction)

    def _recolour_background(self, rng: np.random.Generator) -> None:
        for name in ("table", "floor"):
            tint = rng.uniform(-_BACKGROUND_TINT, _BACKGROUND_TINT, 3)
            self._model.geom(name).rgba[:3] = rng.uniform(*_BACKGROUND_GREY) + tint
