"""Offline work: datasets, models, training, labels, export and reports."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pave_train.data.dataset import Dataset

__all__ = ["open_dataset"]


def open_dataset(path: str | Path) -> Dataset:
    """Open a folder that `pave convert` wrote, as a sequence of episodes."""
    from pave_train.data import dataset  # Here, so that importing the package loads neither Arrow nor OpenCV.

    return dataset.open_dataset(path)
