"""A camera's calibration, in the files that ROS's tools read. `docs/how-to/calibrate.md` describes them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import yaml
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.io.files import Model, Stored, write_text
from pave_core.io.settings import load_settings

MOUNTS = {"head": "head", "left_wrist": "left_tool", "right_wrist": "right_tool"}
"""The link that carries each of the S1's cameras."""


class Matrix(Model):
    """A matrix as ROS's calibration files store it, with its data in row-major order."""

    rows: PositiveInt
    cols: PositiveInt
    data: tuple[float, ...]

    @classmethod
    def of(cls, values: Floats) -> Matrix:
        rows, cols = np.atleast_2d(values).shape
        return cls(rows=rows, cols=cols, data=tuple(values.ravel().tolist()))


class Intrinsics(Stored):
    """A camera's intrinsics, in the format of `camera_calibration_parsers`, which ignores the keys that PAVE adds."""

    image_width: PositiveInt
    image_height: PositiveInt
    camera_name: str
    camera_matrix: Matrix
    distortion_model: Literal["plumb_bob", "rational_polynomial"] = "plumb_bob"
    distortion_coefficients: Matrix
    rectification_matrix: Matrix
    projection_matrix: Matrix
    views: int = 0
    reprojection_error_px: NonNegativeFloat | None = None
    focal_error_percent: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _whole(self) -> Intrinsics:
        for name, size in (("camera_matrix", 9), ("rectification_matrix", 9), ("projection_matrix", 12)):
            if len(getattr(self, name).data) != size:
                raise ValueError(f"{name}: must have {size} numbers")
        if min(self.camera_matrix.data[0], self.camera_matrix.data[4]) <= 0:
            raise ValueError("camera_matrix: its focal lengths must be above 0")
        return self

    @classmethod
    def of(cls, name: str, size_px: tuple[int, int], matrix: Floats, distortion: Floats) -> Intrinsics:
        """Make the intrinsics of a monocular camera from its (width, height), matrix [3, 3] and distortion [5]."""
        return cls(
            image_width=size_px[0],
            image_height=size_px[1],
            camera_name=name,
            camera_matrix=Matrix.of(matrix),
            distortion_coefficients=Matrix.of(distortion),
            rectification_matrix=Matrix.of(np.eye(3)),
            projection_matrix=Matrix.of(np.column_stack([matrix, np.zeros(3)])),
        )


class Mounting(Stored):
    """A camera's pose on its link, as the arguments of `static_transform_publisher`.

    The child is an optical frame: x right, y down, z ahead.
    """

    frame_id: str
    child_frame_id: str
    translation_m: tuple[float, float, float]
    rotation_xyzw: Annotated[tuple[float, ...], Field(min_length=4, max_length=4)]
    reprojection_error_px: NonNegativeFloat | None = None
    position_error_mm: NonNegativeFloat | None = None
    rotation_error_deg: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _unit(self) -> Mounting:
        if abs(np.linalg.norm(self.rotation_xyzw) - 1) > 0.01:
            raise ValueError("rotation_xyzw: is no unit quaternion")
        return self


class Calibrated(NamedTuple):
    """A camera's calibration: its intrinsics, and its mounting, which only the cameras of an S1 have."""

    intrinsics: Intrinsics
    mounting: Mounting | None = None


def plain_name(name: str) -> str:
    """Return a camera's or a task's name in a form that is valid in the name of a file, a frame or a topic."""
    plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    return plain if plain[:1].isalpha() else f"n{plain}"


def optical_frame(camera: str) -> str:
    """Return the name of a camera's optical frame."""
    return f"pave_{plain_name(camera)}_optical"


def _files(folder: Path, camera: str) -> tuple[Path, Path]:
    return folder / f"{plain_name(camera)}.yaml", folder / f"{plain_name(camera)}-mounting.yaml"


def read_cameras(folder: Path, names: Iterable[str]) -> dict[str, Calibrated]:
    """Read the calibrations of the named cameras, leaving out those that have none in the folder."""
    if folder.exists() and not folder.is_dir():
        raise PaveError(f"{folder}: is no folder")
    found = {}
    for name in names:
        intrinsics, mounting = _files(folder, name)
        if intrinsics.exists():
            mounted = load_settings(Mounting, mounting, None, "mounting") if mounting.exists() else None
            found[name] = Calibrated(load_settings(Intrinsics, intrinsics, None, "calibration"), mounted)
    return found


def write_camera(folder: Path, name: str, camera: Calibrated) -> None:
    """Write a camera's calibration files. Earlier ones are kept, with the suffix `.yaml.old`."""
    for path, part in zip(_files(folder, name), camera, strict=True):
        if path.exists():
            path.replace(path.with_suffix(".yaml.old"))
        if part is not None:
            fields = part.model_dump(mode="json", exclude_none=True)
            write_text(path, yaml.safe_dump(fields, sort_keys=False, default_flow_style=None), durable=True)
