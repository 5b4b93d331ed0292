"""Copying closed bags into a workspace. A bag appears there only once verified, and is never overwritten."""

from __future__ import annotations

import shutil
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pave_bags.checksums import Checksums
from pave_bags.layout import CHECKSUMS, DISCARD_MARK, METADATA
from pave_bags.search import find_bags
from pave_bags.storage.readers import storage_suffix
from pave_core.errors import PaveError
from pave_core.io.files import file_digest, read_json, sync
from pave_core.io.progress import track
from pave_train.data.convert.bag_messages import profile_in
from pave_train.data.sync.rsync import Remote

INCOMING = ".incoming"

Names = list[PurePosixPath]


@dataclass
class Synced:
    """What became of each bag, by its path below the robot's folder."""

    copied: list[str] = field(default_factory=list)
    known: list[str] = field(default_factory=list)
    unclosed: list[str] = field(default_factory=list)
    """The bags that are still being recorded, or were cut and not yet recovered. They stay on the robot."""
    pruned: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    safety_log: str = ""
    """The path of the safety log's local copy."""


def sync_bags(remote: Remote, local: Path, prune: bool) -> Synced:
    """Copy the closed bags of `remote` into the folder `local`. With `prune`, delete verified ones from the robot."""
    local.mkdir(parents=True, exist_ok=True)
    incoming = local / INCOMING
    result = Synced()
    closed, marks = _survey(_files_elsewhere(remote, local), result)
    new = {bag: names for bag, names in closed.items() if not (local / bag).exists()}
    known = {bag: names for bag, names in closed.items() if bag not in new}
    # A name may have been used again for another recording.
    present = [name for names in known.values() for name in names if name not in marks and (local / name).exists()]
    other = remote.differing(remote.differing(present, local, quickly=True), local)
    for bag in [bag for bag, names in known.items() if other.intersection(names)]:
        result.failed[str(bag)] = f"{local / bag} differs from the robot's; move it away, and sync again"
        del known[bag]
    result.known = sorted(map(str, known))
    # Checksums come a moment after the metadata, and an episode can be discarded even after it was pruned.
    later = {*(name for names in known.values() for name in names), *(m for m in marks if m.parent not in closed)}
    late = {name: [name] for name in later if (local / name.parent).is_dir() and not (local / name).exists()}
    # A mark is the one file that changes: when its discard is undone, or made again.
    copied_marks = [mark for mark in marks if mark in later and (local / mark).exists()]
    late |= {mark: [mark] for mark in remote.differing(copied_marks, local)}
    wanted = new | late
    if wanted:
        try:
            remote.fetch((name for names in wanted.values() for name in names), incoming)
        except PaveError as error:  # What did arrive is verified below.
            result.failed[str(remote)] = str(error).removeprefix(f"{remote}: ")
        faults = _faults(remote, incoming, wanted)
        result.failed |= {str(bag): fault for bag, fault in faults.items()}
        for bag in sorted(wanted.keys() - faults.keys()):
            _settle(incoming, local, bag, wanted[bag])
            if bag in new:
                result.copied.append(str(bag))
    if not result.failed:
        shutil.rmtree(incoming, ignore_errors=True)
    if prune:
        _prune(remote, local, closed, result)
    return result


def _prune(remote: Remote, local: Path, closed: dict[PurePosixPath, Names], result: Synced) -> None:
    here = {bag: names for bag, names in closed.items() if (local / bag).exists() and str(bag) not in result.failed}
    faults = _faults(remote, local, here)
    result.failed |= {str(bag): f"not pruned: {fault}" for bag, fault in faults.items()}
    # The operator can still discard the last episode, and the recorder needs its folder for the mark.
    own = [bag for bag, names in closed.items() if bag / CHECKSUMS in names]
    spared = {max(own, key=lambda bag: bag.name, default=None), *faults}
    spared |= {bag for bag in here.keys() - {*own} if _still_closing(local / bag)}
    safe = sorted(here.keys() - spared)
    if safe:
        remote.delete(name for bag in safe for name in here[bag])
        result.pruned = list(map(str, safe))


def _still_closing(without_checksums: Path) -> bool:
    """Return whether PAVE recorded a bag, whose checksums are then still to come. An unreadable bag counts too."""
    try:
        return any(profile_in(bag) is not None for bag in find_bags(without_checksums))
    except (PaveError, OSError):
        return True


def _files_elsewhere(remote: Remote, local: Path) -> Names:
    """List the robot's files, except hidden ones, and refuse a remote folder that is or holds the local one.

    Pruning such a folder would delete the only copy.
    """
    with tempfile.NamedTemporaryFile(prefix=".sync-", dir=local) as token:
        files = remote.files()
    if any(file.name == Path(token.name).name for file in files):
        raise PaveError(f"{remote}: is, or holds, the folder {local} that it would be copied to")
    return [file for file in files if not any(part.startswith(".") for part in file.parts)]


def _survey(files: Names, result: Synced) -> tuple[dict[PurePosixPath, Names], Names]:
    """Return the files of each closed bag, and every discard mark. Record the other bags in `result`."""
    folders = defaultdict[PurePosixPath, Names](list)
    closed = {}
    for file in files:
        if storage_suffix(file.name) != ".bag":
            folders[file.parent].append(file)
        elif file.suffix == ".active":  # ROS 1 renames a bag when it closes.
            result.unclosed.append(str(file))
        else:
            closed[file] = [file]
    for folder, names in sorted(folders.items()):
        if not any(storage_suffix(name.name) for name in names):
            continue
        if not folder.parts:
            result.failed[str(names[0])] = "not in a folder of its own; name the folder that holds the bags' folders"
        elif folder / CHECKSUMS in names or folder / METADATA in names:
            closed[folder] = names
        else:
            result.unclosed.append(str(folder))
    return closed, [file for file in files if file.name == DISCARD_MARK]


def _faults(remote: Remote, root: Path, bags: dict[PurePosixPath, Names]) -> dict[PurePosixPath, str]:
    """Return, by bag, why its copy under `root` is not sound. It must equal the robot's, and match its checksums."""
    if not bags:
        return {}
    differing = remote.differing((name for names in bags.values() for name in names), root)
    faults = {}
    for bag, names in track(bags.items(), "Verifying bags", len(bags)):
        try:
            wrong = [name for name in names if name in differing or not (root / name).is_file()]
            if wrong:
                raise PaveError(f"{wrong[0].name} here differs from the robot's")
            if bag / CHECKSUMS in names:
                for name, digest in read_json(Checksums, root / bag / CHECKSUMS).sha256.items():
                    if storage_suffix(name) and (bag / name not in names or file_digest(root / bag / name) != digest):
                        raise PaveError(f"{name} does not match its checksum; it was damaged on the robot")
        except (PaveError, OSError) as error:
            faults[bag] = str(error)
    return faults


def _settle(incoming: Path, local: Path, bag: PurePosixPath, names: Names) -> None:
    """Move a verified bag, or file, into place, such that a power cut here after pruning loses nothing."""
    for path in (incoming / bag).iterdir() if (incoming / bag).is_dir() else ():
        if path.is_file() and bag / path.name not in names:  # Left by an earlier bag of this name.
            path.unlink()
    for name in {*names, bag}:
        sync(incoming / name)
    (local / bag).parent.mkdir(parents=True, exist_ok=True)
    (incoming / bag).rename(local / bag)
    sync((local / bag).parent)
