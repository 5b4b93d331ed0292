"""Finding the bags under a path."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from pave_core.bag_layout import CHECKSUMS, METADATA
from pave_core.errors import PaveError
from pave_train.bags.bag import Bag, storage_suffix
from pave_train.bags.records import Findings

MAX_SPLIT_PAUSE_NS = 500_000_000
_ROS1_TIME = re.compile(r"_?\d{4}(?:-\d\d){5}$")
"""`rosbag record` names each split after its own start."""
_SPLIT_NAME = re.compile(r"(.+)_\d+\.(?:mcap|db3|bag)(?:\.zstd|\.active)?")


def find_bags(path: Path, definitions: Sequence[Path] = ()) -> list[Bag]:
    """The bag that `path` is, or all the bags below it. Hidden files and folders are left out."""
    if not path.exists():
        raise PaveError(f"{path}: no such file or folder")
    if not path.is_dir():
        if storage_suffix(path.name) is None:
            raise PaveError(f"{path}: not a bag; expected a rosbag2 folder or a .mcap, .db3 or .bag file")
        return [Bag(path, (path,), tuple(definitions))]
    if not (bags := list(_search(path, set()))):
        raise PaveError(f"{path}: holds no bag (no .mcap, .db3 or .bag file at any depth)")
    return [replace(bag, definitions=tuple(definitions)) for bag in bags]


def _search(folder: Path, visited: set[Path]) -> Iterator[Bag]:
    if (real := folder.resolve()) in visited:  # A link can lead back up the tree.
        return
    visited.add(real)
    entries = sorted((entry for entry in folder.iterdir() if not entry.name.startswith(".")), key=_natural_order)
    folders = [entry for entry in entries if entry.is_dir()]
    files = [entry for entry in entries if storage_suffix(entry.name) and entry.is_file()]
    # Playing a compressed bag leaves the plain file beside the compressed one.
    files = [file for file in files if not (file.suffix == ".zstd" and file.with_suffix("").is_file())]
    described = any(entry.name in (METADATA, CHECKSUMS) for entry in entries)
    if (described and (files or not folders)) or _splits_of_one_bag(real.name, files):
        yield Bag(folder, tuple(files))
    else:
        yield from (Bag(file, (file,)) for file in files)
    for child in folders:
        yield from _search(child, visited)


def _natural_order(path: Path) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", path.name))]


def _splits_of_one_bag(folder_name: str, files: Sequence[Path]) -> bool:
    stems = {_ROS1_TIME.sub("", match[1]) if (match := _SPLIT_NAME.fullmatch(file.name)) else None for file in files}
    if len(stems) != 1 or None in stems:
        return False
    if stems == {folder_name} and storage_suffix(files[0].name) != ".bag":  # As rosbag2 names them.
        return True
    # By their names, run_0.mcap and run_1.mcap may as well be two episodes. Splits follow on without a pause.
    try:
        spans_ns = pairwise(map(_span_ns, files))
        return len(files) > 1 and all(_follows(a, b) for a, b in spans_ns)
    except (PaveError, OSError, ValueError):
        return False  # Taken singly, the unreadable or empty file is named and costs no other.


def _follows(first_ns: tuple[int, int], second_ns: tuple[int, int]) -> bool:
    """Two short recordings of a simulator, which both start at zero, do not."""
    return abs(second_ns[0] - first_ns[1]) <= MAX_SPLIT_PAUSE_NS and second_ns[0] > first_ns[0]


def _span_ns(file: Path) -> tuple[int, int]:
    times_ns = array("q", (record.arrival_ns for record in Bag(file, (file,)).read(Findings())))
    return min(times_ns), max(times_ns)
