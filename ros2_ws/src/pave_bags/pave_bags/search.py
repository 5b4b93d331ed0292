"""Finding the bags under a path."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pave_bags.bag import Bag
from pave_bags.layout import CHECKSUMS, METADATA
from pave_bags.splits import split_of
from pave_bags.storage.readers import storage_files, storage_suffix, visible_entries
from pave_bags.storage.records import Findings
from pave_core.errors import PaveError

MAX_SPLIT_PAUSE_NS = 500_000_000


def find_bags(path: Path, definitions: Sequence[Path] = ()) -> list[Bag]:
    """Return the bag at `path`, or all the bags below it. Hidden files and folders are left out.

    `definitions` are folders of `.msg` files, for the types that a bag does not define. Finding no bag raises
    `PaveError`.
    """
    if not path.exists():
        raise PaveError(f"{path}: no such file or folder")
    if not path.is_dir():
        if storage_suffix(path.name) is None:
            raise PaveError(f"{path}: not a bag; expected a rosbag2 folder or a .mcap, .db3 or .bag file")
        return [Bag(path, (path,), tuple(definitions))]
    bags = list(_search(path, set()))
    if not bags:
        raise PaveError(f"{path}: holds no bag (no .mcap, .db3 or .bag file at any depth)")
    return [replace(bag, definitions=tuple(definitions)) for bag in bags]


def _search(folder: Path, visited: set[Path]) -> Iterator[Bag]:
    real = folder.resolve()
    if real in visited:  # A link can lead back up the tree.
        return
    visited.add(real)
    entries = visible_entries(folder)
    folders = [entry for entry in entries if entry.is_dir()]
    files = storage_files(entries)
    ros1 = [file for file in files if storage_suffix(file.name) == ".bag"]
    ros2 = [file for file in files if file not in ros1]
    described = any(entry.name in (METADATA, CHECKSUMS) for entry in entries)
    named_after_it = {_stem(file) for file in ros2} == {real.name}  # As rosbag2 names them.
    if named_after_it or (described and (ros2 or not (folders or ros1))):
        yield Bag(folder, tuple(ros2))
        ros2 = []
    runs = list(_runs_of_splits(ros2 + ros1))
    yield from (Bag(folder if len(run) == len(files) > 1 else run[0], tuple(run)) for run in runs)
    for child in folders:
        yield from _search(child, visited)


def _stem(file: Path) -> str | None:
    split = split_of(file)
    return None if split is None else split.stem


def _runs_of_splits(files: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield the files in groups, one for each recording.

    By their names alone, run_0.mcap and run_1.mcap could be two splits of one recording or two episodes. They are taken
    for splits only if the second follows the first without a pause.
    """
    span_ns = cache(_span_ns)
    run = list[Path]()
    for file in files:
        try:
            follows = False
            if run and _stem(file) is not None and _stem(file) == _stem(run[-1]):
                (first_ns, end_ns) = span_ns(run[-1])
                (start_ns, _) = span_ns(file)
                # Two short recordings of a simulator both start at zero.
                follows = abs(start_ns - end_ns) <= MAX_SPLIT_PAUSE_NS and start_ns > first_ns
        except (PaveError, OSError, ValueError):
            follows = False  # As a bag of its own, an unreadable or empty file is reported and spoils no other.
        if run and not follows:
            yield run
        run = [*run, file] if follows else [file]
    if run:
        yield run


def _span_ns(file: Path) -> tuple[int, int]:
    times_ns = array("q", (record.arrival_ns for record in Bag(file, (file,)).read(Findings())))
    return min(times_ns), max(times_ns)
