"""Measuring labels against the twin's truth, as each of a preset's departures from the paper's labelling is added."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import mannwhitneyu

from pave_core.arrays import Bools, Floats
from pave_core.episode import Condition, Kind, Source
from pave_core.errors import PaveError
from pave_core.io.files import Model
from pave_sim.runner.truth import Truth
from pave_train.data.dataset import Episode
from pave_train.experiments.twin.truth import read_truth
from pave_train.labelling.label import label_episodes
from pave_train.presets import Preset
from pave_train.presets.training import LabelSettings
from pave_train.workspace.folders import Workspace

LEAST_PROGRESS_M = 0.01
PAUSED_SHARE = 0.3


class Quality(Model):
    """The quality of one way to label. A figure is None if the episodes hold no chunk of the kind that it needs."""

    stalls_ranked_lower: float | None
    """How often a policy's chunk that makes no true progress scores below one that does. Chance is 0.5."""
    positive_in_setbacks: float | None
    """The share of positive chunks among those that start in a setback from which the policy never recovers."""
    pauses_ranked_lower: float | None
    """How often a demonstrated chunk with a pause scores below one without."""


class _Chunks(NamedTuple):
    """One episode's scored chunks."""

    score: Floats
    positive: Bools
    stalled: Bools
    in_lost_setback: Bools
    paused_share: Floats


def compare_with_truth(workspace: Workspace, number: int, preset: Preset) -> dict[str, Quality]:
    """Label a round with each preset from `departures`, and return the quality of each, by name.

    The round's stored labels are not changed.
    """
    episodes = workspace.training_episodes(number, preset.tasks)[1]
    truths = {episode.facts.id: read_truth(workspace, episode.facts.id) for episode in episodes}
    known = [(episode, truth) for episode in episodes if (truth := truths[episode.facts.id])]
    known = [(episode, truth) for episode, truth in known if len(truth.setback) == len(episode)]
    if not known:
        raise PaveError(f"{workspace.path}: no episode has the twin's truth, which `pave collect` stores")
    qualities = {}
    for name, settings in departures(preset).items():
        rows = {row["episode_id"]: row for row in label_episodes(workspace, number, settings).table.to_pylist()}
        qualities[name] = _quality(known, rows, preset.masks.advantage_span)
    return qualities


def departures(preset: Preset) -> dict[str, Preset]:
    """Return presets by name: the paper's labelling, and then each of this preset's changes to it, cumulatively."""
    own = preset.labels
    current = preset.model_copy(update={"labels": LabelSettings()})
    current = current.changed(["critic.value=expected", "critic.demonstrations=false"])
    found = {"the paper's": current}
    for name, change in {
        "+ value given success": f"critic.value={preset.critic.value}",
        "+ fitted on demonstrations": f"critic.demonstrations={str(preset.critic.demonstrations).lower()}",
        "+ smoothed values": f"labels.smoothing={own.smoothing}",
        "+ ranked by stage": f"labels.stages={own.stages}",
        "+ lost ground is negative": f"labels={own.model_dump_json(exclude={'positive_only_in_successes'})}",
        "+ positive only in successes": f"labels={own.model_dump_json()}",
    }.items():
        changed = current.changed([change])
        if changed != current:
            found[name] = current = changed
    return found


def _quality(known: Sequence[tuple[Episode, Truth]], rows: Mapping[str, Mapping[str, Any]], span: int) -> Quality:
    def chunks_of(kind: Kind) -> _Chunks | None:
        chosen = [(e, truth) for e, truth in known if e.facts.kind == kind and e.facts.id in rows]
        parts = [_chunks(episode, truth, rows[episode.facts.id], span) for episode, truth in chosen]
        return _Chunks._make(map(np.concatenate, zip(*parts, strict=True))) if parts else None

    own = chunks_of(Kind.ROLLOUT)
    shown = chunks_of(Kind.DEMONSTRATION)
    lost = own.positive[own.in_lost_setback] if own else np.zeros(0, bool)
    return Quality(
        stalls_ranked_lower=_ranked_lower(own.score[own.stalled], own.score[~own.stalled]) if own else None,
        positive_in_setbacks=float(np.mean(lost)) if len(lost) else None,
        pauses_ranked_lower=_pauses_ranked_lower(shown) if shown else None,
    )


def _chunks(episode: Episode, truth: Truth, row: Mapping[str, Any], span: int) -> _Chunks:
    t = np.arange(len(episode))
    later = np.minimum(t + span, len(episode) - 1)
    pauses = np.concatenate([[0], np.cumsum(truth.pausing)])
    lost = np.zeros(len(episode), bool)
    by_policy = episode.source == Source.POLICY
    for frame in t[::-1]:
        never_made_good = frame == t[-1] or lost[frame + 1] or not by_policy[frame + 1]
        lost[frame] = truth.setback[frame] and by_policy[frame] and never_made_good
    score = np.array(row["advantage"], float)
    chunks = _Chunks(
        score=score,
        positive=np.array(row["condition"]) == Condition.POSITIVE,
        stalled=truth.work_left_m - truth.work_left_m[later] < LEAST_PROGRESS_M,
        in_lost_setback=lost,
        paused_share=(pauses[later] - pauses[t]) / span,
    )
    # Once the work is done the arms only wait, which is neither progress nor a stall.
    judged = ~np.isnan(score) & (truth.work_left_m > 0)
    return _Chunks._make(column[judged] for column in chunks)


def _pauses_ranked_lower(chunks: _Chunks) -> float | None:
    return _ranked_lower(chunks.score[chunks.paused_share >= PAUSED_SHARE], chunks.score[chunks.paused_share == 0])


def _ranked_lower(bad: Floats, good: Floats) -> float | None:
    if not len(bad) or not len(good):
        return None
    return float(mannwhitneyu(good, bad).statistic / (len(good) * len(bad)))
