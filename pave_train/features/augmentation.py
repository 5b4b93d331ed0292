"""Random changes to a frame's images."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from pave_core.arrays import Pixels
from pave_train.presets.training import Augmentation

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def augment(views: Pixels, cameras: Sequence[str], settings: Augmentation, seed: int) -> Pixels:
    """Return RGB views [views, size, size, 3] with a random crop, rotation and colour change drawn for each.

    The views of cameras with `wrist` in their names change only in colour.
    """
    rng = np.random.default_rng(seed)
    moved = [v if "wrist" in camera else _move(v, settings, rng) for v, camera in zip(views, cameras, strict=True)]
    return np.stack([_recolour(view, settings, rng) for view in moved])


def _move(image: Pixels, settings: Augmentation, rng: np.random.Generator) -> Pixels:
    size_px = len(image)
    zoom = 1 / settings.crop_share
    centre = (size_px - 1) / 2
    angle_deg = rng.uniform(-1, 1) * settings.rotation_deg
    matrix = np.asarray(cv2.getRotationMatrix2D((centre, centre), angle_deg, zoom), np.float64)
    matrix[:, 2] += rng.uniform(-1, 1, 2) * (zoom - 1) * size_px / 2
    return np.asarray(cv2.warpAffine(image, matrix, (size_px, size_px), borderMode=cv2.BORDER_REFLECT), np.uint8)


def _recolour(image: Pixels, settings: Augmentation, rng: np.random.Generator) -> Pixels:
    limits = settings.brightness, settings.contrast, settings.saturation
    brightness, contrast, saturation = (1 + rng.uniform(-1, 1, 3) * limits).tolist()
    rgb = image.astype(np.float32) * brightness
    grey = (rgb @ _LUMA)[..., None]
    rgb = grey + (rgb - grey) * saturation
    return np.asarray((grey.mean() + (rgb - grey.mean()) * contrast).round().clip(0, 255), np.uint8)
