"""Textures, generated from fixed seeds. Each is RGB from 0 to 1 [height, width, 3], with a material of its name."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from pave_core.arrays import Floats
from pave_sim.engine import mujoco

_TABLE_PX = (1024, 512)
_SMALL_PX = (128, 128)


def _blotches(rng: np.random.Generator, size_px: tuple[int, int], cells: tuple[int, int]) -> Floats:
    """Return smooth noise [height, width] of about unit spread, with `cells` blotches down and across."""
    return np.asarray(cv2.resize(rng.standard_normal(cells), size_px[::-1], interpolation=cv2.INTER_CUBIC))


def _tinted(shade: Floats, colour: tuple[float, float, float] = (1, 1, 1)) -> Floats:
    return np.asarray(shade[..., None] * np.array(colour))


def _wood(rng: np.random.Generator) -> Floats:
    """Draw a beech top of glued staves, with grain, scratches and the rings that mugs have left."""
    height, width = _TABLE_PX
    staves = np.repeat(np.repeat(rng.standard_normal((4, 16)), height // 4, axis=0), width // 16, axis=1)
    for stave in range(16):
        columns = slice(stave * width // 16, (stave + 1) * width // 16)
        staves[:, columns] = np.roll(staves[:, columns], rng.integers(height), axis=0)
    grain = _blotches(rng, _TABLE_PX, (12, 200))
    marks = np.zeros(_TABLE_PX, np.uint8)
    for _ in range(40):
        start = rng.integers((width, height))
        cv2.line(marks, start.tolist(), (start + rng.integers(-40, 40, 2)).tolist(), (160,), 1, cv2.LINE_AA)
    for _ in range(5):
        cv2.circle(marks, rng.integers((width, height)).tolist(), 34, (200,), 3, cv2.LINE_AA)
    shade = 1 + 0.05 * staves + 0.05 * grain + 0.03 * _blotches(rng, _TABLE_PX, (16, 8)) - 0.2 * marks / 255
    return _tinted(shade, (0.74, 0.62, 0.48))


def _stone(rng: np.random.Generator) -> Floats:
    return _tinted(0.85 + 0.07 * _blotches(rng, _TABLE_PX, (200, 100)) + 0.06 * _blotches(rng, _TABLE_PX, (20, 10)))


def _cloth(rng: np.random.Generator) -> Floats:
    rows, columns = np.indices(_TABLE_PX) // 32 % 2
    return _tinted(0.95 - 0.13 * (rows + columns) + 0.03 * _blotches(rng, _TABLE_PX, (256, 128)))


def _print(rng: np.random.Generator) -> Floats:
    """Draw lines of words on a page."""
    shade = np.ones(_SMALL_PX)
    for row in range(12, 116, 8):
        shade[row : row + 3, 12:116] = np.repeat(np.where(rng.random(26) < 0.75, 0.45, 1), 4)
    return _tinted(shade)


def _wear(rng: np.random.Generator) -> Floats:
    """Draw uneven paint, which darkens a thing's own colour here and there."""
    return _tinted(0.9 + 0.07 * _blotches(rng, _SMALL_PX, (8, 8)) + 0.04 * _blotches(rng, _SMALL_PX, (32, 32)))


class _Texture(NamedTuple):
    draw: Callable[[np.random.Generator], Floats]
    size_px: tuple[int, int]
    kind: str = "2d"


_TEXTURES = {
    "wood": _Texture(_wood, _TABLE_PX),
    "stone": _Texture(_stone, _TABLE_PX),
    "cloth": _Texture(_cloth, _TABLE_PX),
    "print": _Texture(_print, _SMALL_PX),
    "wear": _Texture(_wear, _SMALL_PX, "cube"),
}


def assets_xml() -> str:
    """Return the MuJoCo XML of the materials, with blank textures for `paint` to fill."""
    xml = ""
    for name, texture in _TEXTURES.items():
        height, width = texture.size_px
        xml += f'<texture name="{name}" type="{texture.kind}" builtin="flat" width="{width}" height="{height}"/>'
        xml += f'<material name="{name}" texture="{name}" specular="0"/>'
    return xml


def paint(model: mujoco.MjModel) -> None:
    """Fill a model's textures. A renderer copies them when it is made, so this must come first."""
    for seed, (name, texture) in enumerate(_TEXTURES.items()):
        pixels = (texture.draw(np.random.default_rng(seed)).clip(0, 1) * 255).astype(np.uint8)
        index = model.texture(name).id
        start = model.tex_adr[index]
        size = model.tex_height[index] * model.tex_width[index] * model.tex_nchannel[index]
        # A cube has six faces, and each gets the same picture.
        model.tex_data[start : start + size] = np.resize(pixels, size)
