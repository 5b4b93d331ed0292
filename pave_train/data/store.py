"""Adding episodes to a dataset: one writer at a time, and one rename an episode."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pave_core.episode import Outcome
from pave_core.errors import PaveError
from pave_core.files import read_json, write_json
from pave_core.profile import Profile
from pave_train.data import layout
from pave_train.data.compatibility import check_compatible
from pave_train.data.layout import Header, Manifest

_STAGING = ".staging"


class Store:
    """A dataset that is open for writing."""

    def __init__(self, path: Path, mix_platforms: bool) -> None:
        self._path = path
        self._mix_platforms = mix_platforms
        self.staging = path / _STAGING
        self.profile: Profile | None = None
        self.headers: dict[str, Header] = {}
        if (path / layout.MANIFEST).is_file():
            self.profile = read_json(Manifest, path / layout.MANIFEST).profile
        elif any(not entry.name.startswith(".") for entry in path.iterdir()):
            raise PaveError(f"{path}: neither empty nor a dataset; give --out a new folder")
        for file in layout.episode_files(path):
            with suppress(layout.DamagedEpisodeError):  # Taken as absent, it is made again from its bag.
                self.headers[file.stem] = layout.map_episode(file)[0]
        self._platforms = {header.facts.platform for header in self.headers.values()}

    def admit(self, file: Path, header: Header, profile: Profile) -> Literal["added", "replaced", "known"]:
        """Move a staged file into the dataset, unless that has the same episode or a fuller copy of it."""
        facts = header.facts
        if self.profile is not None:
            check_compatible(profile, self.profile, "the dataset's")
        if self._platforms and facts.platform not in self._platforms and not self._mix_platforms:
            raise PaveError(
                f"a {facts.platform} episode, but the dataset holds {next(iter(self._platforms))} episodes; "
                "give --mix-platforms to train on both"
            )
        if (old := self.headers.get(facts.id)) is not None and not _supersedes(header, old):
            return "known"
        self._adopt(profile)
        (self._path / layout.EPISODES).mkdir(exist_ok=True)
        file.replace(self._path / layout.EPISODES / f"{facts.id}{layout.SUFFIX}")
        self.headers[facts.id] = header
        self._platforms.add(facts.platform)
        return "added" if old is None else "known" if old.key == header.key else "replaced"

    def _adopt(self, profile: Profile) -> None:
        """The dataset keeps its first profile, and learns the tasks that later ones add."""
        if self.profile is not None:
            if profile.tasks.keys() <= self.profile.tasks.keys():
                return
            profile = self.profile.model_copy(update={"tasks": profile.tasks | self.profile.tasks})
        write_json(self._path / layout.MANIFEST, Manifest(profile=profile))
        self.profile = profile


def _supersedes(new: Header, old: Header) -> bool:
    discarded = [header.facts.outcome == Outcome.DISCARDED for header in (new, old)]
    if discarded[0] != discarded[1]:  # A copy that was made before the discard must not undo it.
        return discarded[0]
    recipes = [(p.converter_version, p.profile_key, p.tags_key) for p in (new.provenance, old.provenance)]
    same_bag = new.provenance.bag_key == old.provenance.bag_key
    fullness = [(header.facts.ended, header.length, -header.provenance.lost_steps) for header in (new, old)]
    if not same_bag and fullness[0] != fullness[1]:
        return fullness[0] > fullness[1]
    if recipes[0] != recipes[1] or same_bag:
        return True
    if new.key != old.key and new.facts.ended:
        raise PaveError(f"its episode has the id {new.facts.id} of the different bag {old.provenance.bag}")
    return False


@contextmanager
def open_store(path: Path, mix_platforms: bool) -> Iterator[Store]:
    """Lock the dataset at `path`, which is made if need be, and give it an empty staging folder."""
    if path.exists() and not path.is_dir():
        raise PaveError(f"{path}: a file, but a dataset is a folder")
    new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    lock = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PaveError(f"{path}: another conversion is writing to this dataset") from None
        store = Store(path, mix_platforms)
        shutil.rmtree(store.staging, ignore_errors=True)  # What a killed run left.
        store.staging.mkdir(exist_ok=True)
        try:
            yield store
        finally:
            shutil.rmtree(store.staging, ignore_errors=True)
            if new and not any(path.iterdir()):
                path.rmdir()
    finally:
        os.close(lock)
