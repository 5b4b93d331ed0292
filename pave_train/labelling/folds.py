"""Which fold each rollout is in. An assignment is stored when first made, and never changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pave_core.episode import EpisodeFacts
from pave_core.io.files import Model, Stored, read_json, write_json
from pave_train.presets.training import CriticSettings
from pave_train.workspace.eligibility import group_of, set_aside


class _Deal(Model):
    """The assignment of episodes and groups to folds, for one number of folds."""

    episodes: dict[str, int]
    """Each episode's fold, by episode id."""
    groups: dict[str, int]


class Folds(Stored):
    """The contents of `annotations/folds.json`."""

    deals: dict[int, _Deal]
    """The assignment for each number of folds that has been used."""


class Seat(NamedTuple):
    """A rollout's fold, group and role in cross-fitting."""

    fold: int
    """The fold whose critic scores the rollout."""
    group: str
    diagnostic: bool
    """Whether the rollout is kept for diagnostics, so that no critic is fitted on it."""


def assign_folds(path: Path, episodes: Sequence[EpisodeFacts], settings: CriticSettings) -> list[Seat]:
    """Return each episode's `Seat`, and store any new assignments in `path`.

    A group stays in one fold. A new group goes to the fold where its task, round and outcome are rarest.
    """
    count = settings.folds
    deals = read_json(Folds, path).deals if path.exists() else {}
    stored = deals.get(count, _Deal(episodes={}, groups={}))
    by_id = dict(stored.episodes)
    by_group = dict(stored.groups)
    alike = Counter((e.task, e.round, e.outcome, by_id[e.id]) for e in episodes if e.id in by_id)
    sizes = Counter(by_id.values())
    for episode in sorted((e for e in episodes if e.id not in by_id), key=lambda e: e.id):
        stratum = episode.task, episode.round, episode.outcome
        rarest = min((alike[(*stratum, fold)], sizes[fold], fold) for fold in range(count))[2]
        fold = by_id[episode.id] = by_group.setdefault(group_of(episode), rarest)
        alike[(*stratum, fold)] += 1
        sizes[fold] += 1
    if by_id != stored.episodes:
        write_json(path, Folds(deals=deals | {count: _Deal(episodes=by_id, groups=by_group)}), durable=True)
    return [Seat(by_id[e.id], group_of(e), set_aside(e, "diagnostics", settings.diagnostic_share)) for e in episodes]


def complement(seats: Sequence[Seat], fold: int, count: int) -> list[int]:
    """Return the indices of the rollouts that the critic of `fold`, of `count` folds, may be fitted on.

    With a single fold the critic sees its own rollouts, which is the in-sample control.
    """
    return [i for i, seat in enumerate(seats) if not seat.diagnostic and (seat.fold != fold or count == 1)]
