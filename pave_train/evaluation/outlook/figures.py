"""What a round's recordings, labels and offline evaluation show, before any trial."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from pave_core.arrays import Bools
from pave_core.episode import Condition, Kind, Source
from pave_core.errors import noting
from pave_train.data.dataset import Episode
from pave_train.evaluation.offline.record import OfflineEvaluation, read_offline
from pave_train.labelling.store import read_label_rows
from pave_train.workspace.folders import Round, Workspace
from pave_train.workspace.results import read_actor_record

LabelRows = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Correction:
    """One stretch of a rollout in which the operator was in control."""

    seconds: float
    handed_back: bool
    """Whether the policy resumed. If not, the correction lasted to the episode's end, and could be no longer."""


@dataclass(frozen=True)
class Figures:
    """The measurements of one round. Each is None where it has not been made."""

    number: int
    offline: OfflineEvaluation | None = None
    collector: OfflineEvaluation | None = None
    """The offline evaluation of the previous round, whose policy ran the newest rollouts."""
    corrections: Sequence[Correction] = ()
    correction_share: float | None = None
    conditioned: bool = True
    neighbour_agreement: float | None = None
    """Cohen's kappa between the labels of chunks that start one frame apart."""
    round_agreement: float | None = None
    """Cohen's kappa between this round's labels and the last round's, on the rollouts that both labelled."""


def round_figures(
    workspace: Workspace, number: int, episodes: Sequence[Episode], rate_hz: float, faults: list[str] | None = None
) -> Figures:
    """Gather a trained round's figures from its stored results, and from those of `episodes` that trained it.

    If `faults` is given, damaged labels or offline evaluations are reported in it and count as missing. Otherwise they
    raise `PaveError`.
    """

    def offline_of(each: Round) -> OfflineEvaluation | None:
        with nullcontext() if faults is None else noting(faults):
            return read_offline(each) if each.actor.exists() else None
        return None

    def labels_of(each: Round) -> LabelRows:
        with nullcontext() if faults is None else noting(faults):
            return read_label_rows(each.labels) if each.labels.exists() else {}
        return {}

    folder = workspace.round(number)
    record = read_actor_record(folder.actor)
    if not number:
        return Figures(number, offline=offline_of(folder))
    before = workspace.round(number - 1)
    trained = set(record.log.episodes)
    rollouts = [each for each in episodes if each.facts.id in trained and each.facts.kind == Kind.ROLLOUT]
    labels = labels_of(folder) if record.preset.needs_labels else {}
    # Demonstrations may have labels too, which are nearly all positive and would pass for agreement.
    labels = {each.facts.id: labels[each.facts.id] for each in rollouts if each.facts.id in labels}
    return Figures(
        number=number,
        offline=offline_of(folder),
        collector=offline_of(before),
        corrections=[correction for episode in rollouts for correction in kept_corrections(episode, rate_hz)],
        correction_share=record.log.source_shares.get("corrections"),
        conditioned=record.preset.conditioned,
        neighbour_agreement=neighbour_agreement(labels),
        round_agreement=round_agreement(labels, labels_of(before)),
    )


def kept_corrections(episode: Episode, rate_hz: float) -> list[Correction]:
    """List an episode's corrections that are used in training. A correction's length counts only its valid frames."""
    edges = np.flatnonzero(np.diff(episode.source == Source.CORRECTION, prepend=False, append=False))
    trains = episode.correction_kept & episode.valid
    return [
        Correction(seconds=int(trains[start:end].sum()) / rate_hz, handed_back=bool(end < len(episode)))
        for start, end in edges.reshape(-1, 2)
        if trains[start:end].any()
    ]


def neighbour_agreement(labels: LabelRows) -> float | None:
    """Return Cohen's kappa between the labels of chunks that start one frame apart, or None if there are none.

    Such chunks share nearly all their actions, so a label that differs between them is noise.
    """
    return _kappa((row["condition"][:-1], row["condition"][1:]) for row in labels.values())


def round_agreement(labels: LabelRows, earlier: LabelRows) -> float | None:
    """Return Cohen's kappa between two rounds' labels of the same chunks, or None if they share none.

    Each round fits critics of its own, so these are two separate judgements.
    """
    return _kappa(
        (row["condition"], earlier[key]["condition"])
        for key, row in labels.items()
        if key in earlier and earlier[key]["episode_key"] == row["episode_key"]
    )


def _kappa(pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> float | None:
    """Return Cohen's kappa over the chunks that have both labels: 0 at chance, and 1 for full agreement."""
    both = [labels for one, other in pairs for labels in zip(one, other, strict=True) if all(labels)]
    if not both:
        return None
    positive: Bools = np.array(both) == Condition.POSITIVE.value
    observed = np.mean(positive[:, 0] == positive[:, 1])
    shares = positive.mean(axis=0)
    by_chance = shares.prod() + (1 - shares).prod()
    # Labels that are all alike tell nothing apart, which is no better than chance.
    return float((observed - by_chance) / (1 - by_chance)) if by_chance < 1 else 0.0
