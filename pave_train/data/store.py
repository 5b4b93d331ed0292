"""Adding episodes to a dataset: one writer at a time, and one rename an episode."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import numpy as np

from pave_core.episode import Kind
from pave_core.errors import PaveError
from pave_core.io.files import DamagedFileError, locked, write_json
from pave_core.io.progress import console
from pave_core.io.tables import printable
from pave_core.profile import Profile
from pave_train.data import layout, mapping
from pave_train.data.compatibility import check_compatible, conversion_key
from pave_train.data.curate.ranges import Spread, covering_range
from pave_train.data.edit_log import (
    READING_MARK,
    carry_exclusion,
    carry_over,
    complete_copies,
    edited_origins,
    origin_key,
    origin_of,
)
from pave_train.data.layout import Header, Manifest

_STAGING = ".staging"
_FRAMES_AT_A_CUT = 3


class Store:
    """A dataset that is open for writing."""

    def __init__(self, path: Path, mix_platforms: bool) -> None:
        self._path = path
        self._mix_platforms = mix_platforms
        self.staging = path / _STAGING
        self._manifest = self._read_manifest()
        self._changed = False
        self._sound: dict[str, Header] = {}
        self._damaged: set[str] = set()
        for file in layout.episode_files(path):
            try:
                self._sound[file.stem] = mapping.mapped(file, with_images=True)[0]
            except layout.DamagedEpisodeError:  # Taken as absent, it is made again from its recording.
                self._damaged.add(file.stem)
        self._platforms = {header.facts.platform for header in self._sound.values()}
        self._edited = edited_origins(path)

    def _read_manifest(self) -> Manifest | None:
        """Read the manifest. Return None if the dataset is new, or if its manifest must be made again."""
        if (self._path / layout.MANIFEST).is_file():
            with suppress(DamagedFileError):
                return layout.read_manifest(self._path)
        elif not layout.episode_files(self._path):
            own = ("annotations", layout.EPISODES, layout.INFERRED_PROFILE)
            if any(not entry.name.startswith(".") and entry.name not in own for entry in self._path.iterdir()):
                raise PaveError(f"{self._path}: neither empty nor a dataset; give --out a new folder")
        return None

    @property
    def profile(self) -> Profile | None:
        """The dataset's profile, unless it has none yet."""
        return self._manifest.profile if self._manifest else None

    @property
    def headers(self) -> dict[str, Header]:
        """The headers of the sound episodes, by id. It is empty without a manifest, which only converting restores."""
        return self._sound if self._manifest else {}

    def admit(self, file: Path, header: Header, profile: Profile) -> Literal["added", "replaced", "known"]:
        """Move a staged file into the dataset, unless that has the same episode or a fuller copy of it."""
        facts = header.facts
        if self.profile is not None:
            check_compatible(profile, self.profile, "the dataset's")
        elif self._sound:
            self._restore_manifest(profile)
        if self._platforms and facts.platform not in self._platforms and not self._mix_platforms:
            raise PaveError(
                f"a {facts.platform} episode, but the dataset holds {next(iter(self._platforms))} episodes; "
                "give --mix-platforms to train on both"
            )
        old = self._sound.get(facts.id) or self._other_copy(file, header)
        if old is not None and not _supersedes(header, old):
            return "known"
        self.adopt(profile)
        (self._path / layout.EPISODES).mkdir(exist_ok=True)
        self._inherit_edits(file, header, old)
        for replaced_id in {each.facts.id for each in (old, *self._overlapping(file, header)) if each} - {facts.id}:
            self._file(self._sound.pop(replaced_id)).unlink()
        file.replace(self._file(header))
        mapping.remember_written(self._file(header))
        self._sound[facts.id] = header
        self._platforms.add(facts.platform)
        self._changed = True
        if facts.id in self._damaged:
            self._damaged.remove(facts.id)
            console.print(printable(f"{self._file(header)}: was damaged, and has been made again"))
        if old is None:
            return "added"
        return "known" if old.key == header.key else "replaced"

    def _restore_manifest(self, profile: Profile) -> None:
        """Write the manifest again, if `profile` made one of the episodes. No other is known to describe them."""
        if all(header.provenance.profile_key != conversion_key(profile) for header in self._sound.values()):
            raise PaveError(
                f"{self._path / layout.MANIFEST} is damaged or missing; to restore it, first convert or import one "
                "of the dataset's own recordings again, with the same profile"
            )
        self.adopt(profile)
        console.print(printable(f"{self._path / layout.MANIFEST}: was damaged or missing, and has been made again"))

    def _inherit_edits(self, file: Path, new: Header, old: Header | None) -> None:
        """Give an episode the edits that were made under another id, here or in a dataset that was deleted since."""
        new_id = new.facts.id
        if old is not None and old.facts.id != new_id and origin_key(old) != origin_key(new):
            carry_over(self._path, old.facts.id, new_id)
            return
        origin = origin_of(file) if self._edited and new_id not in self._edited else None
        if origin is None:
            return
        for earlier_id, earlier in list(self._edited.items()):
            if origin.coincides(earlier):
                carry_over(self._path, earlier_id, new_id)
                del self._edited[earlier_id]
            elif origin.overlaps(earlier):
                carry_exclusion(self._path, earlier_id, new.facts)

    def _file(self, header: Header) -> Path:
        return self._path / layout.EPISODES / f"{header.facts.id}{layout.SUFFIX}"

    def _overlapping(self, file: Path, new: Header) -> list[Header]:
        """Return the episodes that were made from the same stretch of the same recording, and would train it twice."""
        key = origin_key(new)
        same_recording = (old for old in self._sound.values() if old.provenance.bag_key.startswith(key))
        return [old for old in same_recording if _same_stretch(file, self._file(old))]

    def _other_copy(self, file: Path, new: Header) -> Header | None:
        """Find a stored copy of the episode under another id.

        Another recorder's episode is named by its content, so a filtered, cut or scaled copy has another id.
        """
        if not new.provenance.tags_key:
            return None
        overlapping = self._overlapping(file, new)
        if overlapping:
            return overlapping[0]
        for old in self._sound.values():
            if old.provenance.tags_key and abs(old.start_ns - new.start_ns) < 1e9:
                (short, short_file), (_, long_file) = sorted(
                    [(new, file), (old, self._file(old))], key=lambda pair: (pair[0].length, pair[0].facts.ended)
                )
                if old.frames_key == new.frames_key or (not short.facts.ended and _begins(long_file, short_file)):
                    return old
        return None

    def adopt(self, profile: Profile, replace_state_range: bool = False) -> None:
        """Make `profile` the dataset's if it has none. Otherwise take only new tasks, and a missing `state_range`.

        With `replace_state_range`, a range that `profile` states also replaces the dataset's own.
        """
        if self.profile is not None:
            learnt: dict[str, object] = {}
            if not profile.tasks.keys() <= self.profile.tasks.keys():
                learnt["tasks"] = profile.tasks | self.profile.tasks
            if profile.state_range and (replace_state_range or not self.profile.state_range):
                learnt["state_range"] = profile.state_range
            profile = self.profile.model_copy(update=learnt)
        if profile != self.profile:
            self._write_manifest(Manifest(profile=profile))

    def finish(self) -> None:
        """Derive the state's range if the profile states none, and give each copy of the edit log every edit."""
        if self._manifest is None:
            return
        complete_copies(self._path)
        if self._manifest.profile.state_range or (self._manifest.derived_state_range and not self._changed):
            return
        if not any(header.provenance.tags_key for header in self._sound.values()):
            return  # PAVE recorded them all, so the robot has a profile of its own in which to state the range.
        spreads = []
        for header in self._sound.values():
            frames = layout.read_frames(mapping.mapped(self._file(header))[1])
            if header.facts.kind != Kind.EVALUATION and not header.facts.outcome.excluded and frames.valid.any():
                spreads.append(Spread.of(frames.state[frames.valid]))
        if spreads:
            self._write_manifest(self._manifest.model_copy(update={"derived_state_range": covering_range(spreads)}))

    def _write_manifest(self, manifest: Manifest) -> None:
        write_json(self._path / layout.MANIFEST, manifest, durable=True)
        self._manifest = manifest


def _same_stretch(file: Path, other_file: Path) -> bool:
    """Return whether two episodes overlap in time within one recording, which may hold many episodes."""
    origin = origin_of(file)
    other = origin_of(other_file)
    return origin is not None and other is not None and origin.overlaps(other)


def _begins(longer: Path, cut: Path) -> bool:
    """Return whether an episode begins with the frames of a cut one. The cut may change a few, above all the last."""
    tables = [layout.map_episode(file)[1] for file in (longer, cut)]
    shared = max(1, len(tables[1]) - _FRAMES_AT_A_CUT)
    camera = next(name for name in tables[1].column_names if name.startswith(layout.IMAGE_PREFIX))
    first, second = (layout.read_frames(table) for table in tables)
    both = np.flatnonzero(first.valid[:shared] & second.valid[:shared]).tolist()
    alike = [
        first.time_ns[t] == second.time_ns[t]
        and np.array_equal(first.state[t], second.state[t])
        and tables[0][camera][t].equals(tables[1][camera][t])
        for t in both
    ]
    return np.array_equal(first.action[both], second.action[both]) and sum(alike) > 0.8 * len(alike)


def _supersedes(new: Header, old: Header) -> bool:
    if new.discard_order != old.discard_order:  # A copy from before a discard, or its undoing, must not reverse it.
        return new.discard_order > old.discard_order
    recipes = [(p.converter_version, p.profile_key, p.tags_key) for p in (new.provenance, old.provenance)]
    same_bag = origin_key(new) == origin_key(old)
    fullness = [(header.facts.ended, header.length, -header.provenance.lost_steps) for header in (new, old)]
    if not same_bag and fullness[0] != fullness[1]:
        return fullness[0] > fullness[1]
    if recipes[0] != recipes[1] or same_bag:
        return True
    if READING_MARK in new.provenance.bag_key:  # Its source states the words and the outcome, and has been revised.
        return True
    if new.key != old.key and new.facts.ended and not new.provenance.tags_key:
        raise PaveError(f"its episode has the id {new.facts.id} of the different bag {old.provenance.bag}")
    return False


@contextmanager
def open_store(path: Path, mix_platforms: bool) -> Iterator[Store]:
    """Lock the dataset at `path`, which is made if need be, and give it an empty staging folder."""
    if path.exists() and not path.is_dir():
        raise PaveError(f"{path}: a file, but a dataset is a folder")
    new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    with locked(path, "another conversion is writing to this dataset"):
        store = Store(path, mix_platforms)
        shutil.rmtree(store.staging, ignore_errors=True)  # What a killed run left.
        store.staging.mkdir(exist_ok=True)
        try:
            yield store
            store.finish()
        finally:
            shutil.rmtree(store.staging, ignore_errors=True)
            if new and not any(path.iterdir()):
                path.rmdir()
