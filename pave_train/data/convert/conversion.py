"""Converting bags into a dataset, incrementally, in parallel and atomically."""

from __future__ import annotations

import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pave_bags.search import find_bags
from pave_core.errors import PaveError
from pave_core.io.files import key_of
from pave_core.profile import Profile
from pave_core.system.parallel import run_jobs
from pave_train.data.compatibility import CONVERTER_VERSION, check_compatible, conversion_key
from pave_train.data.convert.bag_input import BagInput, split_key
from pave_train.data.convert.spool import Spool
from pave_train.data.convert.staging import Converted, Input, Job, Staged, stage
from pave_train.data.convert.tags import Tags
from pave_train.data.edit_log import edited_origins
from pave_train.data.layout import Header, episode_files
from pave_train.data.store import Store, open_store


@dataclass
class Report:
    """What became of each bag, by its path."""

    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    """The bags that replaced an episode: a fuller copy, or the same bag under another profile or other tags."""
    known: list[str] = field(default_factory=list)
    """The bags whose episode, or a fuller copy of it, the dataset had already."""
    empty: list[str] = field(default_factory=list)
    """The bags whose episode ended before its first frame."""
    failed: dict[str, str] = field(default_factory=dict)
    """The cause, for each bag that could not be converted."""
    notes: dict[str, list[str]] = field(default_factory=dict)
    """What was wrong with a bag that was converted all the same."""
    frames: int = 0
    """The number of frames in the added and replaced episodes. `invalid_frames` counts the invalid ones among them."""
    invalid_frames: int = 0

    @contextmanager
    def noting(self, name: object) -> Iterator[None]:
        """Record a `PaveError` or `OSError` in the block as the failure of `name`, and suppress it."""
        try:
            yield
        except (PaveError, OSError) as error:
            self.failed[str(name)] = str(error).removeprefix(f"{name}: ")

    def check(self) -> None:
        """Raise `PaveError` if a bag failed, or if none held an episode."""
        if self.failed:
            raise PaveError("\n".join(f"{bag}: {cause}" for bag, cause in self.failed.items()))
        if self.empty and not (self.added or self.replaced or self.known):
            raise PaveError(f"{self.empty[0]}: the episode ended before its first frame; nothing was converted")


def convert(
    bags: Sequence[Path],
    profile: Profile | None,
    out: Path,
    *,
    tags: Tags | None = None,
    mix_platforms: bool = False,
    definitions: Sequence[Path] = (),
) -> Report:
    """Add the episodes of `bags` to the dataset `out`. A bad bag is reported, not raised: see `Report.check`.

    Args:
        bags: Bags, or folders that are searched for bags at any depth.
        profile: The robot; None for the profile in each bag.
        out: A dataset, or a folder that is new or empty.
        tags: The facts of the bags that PAVE did not record. Its own bags ignore them.
        mix_platforms: Let episodes of the twin and of hardware share the dataset.
        definitions: Folders of `.msg` files, for the types that a bag does not define.
    """
    report = Report()
    found: dict[Path, Input] = {}
    for path in bags:
        with report.noting(path):
            found.update(
                (bag.path.resolve(), BagInput(bag, profile, tags)) for bag in find_bags(Path(path), definitions)
            )
    add_inputs(list(found.values()), profile, key_of(tags) if tags else None, out, mix_platforms, report)
    return report


def add_inputs(
    inputs: Sequence[Input],
    profile: Profile | None,
    tags_key: str | None,
    out: Path,
    mix_platforms: bool,
    report: Report,
) -> None:
    """Convert those of `inputs` that the dataset lacks, or has from another profile or other tags.

    Args:
        inputs: The recordings to convert.
        profile: The robot; None for each input's own profile.
        tags_key: The hash of the tags that the user gave; None if there are none.
        out: A dataset, or a folder that is new or empty.
        mix_platforms: Let episodes of the twin and of hardware share the dataset.
        report: Receives what became of each input.
    """
    with open_store(out, mix_platforms) as store:
        if profile is not None and store.profile is not None:
            check_compatible(profile, store.profile, f"{out}'s")
            store.adopt(profile, replace_state_range=True)
        current = _current_bags(store.headers.values(), profile, tags_key)
        jobs = []
        for each in inputs:
            with report.noting(each.name):
                header = current.get(each.claimed_key()) if current else None
                if header is not None and not _marked_since(each, header):
                    report.known.append(each.name)
                else:
                    # Random, because the workers of a killed run may still be writing.
                    jobs.append(Job(each, store.staging / uuid.uuid4().hex))
        for results in run_jobs(_stage_episodes, jobs, "Converting", light=True):
            try:
                outdated = _remove_other_splits(results, store, out)
            except PaveError as error:
                report.failed[results[0].name] = str(error)
                continue
            for result in results:
                _settle(result, store, report)
            if outdated:
                note = f"its bag is now split otherwise, so {outdated} earlier episodes of it were replaced"
                report.notes.setdefault(results[0].name, []).append(note)


def _marked_since(source: Input, converted: Header) -> bool:
    """Return whether an episode has been discarded or restored since it was converted."""
    mark = source.discard_mark()
    return mark is not None and (mark.undos, mark.restored is None) > converted.discard_order


def _current_bags(headers: Iterable[Header], profile: Profile | None, tags_key: str | None) -> dict[str, Header]:
    """Return, by bag key, one header of each bag that needs no new conversion unless its discard mark has changed."""
    profile_key = profile and conversion_key(profile)
    episodes = defaultdict(list)
    for header in headers:
        made = header.provenance
        # Version 1 misread some bags of other recorders, but none of PAVE's. Reading those again needs their profile.
        sound = made.converter_version == CONVERTER_VERSION or not (made.tags_key and profile)
        if (
            sound
            and (made.profile_key == profile_key if profile else made.own_profile or made.tags_key)
            and (tags_key is None or made.tags_key in ("", tags_key))
        ):
            episodes[split_key(made.bag_key)].append(header)
    return {bag_key: found[-1] for (bag_key, count), found in episodes.items() if len(found) >= count}


class _Staging(NamedTuple):
    """What became of one episode in a worker."""

    name: str
    file: Path
    result: Staged | PaveError | None


class _SplitBag:
    """An `Input` that reads a bag once and stages each of its episodes in a file of its own. It returns none itself."""

    def __init__(self, bag: BagInput, file: Path) -> None:
        self._bag = bag
        self._file = file
        self.name = bag.name
        self.claimed_key = bag.claimed_key
        self.discard_mark = bag.discard_mark
        self.episodes: list[_Staging] = []

    def convert(self, spool: Spool) -> Converted | None:
        for number, episode in enumerate(self._bag.episodes(spool)):
            file = self._file.with_name(f"{self._file.name}-{number}")
            self.episodes.append(_Staging(episode.name, file, stage(Job(episode, file))))
        return None


def _stage_episodes(job: Job) -> list[_Staging]:
    if not (isinstance(job.input, BagInput) and job.input.splits):
        return [_Staging(job.input.name, job.file, stage(job))]
    bag = _SplitBag(job.input, job.file)
    error = stage(Job(bag, job.file))
    return bag.episodes if error is None else [_Staging(bag.name, job.file, error)]


def _remove_other_splits(episodes: list[_Staging], store: Store, out: Path) -> int:
    """Remove the episodes that the same bag gave when it was split differently, and return how many there were.

    Otherwise the bag's frames would train twice.
    """
    made = [each.result.header for each in episodes if isinstance(each.result, Staged)]
    if not made:
        return 0
    first_key = made[0].provenance.bag_key
    bag_key = split_key(first_key)[0]
    current = {(header.facts.id, header.provenance.bag_key) for header in made}
    outdated = {
        episode_id
        for episode_id, header in store.headers.items()
        if header.provenance.bag_key.startswith(bag_key)
        and not header.provenance.bag_key == first_key == bag_key
        and (episode_id, header.provenance.bag_key) not in current
    }
    if not outdated:
        return 0
    # An edit counts frames from its own episode's start, so it would mean other frames in a new one.
    vanishing = outdated - {header.facts.id for header in made}
    edited = sorted(vanishing & edited_origins(out).keys())
    if edited:
        raise PaveError(
            f"its bag is now split otherwise, but episode {edited[0]} of it has edits that would not fit; "
            "reset them, or convert into a new dataset"
        )
    for file in episode_files(out):
        if file.stem in outdated:
            file.unlink()
            del store.headers[file.stem]
    return len(outdated)


def _settle(episode: _Staging, store: Store, report: Report) -> None:
    name, file, result = episode
    if result is None:
        report.empty.append(name)
        return
    try:
        if isinstance(result, PaveError):
            raise result
        verdict = store.admit(file, result.header, result.profile)
    except (PaveError, OSError) as error:
        report.failed[name] = str(error)
        return
    finally:
        file.unlink(missing_ok=True)
    {"added": report.added, "replaced": report.replaced, "known": report.known}[verdict].append(name)
    if verdict != "known":
        report.frames += result.header.length
        report.invalid_frames += result.invalid_frames
        if result.header.provenance.notes:
            report.notes[name] = list(result.header.provenance.notes)
