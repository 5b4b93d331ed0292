"""Episode files that this process has mapped, and those whose images it has checked."""

from __future__ import annotations

import os
import time
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from pave_core.errors import reason
from pave_train.data import layout
from pave_train.data.layout import Header

MAX_MAPPED_EPISODES = 256
_CLOCK_TICK_NS = 20_000_000
"""The kernel dates files by a coarse clock, so a file that is younger than this could change and keep its date."""


class Stamp(NamedTuple):
    """The file system metadata that tells one version of a file from the next."""

    device: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


_checked: set[Stamp] = set()
"""The stamps of the files whose images have been checked.

They are never saved, because a disk can corrupt a file and leave its stamp as it was.
"""


def stamp_of(path: Path) -> Stamp | None:
    """Return the stamp of a file as it is now, or None if the file is too young to have one."""
    try:
        found = path.stat()
    except OSError as error:
        raise layout.DamagedEpisodeError(f"{path}: {reason(error)}") from None
    if abs(time.time_ns() - found.st_mtime_ns) < _CLOCK_TICK_NS:
        return None
    return Stamp(
        device=found.st_dev,
        inode=found.st_ino,
        size=found.st_size,
        modified_ns=found.st_mtime_ns,
        changed_ns=found.st_ctime_ns,
    )


def mapped(path: Path, with_images: bool = False) -> tuple[Header, pa.Table]:
    """Map an episode's file, checked against its hashes. Its images may be read only if `with_images`.

    The images are nearly all of a file, so they are hashed only when they are wanted, and once in a process.
    """
    stamp = stamp_of(path)
    header, table = layout.map_episode(path) if stamp is None else _map_once(path, stamp)
    if with_images and stamp not in _checked:
        layout.check_content(path, header, table)
        remember_checked(stamp)
    return header, table


@lru_cache(MAX_MAPPED_EPISODES)
def _map_once(path: Path, stamp: Stamp) -> tuple[Header, pa.Table]:
    header, table, sealed = layout.open_episode(path)
    if not sealed and stamp not in _checked:
        layout.check_unsealed(path, header, table)
        remember_checked(stamp)
    return header, table


def checked_stamp(path: Path) -> Stamp | None:
    """Return a file's stamp, to hand to a worker, if this process has checked its images; otherwise None."""
    try:
        stamp = stamp_of(path)
    except layout.DamagedEpisodeError:
        return None
    return stamp if stamp in _checked else None


def remember_checked(stamp: Stamp | None) -> None:
    """Take a file as sound for as long as it has this stamp."""
    if stamp is not None:
        _checked.add(stamp)


def remember_written(path: Path) -> None:
    """Take a file that this process has just written and hashed as sound, and backdate it so that it has a stamp."""
    dated_ns = time.time_ns() - 2 * _CLOCK_TICK_NS  # So that even a change at this very moment gives another stamp.
    os.utime(path, ns=(dated_ns, dated_ns))
    remember_checked(stamp_of(path))
