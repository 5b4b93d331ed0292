"""A round's labels on disk: a sidecar of the episodes, which themselves never change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import feather

from pave_core.episode import Kind, Outcome
from pave_core.errors import PaveError
from pave_core.io.files import atomic, file_digest, key_of, read_json, write_json
from pave_train.data.dataset import Episode
from pave_train.data.layout import Strings
from pave_train.presets import Preset
from pave_train.presets.training import LabelSettings
from pave_train.workspace.results import LABEL_RECORD, RECIPE_VERSION, LabelRecord

TABLE = "labels.arrow"


@dataclass(frozen=True)
class Labels:
    """A round's labels, loaded."""

    record: LabelRecord
    conditions: dict[str, Strings]
    """By episode id, each frame's condition [L]; empty where no chunk was ranked."""


def rollouts_of(episodes: Sequence[Episode]) -> list[Episode]:
    """Return the episodes that are rollouts."""
    return [episode for episode in episodes if episode.facts.kind == Kind.ROLLOUT]


def judged_episodes(episodes: Sequence[Episode], preset: Preset) -> list[Episode]:
    """Return the episodes that critics are fitted on and score: the rollouts, and optionally demonstrations.

    Returns are scaled by the step limit. A person is often given more time than a policy, or no limit at all, so a
    demonstration takes the limit of its task's rollouts, and counts only if its task has some.
    """
    limits: dict[str, int] = {}
    for rollout in rollouts_of(episodes):
        limits[rollout.facts.task] = max(limits.get(rollout.facts.task, 0), rollout.facts.step_limit)
    judged = []
    for episode in episodes:
        facts = episode.facts
        shown = facts.kind == Kind.DEMONSTRATION and facts.outcome == Outcome.SUCCESS
        if facts.kind == Kind.ROLLOUT:
            judged.append(episode)
        elif preset.critic.demonstrations and shown and facts.task in limits:
            judged.append(episode.with_step_limit(limits[facts.task]))
    return judged


def critic_recipe(preset: Preset) -> str:
    """Return the hash of the settings that a critic depends on.

    The weights' locations are left out, since weights are identified by their digests.
    """
    encoder = preset.critic_encoder.model_dump(mode="json", exclude={"weights"}, exclude_defaults=True)
    own = preset.critic.model_dump(mode="json", exclude={"encoder": True, "text": {"weights"}}, exclude_defaults=True)
    # Clips are pooled before they are stored, and are not quantised.
    rounded = preset.cache.budget_gb and preset.cache.frame_bits < 32 and not preset.critic_encoder.encodes_pairs
    rounding = [preset.cache.frame_bits] if rounded else []
    return key_of(preset.seed, preset.masks.horizon, encoder, own, *rounding)


def labels_key(episodes: Sequence[Episode], preset: Preset) -> str:
    """Return the hash of the episodes and settings that labels depend on."""
    critics = critic_recipe(preset)
    ranking: list[object] = [preset.masks.advantage_span, preset.positive_rule, preset.positive_share]
    if preset.labels != LabelSettings():  # Defaults are left out, so that stored labels keep their hash.
        ranking += [preset.labels, preset.masks.horizon]
    return key_of(RECIPE_VERSION, critics, ranking, [episode.key for episode in judged_episodes(episodes, preset)])


def write_labels(folder: Path, record: LabelRecord, table: pa.Table) -> LabelRecord:
    """Store the labels, and return the record with the table's hash. `docs/reference/formats.md` has its columns."""
    with atomic(folder) as partial:
        partial.mkdir()
        feather.write_feather(table, partial / TABLE)
        record = record.model_copy(update={"table_sha256": file_digest(partial / TABLE)})
        write_json(partial / LABEL_RECORD, record)
    return record


def read_labels(folder: Path, episodes: Sequence[Episode], preset: Preset) -> Labels:
    """Read labels, refusing those that were made from other episodes or settings."""
    if not (folder / LABEL_RECORD).is_file():
        raise PaveError(f"{folder}: this round has no labels; `pave label` makes them")
    record = read_json(LabelRecord, folder / LABEL_RECORD)
    if record.inputs_key != labels_key(episodes, preset):
        raise PaveError(f"{folder}: made from other rollouts or settings; run `pave label` again")
    return Labels(record, {key: np.array(row["condition"]) for key, row in read_label_rows(folder).items()})


def read_label_rows(folder: Path) -> dict[str, dict[str, Any]]:
    """Return the label table's rows by episode id, without checking that they are up to date."""
    stated = read_json(LabelRecord, folder / LABEL_RECORD).table_sha256
    try:
        if stated not in ("", file_digest(folder / TABLE)):
            raise PaveError(f"{folder / TABLE}: has changed since it was written; `pave label` makes it again")
        return {row["episode_id"]: row for row in feather.read_table(folder / TABLE).to_pylist()}
    except (pa.ArrowException, OSError, KeyError) as error:
        raise PaveError(f"{folder / TABLE}: cannot be read ({error}); `pave label` makes it") from None
