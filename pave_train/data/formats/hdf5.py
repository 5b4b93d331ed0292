"""Finding and reading HDF5 files, whatever their layout."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pave_core.arrays import Floats
from pave_core.errors import PaveError, choices_hint
from pave_train.data.convert.ticks.timeline import MAX_FRAMES
from pave_train.data.formats.extras import optional

_SUFFIXES = (".hdf5", ".h5")
_MAX_ROWS = 10 * MAX_FRAMES

Group = Any
"""A file, group or dataset of h5py, which is an optional import."""


def find_hdf5(path: Path) -> list[Path]:
    """Return `path` if it is an HDF5 file, or the HDF5 files at any depth below it if it is a folder."""
    files = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
    return [file for file in files if file.suffix.lower() in _SUFFIXES and file.is_file()]


@contextmanager
def opened(path: Path) -> Iterator[Group]:
    """Open an HDF5 file for reading, and raise `PaveError` if it is damaged.

    Damage shows only as a file is read, so I/O errors in the block count too.
    """
    try:
        with optional("h5py").File(path, "r") as file:
            yield file
    except (OSError, RuntimeError) as error:
        raise PaveError(f"not a sound HDF5 file ({error})") from None


def member(group: Group, key: str) -> Group:
    """Return a dataset or group, or raise `PaveError` if it is missing."""
    if key not in group:
        folder, _, name = key.rpartition("/")
        beside = group.get(folder, ()) if folder else group
        raise PaveError(f"not the expected layout: no {group.name.rstrip('/')}/{key}; {choices_hint(name, beside)}")
    return group[key]


def numbers_in(group: Group, key: str, rows: int | None, columns: int) -> Floats:
    """Read a numeric dataset as [rows, columns], refusing another shape. If `rows` is None, accept up to the limit."""
    data = member(group, key)
    shape = getattr(data, "shape", None) or (0,)
    if shape[0] > _MAX_ROWS:
        raise PaveError(f"{data.name}: has {shape[0]} rows, more than the limit of {_MAX_ROWS}")
    if rows not in (None, shape[0]) or np.prod(shape) != shape[0] * columns or data.dtype.kind not in "fiu":
        raise PaveError(f"{data.name}: has the shape {shape}, but should be {rows or 'N'} rows of {columns} numbers")
    return np.asarray(data[()], np.float64).reshape(shape[0], columns)
