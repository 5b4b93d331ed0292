"""Telling bags apart, and checking them against the checksums written at their close."""

from __future__ import annotations

from pave_bags.bag import Bag
from pave_bags.layout import CHECKSUMS
from pave_bags.storage.readers import storage_suffix
from pave_bags.storage.records import Findings
from pave_core.errors import PaveError
from pave_core.io.files import Stored, file_digest, key_of, read_json


class Checksums(Stored):
    """The contents of `checksums.json`: the SHA-256 of each of a bag's files, by file name."""

    sha256: dict[str, str]


def _declared(bag: Bag) -> dict[str, str]:
    """Return the declared checksums of the files that hold messages, by file name.

    `metadata.yaml` is left out, since reindexing rewrites it.
    """
    path = bag.path / CHECKSUMS
    if not path.is_file():
        return {}
    return {name: digest for name, digest in read_json(Checksums, path).sha256.items() if storage_suffix(name)}


def claimed_key(bag: Bag) -> str:
    """Return a hash that a bag shares with its copies. If it has checksums, they are trusted and it is not read."""
    return key_of(sorted(_declared(bag).values() or map(file_digest, bag.files)))


def verified_key(bag: Bag, findings: Findings) -> str:
    """Return the same hash as `claimed_key`, but computed from the files as they are now.

    Call it after a pass over the bag has filled in `findings`. Missing files are added to its losses. A file that does
    not match its checksum raises `PaveError`, unless the pass has already found a loss.
    """
    declared = _declared(bag)
    actual = {file.name: file_digest(file) for file in bag.files}
    differing = [name for name, digest in declared.items() if digest not in actual.values()]
    # A cut file differs too, but its whole chunks have passed their own checks.
    changed = [name for name in differing if name in actual]
    if changed and not findings.losses:
        raise PaveError(f"{changed[0]} does not match its checksum in {CHECKSUMS}; copy the bag again")
    findings.losses.extend(f"{name} is missing" for name in differing if name not in actual)
    return key_of(sorted(actual.values()))
