"""Which fold each rollout is in. An assignment is stored when first made, and never changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pave_core.episode import EpisodeFacts
from pave_core.errors import PaveError
from pave_core.files import Stored, read_json, write_json


class Folds(Stored):
    """`annotations/folds.json`."""

    count: int
    episodes: dict[str, int]
    """By episode id."""
    groups: dict[str, int]


def assign_folds(path: Path, episodes: Sequence[EpisodeFacts], count: int) -> list[int]:
    """Each episode's fold. A group stays together; a new one goes where its task, round and outcome are rarest."""
    stored = read_json(Folds, path) if path.exists() else Folds(count=count, episodes={}, groups={})
    if stored.count != count:
        raise PaveError(f"{path}: the episodes were dealt into {stored.count} folds, but the preset asks for {count}")
    by_id, by_group = dict(stored.episodes), dict(stored.groups)
    alike = Counter((e.task, e.round, e.outcome, by_id[e.id]) for e in episodes if e.id in by_id)
    sizes = Counter(by_id.values())
    for episode in sorted((e for e in episodes if e.id not in by_id), key=lambda e: e.id):
        stratum = episode.task, episode.round, episode.outcome
        rarest = min((alike[(*stratum, fold)], sizes[fold], fold) for fold in range(count))[2]
        fold = by_id[episode.id] = by_group.setdefault(episode.group or episode.id, rarest)
        alike[(*stratum, fold)] += 1
        sizes[fold] += 1
    if by_id != stored.episodes:
        write_json(path, Folds(count=count, episodes=by_id, groups=by_group))
    return [by_id[episode.id] for episode in episodes]
