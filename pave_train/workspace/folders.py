"""A workspace: one folder with the bags, all that is derived from them, and every round's results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pave_bags.search import find_bags
from pave_core.bundle.manifest import read_manifest
from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.io.files import read_derived, read_json
from pave_core.profile import Profile, load_profile
from pave_core.seeds import Split
from pave_train.data.compatibility import check_compatible
from pave_train.data.convert.bag_messages import profile_in
from pave_train.data.dataset import Dataset, Episode, open_dataset
from pave_train.presets import Preset, load_first_edition, load_preset
from pave_train.workspace.eligibility import BaseSplit, training_episodes
from pave_train.workspace.results import ACTOR_RECORD, ActorRecord, Evaluation, read_actor_record

DEMO_PROFILE = "s1_demo"


@dataclass(frozen=True)
class Round:
    """Where one round's results live. Round 0 is the base actor."""

    number: int
    path: Path

    @property
    def critics(self) -> Path:
        return self.path / "critics"

    @property
    def labels(self) -> Path:
        return self.path / "labels"

    @property
    def actor(self) -> Path:
        return self.path / "actor"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def manifest(self) -> Path:
        return self.path / "manifest.json"

    @property
    def diagnostics(self) -> Path:
        return self.path / "diagnostics.json"

    @property
    def bundle(self) -> Path:
        return self.path / "bundle"

    @property
    def trials(self) -> Path:
        return self.path / "trials"

    @property
    def checks(self) -> Path:
        return self.path / "checks.json"

    @property
    def offline(self) -> Path:
        return self.path / "offline.json"

    @property
    def film(self) -> Path:
        return self.path / "film.gif"

    def trials_file(self, split: Split, mishap: bool = False) -> Path:
        """Return the file of the twin's trials under the usual settings, or of those with a mishap in every trial."""
        return self.trials / (f"{split}-mishap.json" if mishap else f"{split}.json")

    def stored_trials(self, split: Split, mishap: bool = False) -> Evaluation | None:
        """Read the trials in `trials_file`. Return None if there are none, or if the actor has been replaced since."""
        path = self.trials_file(split, mishap)
        if not path.is_file():
            return None
        evaluation = read_json(Evaluation, path)
        return evaluation if evaluation.policy_id == read_actor_record(self.actor).policy_id else None

    def exported_policy(self) -> str:
        """Return the policy id of the round's bundle. Raise `PaveError` if the actor has been retrained since."""
        policy_id = read_manifest(self.bundle).policy_id
        if self.actor.exists() and policy_id != read_actor_record(self.actor).policy_id:
            raise PaveError(f"{self.bundle}: the actor has been trained again since; run `pave export`")
        return policy_id


@dataclass(frozen=True)
class Workspace:
    """One folder with a project's bags, dataset and rounds. `docs/reference/formats.md` describes the layout."""

    path: Path

    @property
    def bags(self) -> Path:
        return self.path / "bags"

    @property
    def dataset(self) -> Path:
        return self.path / "dataset"

    @property
    def features(self) -> Path:
        return self.path / "features"

    @property
    def evaluations(self) -> Path:
        return self.path / "evaluations"

    @property
    def folds(self) -> Path:
        return self.path / "annotations" / "folds.json"

    def trials_of(self, policy_id: str) -> Path:
        """Return the folder of the twin's trials of a policy that belongs to none of the rounds."""
        return self.path / "policies" / policy_id / "trials"

    def round(self, number: int) -> Round:
        """Return the paths of round `number`, whether or not it exists yet."""
        return Round(number, self.path / "rounds" / str(number))

    def rounds(self) -> list[Round]:
        """Return the rounds that have a trained actor, in order."""
        return self._rounds_with("actor")

    def labelled_rounds(self) -> list[Round]:
        """Return the rounds that have labels, trained or not, in order."""
        return self._rounds_with("labels")

    def _rounds_with(self, part: str) -> list[Round]:
        names = (path.parent.name for path in self.path.glob(f"rounds/*/{part}"))
        return [self.round(number) for number in sorted(int(name) for name in names if name.isdecimal())]

    def latest(self, number: int | None = None) -> Round:
        """Return round `number`, or by default the last round that has an actor."""
        if number is not None:
            return self.round(number)
        rounds = self.rounds()
        if not rounds:
            raise PaveError(f"{self.path}: no actor has been trained here; `pave train` makes the first")
        return rounds[-1]

    def training_episodes(self, number: int, tasks: Sequence[str] = ()) -> tuple[Dataset, list[Episode]]:
        """Return the dataset, and the episodes that round `number` may learn from."""
        dataset = open_dataset(self.dataset)
        return dataset, training_episodes(dataset, number, tasks)

    def base_split(self) -> BaseSplit | None:
        """Return which episodes the base actor was trained on and which it held out, or None if there is no base."""
        if not self.round(0).actor.exists():
            return None
        log = read_actor_record(self.round(0).actor).log
        return BaseSplit(trained=frozenset(log.episodes), held_out=frozenset(log.validation_episodes))

    def preset(
        self, name: str | None, changes: Sequence[str] | None = None, tasks: Sequence[str] | None = None
    ) -> Preset:
        """Return the preset to train with, with `changes` and `tasks` applied.

        Without a name it is the base actor's. If there is no base, it is `paper` if any episode is from real hardware,
        and otherwise `tiny`.
        """
        if name is not None:
            base = read_derived(ActorRecord, self.round(0).actor / ACTOR_RECORD)
            preset = load_preset(name)
            if base and (base.preset.name, base.preset.edition) == (preset.name, 1):
                preset = load_first_edition(name)
        elif self.round(0).actor.exists():
            preset = read_actor_record(self.round(0).actor).preset
        else:
            real = any(episode.facts.platform == Platform.HARDWARE for episode in open_dataset(self.dataset))
            preset = load_preset("paper" if real else "tiny")
        preset = preset.changed(changes or [])
        return preset.model_copy(update={"tasks": tuple(tasks)}) if tasks else preset

    def profile(self, name: str | None) -> Profile:
        """Load the named profile, and check that it is compatible with the episodes here.

        Without a name, return the episodes' profile, or the demo's if there are no episodes yet.
        """
        used = None
        if self.dataset.exists():
            used = open_dataset(self.dataset).profile
        elif any(self.bags.glob("*/[!.]*")):
            used = profile_in(find_bags(self.bags)[0])
        if name is None:
            return used or load_profile(DEMO_PROFILE)
        profile = load_profile(name)
        if used is not None:
            check_compatible(profile, used, f"{self.path}'s")
        return profile
