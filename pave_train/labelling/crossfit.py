"""Cross-fitting: each fold's critic is fitted on the other folds only, and is stored as soon as it is fitted."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import load_file

from pave_core.episode import EpisodeFacts, Outcome
from pave_core.errors import PaveError
from pave_core.io.files import DamagedFileError, atomic, file_digest, key_of
from pave_train.compute.processes import accelerator, my_share
from pave_train.compute.tensor_files import TensorRecord, load_with_record, save_with_record
from pave_train.data.dataset import Episode
from pave_train.labelling.fitting import fit_critic
from pave_train.labelling.folds import Seat, complement
from pave_train.labelling.inputs import CriticFrames
from pave_train.labelling.store import critic_recipe
from pave_train.models.critic import Critic, Widths
from pave_train.presets import Preset
from pave_train.presets.training import CriticSettings
from pave_train.workspace.eligibility import group_of
from pave_train.workspace.results import RECIPE_VERSION, Choice, FoldCritic

_KNOWN = (Outcome.SUCCESS, Outcome.FAILURE)


class _Metadata(TensorRecord):
    """What a critic's file holds beside its weights."""

    choice: Choice
    normalisation_key: str


def check_pool(episodes: Sequence[EpisodeFacts], seats: Sequence[Seat], settings: CriticSettings) -> list[str]:
    """Raise `PaveError` if critics cannot be fitted on these rollouts, and return any reasons to doubt the labels."""
    known = [episode for episode in episodes if episode.outcome in _KNOWN]
    notes = []
    least = 2 if settings.selects else 1
    for fold in range(settings.folds):
        seen = [episodes[i] for i in complement(seats, fold, settings.folds) if episodes[i].outcome in _KNOWN]
        groups = len({group_of(episode) for episode in seen})
        if groups < least:
            raise PaveError(
                f"too few rollouts: {len(known)} have a known outcome, which leaves the critic of fold {fold} "
                f"{groups} separate resets, and it needs at least {least}; collect more"
            )
        if len({episode.outcome for episode in seen}) < len({episode.outcome for episode in known}):
            notes.append(f"the critic of fold {fold} has seen only the outcome {seen[0].outcome}")
    for task in sorted({episode.task for episode in known}):
        outcomes = {episode.outcome for episode in known if episode.task == task}
        if len(outcomes) == 1:
            if outcomes == {Outcome.SUCCESS} and settings.ranks_given_success:
                continue
            note = f"the task {task} has only the outcome {outcomes.pop()}, so no critic can learn what decides it"
            if not settings.allow_one_outcome:
                raise PaveError(f"{note}; collect more, or accept such labels with --set critic.allow_one_outcome=true")
            notes.append(note)
    return notes


def cross_fit(
    folder: Path,
    episodes: Sequence[Episode],
    frames: Sequence[CriticFrames],
    seats: Sequence[Seat],
    preset: Preset,
    models_key: str,
) -> tuple[FoldCritic, ...]:
    """Fit the critics that `folder` lacks, and return the record of each fold's critic.

    The run's processes share the work. `models_key` is the hash of the frozen models that computed `frames`.
    """
    settings = preset.critic
    folds = range(preset.critic.folds)
    seen = [complement(seats, fold, settings.folds) for fold in folds]
    recipe = RECIPE_VERSION, models_key, critic_recipe(preset)
    paths = [folder / f"{key_of(recipe, fold, [episodes[i].key for i in seen[fold]])}.safetensors" for fold in folds]
    for fold in my_share(folds):
        if _metadata(paths[fold]) is None:
            rows = [frames[i] for i in seen[fold]]
            groups = [seats[i].group for i in seen[fold]]
            critic, choice = fit_critic(rows, groups, preset, fold, f"Fitting the critic of fold {fold}")
            metadata = _Metadata(choice=choice, normalisation_key=key_of([each.tolist() for each in critic.buffers()]))
            with atomic(paths[fold]) as partial:
                save_with_record(critic.state_dict(), partial, metadata)
    accelerator().wait_for_everyone()
    return tuple(_record(path, len(rows)) for path, rows in zip(paths, seen, strict=True))


def _metadata(path: Path) -> _Metadata | None:
    try:
        return load_with_record(_Metadata, path)[1]
    except DamagedFileError:
        return None


def _record(path: Path, training_episodes: int) -> FoldCritic:
    metadata = _metadata(path)
    if metadata is None:
        raise PaveError(f"{path}: another process wrote it, but it is not here; all machines must share the workspace")
    return FoldCritic(
        file=path.name,
        sha256=file_digest(path),
        normalisation_key=metadata.normalisation_key,
        training_episodes=training_episodes,
        choice=metadata.choice,
    )


def check_critic_files(folder: Path, records: Sequence[FoldCritic]) -> None:
    """Refuse critics that are missing, or that have changed since they made a round's labels."""
    for record in records:
        path = folder / record.file
        if not path.is_file() or file_digest(path) != record.sha256:
            raise PaveError(f"{path}: not the critic that made the round's labels; run `pave label` again")


def load_critics(folder: Path, records: Sequence[FoldCritic], preset: Preset, widths: Widths) -> list[Critic]:
    """Load the critics in order of fold, after checking their files against the records."""
    check_critic_files(folder, records)
    critics = []
    for record in records:
        critics.append(Critic(preset.critic, widths, preset.masks.horizon).eval())
        critics[-1].load_state_dict(load_file(folder / record.file))
    return critics
