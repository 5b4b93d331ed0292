"""Detecting the missing parts of a split bag from the numbers in its file names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pave_bags.layout import METADATA
from pave_bags.storage.records import Findings

_SPLIT_NAME = re.compile(r"(.+)_(\d+)(\.(?:mcap|db3|bag))(?:\.zstd|\.active)?")
_ROS1_TIME = re.compile(r"_?\d{4}(?:-\d\d){5}$")
"""The start time that `rosbag record` puts in the name of each split."""
_MAX_SPLITS = 10_000
"""The largest split number. A larger number in a name is taken for a date or the like."""


class Split(NamedTuple):
    """The parts of a file's name such as `run_3.mcap`."""

    stem: str
    """What the splits of one recording have in common."""
    number: int
    suffix: str

    def sibling(self, number: int) -> str:
        """Return the file name of the split with another number."""
        return f"{self.stem}_{number}{self.suffix}"


def split_of(file: Path) -> Split | None:
    """Parse a file's name as that of a split, or return None if the file is not numbered."""
    match = _SPLIT_NAME.fullmatch(file.name)
    if match is None:
        return None
    return Split(_ROS1_TIME.sub("", match[1]), int(match[2]), match[3])


def check_splits(path: Path, files: Sequence[Path], findings: Findings, described: bool) -> None:
    """Add a part that is surely missing to the losses, and one that may be to the notes.

    Args:
        path: The bag's folder, or one of its files.
        files: The files that were read.
        findings: Where to add them.
        described: Whether the bag has metadata, by whose count of messages a loss would show.
    """
    splits = [split_of(file) for file in files]
    first = splits[0]
    numbers = {split.number for split in splits if split is not None and first and split.stem == first.stem}
    if first is None or len(numbers) != len(files) or max(numbers) > _MAX_SPLITS:
        return
    folder = files[0].resolve().parent
    as_rosbag2_names_them = first.stem == folder.name
    missing = [number for number in range(max(numbers)) if number not in numbers]
    if path.is_dir() and as_rosbag2_names_them:
        if missing:
            more = f", as are {len(missing) - 1} more parts" if len(missing) > 1 else ""
            findings.losses.append(f"{first.sibling(missing[0])} is missing{more}")
        elif len(files) > 1 and not described:
            findings.notes[f"it has no {METADATA}, so parts after {files[-1].name} may be missing"] = None
        return
    if described or files[0].stem == folder.name:
        return
    beside = {split.number for split in map(split_of, folder.iterdir()) if split and split.stem == first.stem}
    holes = [number for number in missing if number > first.number]
    if holes:
        findings.losses.append(f"{first.sibling(holes[0])} is missing")
    elif as_rosbag2_names_them and beside != numbers:
        findings.notes[f"it is 1 of {len(beside)} parts of a split bag; name the folder to read them all"] = None
    elif first.number > 0 and first.number - 1 not in beside:
        findings.notes[f"if it is part of a split bag, {first.sibling(first.number - 1)} is missing"] = None
