"""Rotations as matrices and as rotation vectors."""

from __future__ import annotations

import cv2
import numpy as np

from pave_core.arrays import Floats


def rotation_matrix(rotation_vector: Floats) -> Floats:
    """Convert a rotation vector [3], in rad, to a matrix [3, 3].

    This runs on every tick, and OpenCV's routine takes a twentieth of the time of SciPy's.
    """
    return np.asarray(cv2.Rodrigues(np.asarray(rotation_vector, dtype=np.float64))[0])


def rotation_vector(matrix: Floats) -> Floats:
    """Convert a rotation matrix [3, 3] to a rotation vector [3], in rad."""
    return np.asarray(cv2.Rodrigues(np.ascontiguousarray(matrix, dtype=np.float64))[0], np.float64).ravel()


def rpy_matrix(rpy_rad: Floats) -> Floats:
    """Return Rz(yaw) Ry(pitch) Rx(roll) [3, 3], which is how a URDF means its roll, pitch and yaw [3]."""
    roll, pitch, yaw = map(rotation_matrix, np.diag(rpy_rad))
    return np.asarray(yaw @ pitch @ roll)
