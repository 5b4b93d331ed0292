"""Where edits are kept: in the dataset, so that a copy has them, and beside it, so that they outlive it."""

from __future__ import annotations

import os
import re
import uuid
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import ClassVar, NamedTuple

from pave_core.episode import EpisodeFacts
from pave_core.errors import reason
from pave_core.io.files import DamagedFileError, Stored, locked, read_json, to_json, user_name, write_text
from pave_core.io.progress import console
from pave_core.io.tables import printable
from pave_train.data import layout, mapping
from pave_train.data.edits import PART_MARK, Change, Edit, Origin, edited_facts, in_force

_FILE = Path("annotations", "edits.json")
READING_MARK = "~"
"""In a `bag_key`, this mark may separate the hash of a recording from a hash of how it was read."""


class EditLog(Stored):
    """The contents of `annotations/edits.json`. Entries are only ever added."""

    NEWEST_VERSION: ClassVar[int] = 3
    format_version: int = 3
    """Version 2 adds origins, takeovers and splits. Version 3 adds `undo`, the outcome `as recorded`, and notes."""

    edits: tuple[Edit, ...]


class Request(NamedTuple):
    """An edit that is not yet in the log."""

    episode_id: str
    change: Change
    reason: str = ""


def _files(dataset: Path) -> tuple[Path, Path]:
    """Return the paths of the log's two copies: the one in the dataset, and the one beside it.

    A folder named `dataset` gets a workspace's layout, since the folder around it may become a workspace.
    """
    dataset = Path(os.path.abspath(dataset))  # noqa: PTH100  # A dataset may be a link to a larger disk.
    beside = _FILE if dataset.name == "dataset" else f"{dataset.name}.{_FILE.name}"
    return dataset / _FILE, dataset.parent / beside


def _read_copies(dataset: Path) -> dict[Path, tuple[Edit, ...]]:
    """Read each copy of the log that exists.

    A damaged copy is refused even beside a sound one, which may lack the latest edits.
    """
    copies = {}
    faults = []
    for file in _files(dataset):
        try:
            if file.exists():
                copies[file] = read_json(EditLog, file).edits
        except DamagedFileError as error:
            faults.append(str(error))
    if not faults:
        return copies
    for file, edits in copies.items():
        faults.append(f"its other copy, {file}, is readable and has {len(edits)} edits")
    remedy = "move the damaged file away to go on with that copy" if copies else "restore the log from a backup"
    raise DamagedFileError(f"{'; '.join(faults)}. Nothing was changed; {remedy}")


def _merged(copies: dict[Path, tuple[Edit, ...]]) -> list[Edit]:
    """Merge the copies' edits, in order. One copy may lack edits, but the two must agree on those that both have."""
    by_id: dict[str, Edit] = {}
    for edits in copies.values():
        for edit in edits:
            if by_id.setdefault(edit.id, edit) != edit:
                raise DamagedFileError(
                    f"{' and '.join(map(str, copies))} disagree about edit {edit.number}. Both are kept as they are; "
                    "compare them, and move the wrong one away"
                )
    return sorted(by_id.values(), key=lambda edit: (edit.number, edit.time))


def read_edits(dataset: Path) -> list[Edit]:
    """Return every edit, in order. A damaged log is an error, since without it excluded episodes would train again."""
    return _merged(_read_copies(dataset))


def edits_in_force(dataset: Path) -> dict[str, tuple[Edit, ...]]:
    """Return, by episode id, the edits that have not been taken back. An episode without any is left out."""
    by_episode = defaultdict(list)
    for edit in read_edits(dataset):
        by_episode[edit.episode_id].append(edit)
    return {episode_id: own for episode_id, edits in by_episode.items() if (own := in_force(edits))}


def add_edits(dataset: Path, requests: Sequence[Request]) -> list[Edit]:
    """Log all of `requests` or none of them, and return the new edits."""
    return _add(dataset, [(request, _stored_origin(dataset, request.episode_id)) for request in requests])


def _add(dataset: Path, requests: Sequence[tuple[Request, Origin | None]]) -> list[Edit]:
    author = user_name()
    now = datetime.now(timezone.utc)
    (dataset / _FILE.parent).mkdir(exist_ok=True)
    with locked(dataset / _FILE.parent):
        edits = read_edits(dataset)
        first = max((edit.number for edit in edits), default=0) + 1
        added = [
            Edit(id=uuid.uuid4().hex, number=number, time=now, author=author, origin=origin, **request._asdict())
            for number, (request, origin) in enumerate(requests, first)
        ]
        _write(dataset, EditLog(edits=(*edits, *added)))
    return added


def _write(dataset: Path, log: EditLog) -> None:
    inside, beside = _files(dataset)
    text = to_json(log, exclude_none=True) + "\n"
    write_text(inside, text, durable=True)
    try:
        write_text(beside, text, durable=True)
    except OSError as error:  # The dataset may be the only folder that its user may write to.
        console.print(printable(f"{beside}: {reason(error)}, so deleting {dataset} would delete its newest edits"))


def complete_copies(dataset: Path) -> None:
    """Give both copies of the log every edit, if either lacks some."""
    copies = _read_copies(dataset)
    count = len(_merged(copies))
    if any(len(copies.get(file, ())) != count for file in _files(dataset)):
        _add(dataset, [])


def carry_over(dataset: Path, old_id: str, new_id: str) -> None:
    """Move the edits of an episode and of its parts to the copy that replaces it under another id."""
    own = [edits for each, edits in edits_in_force(dataset).items() if each.partition(PART_MARK)[0] == old_id]
    requests: list[tuple[Request, Origin | None]] = []
    for edit in sorted((edit for edits in own for edit in edits), key=lambda edit: edit.number):
        moved_id = new_id + edit.episode_id.removeprefix(old_id)
        requests.append((Request(moved_id, edit.change.model_copy(update={"reset": False}), edit.reason), edit.origin))
    for edits in own:
        requests.append((Request(edits[0].episode_id, Change(reset=True), f"its edits went to {new_id}"), None))
    if requests:
        _add(dataset, requests)


def carry_exclusion(dataset: Path, old_id: str, new: EpisodeFacts) -> None:
    """Exclude the episode `new` if edits excluded `old_id`, with which it shares frames.

    Other edits may not fit the new episode, and are not carried over.
    """
    if edited_facts(new, edits_in_force(dataset).get(old_id, ())).outcome.excluded:
        add_edits(dataset, [Request(new.id, Change(exclude=True), f"it has frames of the excluded {old_id}")])


def origin_key(header: layout.Header) -> str:
    """Return the hash of the whole recording that an episode was made from: its `bag_key` without any suffix."""
    return re.split(r"\W", header.provenance.bag_key)[0]


def origin_of(file: Path) -> Origin | None:
    """Return the origin of the episode in a file, or None for a PAVE bag's episode, whose id never changes."""
    header, table = mapping.mapped(file)
    if not header.provenance.tags_key:
        return None
    return Origin(key=origin_key(header), first_ns=header.start_ns, last_ns=table["time_ns"][-1].as_py())


def _stored_origin(dataset: Path, episode_id: str) -> Origin | None:
    file = dataset / layout.EPISODES / f"{episode_id.partition(PART_MARK)[0]}{layout.SUFFIX}"
    return origin_of(file) if file.is_file() else None


def edited_origins(dataset: Path) -> dict[str, Origin]:
    """Return, by id, the origins of the recordings that have edits in force."""
    origins = {}
    for episode_id, edits in edits_in_force(dataset).items():
        with suppress(DamagedFileError):
            # An edit that was logged without an origin gets it from its episode's file.
            origin = edits[-1].origin or _stored_origin(dataset, episode_id)
            if origin:
                origins[episode_id.partition(PART_MARK)[0]] = origin
    return origins
