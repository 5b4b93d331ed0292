"""Labelling a round: fit the critics, score every chunk out of fold, and call each task's best share positive."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pave_core.arrays import Floats
from pave_core.episode import Condition, Kind
from pave_core.errors import PaveError
from pave_core.io.files import key_of, write_json
from pave_core.io.progress import console
from pave_core.profile import Profile
from pave_train.compute.processes import accelerator, on_main
from pave_train.data.dataset import Episode
from pave_train.data.layout import Strings
from pave_train.data.masks import Masks
from pave_train.features.cache import cache_folder
from pave_train.labelling.conditions import Scored, assign_conditions, smoothed
from pave_train.labelling.crossfit import check_critic_files, check_pool, cross_fit, load_critics
from pave_train.labelling.diagnostics import diagnose, jaccard
from pave_train.labelling.fitting import check_finite, predict
from pave_train.labelling.folds import assign_folds
from pave_train.labelling.inputs import CriticInputs
from pave_train.labelling.returns import advantages, episode_rewards
from pave_train.labelling.store import judged_episodes, labels_key, read_labels, rollouts_of, write_labels
from pave_train.models.weights.sources import weights_digest
from pave_train.presets import Preset
from pave_train.workspace.folders import Workspace
from pave_train.workspace.results import Comparison, ComparisonRow, LabelRecord

TABLE_20 = {
    "as set": [],
    "in sample": ["critic.folds=1"],
    "five folds": ["critic.folds=5"],
    "with temperature": ["critic.temperature=true"],
}


class Labelled(NamedTuple):
    """A round's labels, not yet stored."""

    record: LabelRecord
    table: pa.Table
    conditions: Strings
    """The conditions of all the rollouts' frames, concatenated."""


def label_round(workspace: Workspace, number: int, preset: Preset) -> LabelRecord:
    """Label every rollout up to round `number`, unless the labels on disk are up to date."""
    accelerator()  # Before anything is printed, so that only the main process prints.
    folder = workspace.round(number)
    (dataset, episodes) = workspace.training_episodes(number, preset.tasks)
    with suppress(PaveError):
        record = read_labels(folder.labels, episodes, preset).record
        check_critic_files(folder.critics, record.critics)
        if record.models_key == _frozen_models(preset, dataset.profile)[1]:
            console.print(f"Round {number}: the labels are up to date")
            return record
    labelled = label_episodes(workspace, number, preset)
    record = on_main(lambda: write_labels(folder.labels, labelled.record, labelled.table))
    for note in record.notes:
        console.print(f"Round {number}: warning: {note}")
    console.print(f"Round {number}: {record.positives} of {record.chunks} chunks are positive")
    found = record.diagnostics
    if found:
        console.print(f"Round {number}: on {found.episodes} unseen rollouts, MAE {found.mae:.3f}, RCE {found.rce:.3f}")
    return record


def compare_critics(workspace: Workspace, number: int, preset: Preset) -> Comparison:
    """Compute and store the rows of Table 20, all on the same diagnostic rollouts. The round's labels do not change."""
    scalar = preset.critic.head == "scalar"
    variants = {name: each for name, each in TABLE_20.items() if not (scalar and name == "with temperature")}
    results = {name: label_episodes(workspace, number, preset.changed(changes)) for name, changes in variants.items()}
    positives = {name: labelled.conditions == Condition.POSITIVE for name, labelled in results.items()}
    rows = {
        name: ComparisonRow(diagnostics=each.record.diagnostics, jaccard=jaccard(positives[name], positives["as set"]))
        for name, each in results.items()
    }
    comparison = Comparison(labels_key=results["as set"].record.inputs_key, rows=rows)
    on_main(lambda: write_json(workspace.round(number).diagnostics, comparison))
    return comparison


def _frozen_models(preset: Preset, profile: Profile) -> tuple[dict[str, str], str]:
    text = preset.critic.text
    digests = {
        "encoder": weights_digest(preset.critic_encoder.weights),
        "text": weights_digest(text.weights if text else None),
    }
    return digests, key_of(digests, profile.state_range)


def label_episodes(workspace: Workspace, number: int, preset: Preset) -> Labelled:
    """Fit or load the critics, and label every chunk. Only the critics and the folds are stored."""
    dataset, episodes = workspace.training_episodes(number, preset.tasks)
    if not rollouts_of(episodes):
        raise PaveError(f"{workspace.dataset}: holds no rollout for round {number} or before")
    judged = judged_episodes(episodes, preset)
    facts = [episode.facts for episode in judged]
    settings = preset.critic
    horizon = preset.masks.horizon
    seats = on_main(lambda: assign_folds(workspace.folds, facts, settings))
    of_rollouts = [i for i, each in enumerate(facts) if each.kind == Kind.ROLLOUT]
    rollout_seats = [seats[i] for i in of_rollouts]
    try:
        notes = check_pool([facts[i] for i in of_rollouts], rollout_seats, settings)
    except PaveError as error:
        raise PaveError(f"{workspace.dataset}: {error}") from None
    inputs = CriticInputs(dataset.profile, judged, preset, cache_folder(preset.cache, workspace.features))
    pretrained, models_key = _frozen_models(preset, dataset.profile)
    frames = inputs.frames()
    masks = inputs.masks
    del inputs  # It holds the frozen models.
    for episode, rows in zip(judged, frames, strict=True):
        check_finite(rows, episode.path)
    folder = workspace.round(number).critics
    fitted = cross_fit(folder, judged, frames, seats, preset, models_key)
    critics = load_critics(folder, fitted, preset, frames[0].widths)

    predictions = []
    scored = []
    for episode, seat, rows, own_masks in zip(judged, seats, frames, masks, strict=True):
        critic = critics[seat.fold]
        prediction = predict(critic, rows, horizon)
        q_value = predict(critic, rows, horizon, of_chunk=True).value if settings.score == "q_minus_v" else None
        predictions.append(prediction)
        scored.append(score(episode, own_masks, prediction.value, q_value, preset))
    condition = assign_conditions(scored, preset, dataset.profile.rate_hz)
    joined = np.concatenate([condition[i] for i in of_rollouts])
    diagnostics = diagnose([predictions[i] for i in of_rollouts], [frames[i] for i in of_rollouts], rollout_seats)
    if diagnostics is None:
        notes.append("no rollout with a known outcome is set aside, so there are no diagnostics")
    if not (joined != "").any():
        notes.append(f"no rollout with a known outcome has {horizon} policy frames in a row, so none trains an action")
    record = LabelRecord(
        inputs_key=labels_key(judged, preset),
        preset=preset,
        pretrained=pretrained,
        models_key=models_key,
        critics=fitted,
        chunks=int((joined != "").sum()),
        positives=int((joined == Condition.POSITIVE).sum()),
        diagnostics=diagnostics,
        notes=tuple(notes),
    )
    columns = {
        "episode_id": [episode.id for episode in facts],
        "episode_key": [episode.key for episode in judged],
        "fold": [seat.fold for seat in seats],
        "diagnostic": [seat.diagnostic for seat in seats],
        "critic_sha256": [fitted[seat.fold].sha256 for seat in seats],
        "normalisation_key": [fitted[seat.fold].normalisation_key for seat in seats],
        "value": [prediction.expected_return for prediction in predictions],
        "advantage": [each.advantage for each in scored],
        "condition": [labels.tolist() for labels in condition],
    }
    return Labelled(record, pa.table(columns), joined)


def score(episode: Episode, masks: Masks, raw_value: Floats, q_value: Floats | None, preset: Preset) -> Scored:
    """Return an episode's smoothed values, and each scored chunk's advantage.

    `raw_value` [L] is the critic's V. The advantage is Q - V if `q_value` [L] is given, and otherwise Equation 11's.
    """
    value = smoothed(raw_value, episode.segment, preset.labels.smoothing)
    if q_value is None:
        advantage = advantages(episode_rewards(episode, preset), value, preset.masks.advantage_span)
    else:
        advantage = q_value - raw_value
    known = masks.scored
    if episode.facts.kind == Kind.DEMONSTRATION:
        known = masks.chunk & (masks.reach >= preset.masks.advantage_span)
    return Scored(episode, value, np.where(known, advantage, np.nan))
