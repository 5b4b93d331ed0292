"""Telling bags apart, and checking them against the checksums written at their close."""

from __future__ import annotations

from pave_bags.bag import Bag
from pave_bags.layout import CHECKSUMS
from pave_bags.storage.readers import storage_suffix
from pave_bags.storage.records import Findings
from pave_core.errors import PaveError
from pave_core.io.files import Stored, file_digest, key_of, read_json


class Checksums(Stored):
    """`checksums.json`."""

    sha256: dict[str, str]


def _declared(bag: Bag) -> dict[str, str]:
    """The checksums of the files that hold messages. `metadata.yaml` is left out, since reindexing rewrites it."""
    path = bag.path / CHECKSUMS
    if not path.is_file():
        return {}
    return {name: digest for name, digest in read_json(Checksums, path).sha256.items() if storage_suffix(name)}


def claimed_key(bag: Bag) -> str:
    """A hash that a bag shares with its copies. A bag that has checksums is taken at its word, and not read."""
    return key_of(sorted(_declared(bag).values() or map(file_digest, bag.files)))


def verified_key(bag: Bag, findings: Findings) -> str:
    """The same hash, of the files as they are. After a pass over the bag, it adds missing files to `findings`."""
    declared = _declared(bag)
    actual = {file.name: file_digest(file) for file in bag.files}
    differing = [name for name, digest in declared.items() if digest not in actual.values()]
    # A cut file differs too, but its whole chunks have passed their own checks.
    changed = [name for name in differing if name in actual]
    if changed and not findings.losses:
        raise PaveError(f"{changed[0]} does not match its checksum in {CHECKSUMS}; copy the bag again")
    findings.losses.extend(f"{name} is missing" for name in differing if name not in actual)
    return key_of(sorted(actual.values()))
