"""Labelling a round: fit the critics, score every chunk out of fold, and call each task's best share positive."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from safetensors.torch import load_file, save_file

from pave_core.arrays import Floats
from pave_core.episode import Condition
from pave_core.errors import PaveError
from pave_core.files import atomic, file_digest, key_of
from pave_core.progress import console
from pave_train.data.dataset import Episode
from pave_train.data.layout import Strings
from pave_train.data.masks import episode_masks
from pave_train.labelling.crossfit import cross_fit, new_critic, values
from pave_train.labelling.folds import assign_folds
from pave_train.labelling.inputs import CriticFrames, critic_frames, episode_rewards
from pave_train.labelling.returns import advantages, top_share
from pave_train.labelling.store import labels_key, read_labels, rollouts_of, write_labels
from pave_train.models.critic import Critic
from pave_train.presets import Preset
from pave_train.results import FoldCritic, LabelRecord
from pave_train.workspace import Workspace


def label_round(workspace: Workspace, number: int, preset: Preset) -> LabelRecord:
    """Label every rollout up to round `number`, unless the labels on disk are up to date."""
    folder = workspace.round(number)
    dataset, episodes = workspace.training_episodes(number)
    if not (rollouts := rollouts_of(episodes)):
        raise PaveError(f"{workspace.dataset}: holds no rollout for round {number} or before")
    with suppress(PaveError):
        record = read_labels(folder.labels, rollouts, preset).record
        console.print(f"Round {number}: the labels are up to date")
        return record

    folds = assign_folds(workspace.folds, [episode.facts for episode in rollouts], preset.critic.folds)
    frames = critic_frames(workspace.features, dataset.profile, rollouts, preset)
    critics = cross_fit(frames, folds, preset, f"Round {number}: fitting the critic")
    value = [values(critics[fold], rows) for fold, rows in zip(folds, frames, strict=True)]
    advantage = [chunk_advantages(episode, v, preset) for episode, v in zip(rollouts, value, strict=True)]
    condition = rank_chunks(advantage, [episode.facts.task for episode in rollouts], preset.positive_share)

    record = LabelRecord(
        inputs_key=labels_key(rollouts, preset),
        preset=preset,
        critics=_save_critics(folder.critics, critics, folds),
        chunks=sum(int((labels != "").sum()) for labels in condition),
        positives=sum(int((labels == Condition.POSITIVE).sum()) for labels in condition),
    )
    columns = {
        "episode_id": [episode.facts.id for episode in rollouts],
        "episode_key": [episode.key for episode in rollouts],
        "fold": folds,
        "value": value,
        "advantage": advantage,
        "condition": [labels.tolist() for labels in condition],
    }
    write_labels(folder.labels, record, pa.table(columns))
    console.print(f"Round {number}: {record.positives} of {record.chunks} chunks are positive")
    return record


def chunk_advantages(episode: Episode, value: Floats, preset: Preset) -> Floats:
    """Equation 11 at each frame [L]; NaN unless a ranked chunk starts there and its end state is in its segment."""
    masks, horizon = episode_masks(episode, preset.masks), preset.masks.horizon
    terminal = np.arange(len(episode)) + horizon == len(episode)
    eligible = masks.ranked & (masks.critic_pair | terminal)
    return np.where(eligible, advantages(episode_rewards(episode, preset), value, horizon), np.nan)


def rank_chunks(advantage: Sequence[Floats], tasks: Sequence[str], share: float) -> list[Strings]:
    """Each episode's conditions [L], ranked within its task. Episodes come in order of id, which breaks ties."""
    lengths = [len(scores) for scores in advantage]
    scores, task_of = np.concatenate(advantage), np.repeat(tasks, lengths)
    condition = np.full(len(scores), "", "U8")
    for task in set(tasks):
        eligible = (task_of == task) & ~np.isnan(scores)
        positive = top_share(scores[eligible], share)
        condition[eligible] = np.where(positive, Condition.POSITIVE.value, Condition.NEGATIVE.value)
    return np.split(condition, np.cumsum(lengths)[:-1])


def _save_critics(folder: Path, critics: Sequence[Critic], folds: Sequence[int]) -> tuple[FoldCritic, ...]:
    records = []
    with atomic(folder) as partial:
        partial.mkdir()
        for fold, critic in enumerate(critics):
            path = partial / f"fold-{fold}.safetensors"
            save_file(critic.state_dict(), path, {"format_version": "1"})
            records.append(
                FoldCritic(
                    sha256=file_digest(path),
                    normalisation_key=key_of([buffer.tolist() for buffer in critic.buffers()]),
                    training_episodes=len(folds) - folds.count(fold),
                )
            )
    return tuple(records)


def load_critics(folder: Path, record: LabelRecord, like: CriticFrames) -> list[Critic]:
    """The critics that made a round's labels, by fold."""
    critics = []
    for fold, stored in enumerate(record.critics):
        path = folder / f"fold-{fold}.safetensors"
        if not path.is_file() or file_digest(path) != stored.sha256:
            raise PaveError(f"{path}: not the critic that made the round's labels; delete the labels and label again")
        critics.append(new_critic(record.preset, like).eval())
        critics[-1].load_state_dict(load_file(path))
    return critics
