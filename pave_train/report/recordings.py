"""What the report says of the recorded episodes: their counts, failures, stops and latencies."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from pave_core.episode import EventKind
from pave_core.errors import PaveError
from pave_core.profile import Profile
from pave_train.data.curate.groups import Group, groups_of
from pave_train.data.dataset import Episode, open_dataset
from pave_train.data.edits import Cause

UNJUDGED = "no cause given"
_MAX_STOP_CAUSES = 20


class Recordings(NamedTuple):
    """A dataset, as far as it can be read."""

    profile: Profile
    episodes: list[Episode]
    unreadable_ids: frozenset[str]


def read_recordings(path: Path, faults: list[str]) -> Recordings:
    """Open a dataset and read each episode without its images. Those that cannot be read are named in `faults`."""
    dataset = open_dataset(path)
    episodes = []
    unreadable = set()
    for episode in dataset:
        try:
            _ = episode.facts, episode.valid  # An episode's file is read only now.
            episodes.append(episode)
        except PaveError as error:
            faults.append(str(error))
            unreadable.add(episode.path.stem)
    return Recordings(dataset.profile, episodes, frozenset(unreadable))


def inventory(episodes: Sequence[Episode]) -> dict[tuple[int, str], Counter[str]]:
    """Count, by round and kind, the `episodes`, their `frames`, the `invalid` ones, and the members of each group."""
    rows = defaultdict[tuple[int, str], Counter[str]](Counter)
    for episode in episodes:
        row = rows[episode.facts.round, str(episode.facts.kind)]
        row.update(episodes=1, frames=len(episode), invalid=int((~episode.valid).sum()))
        row.update(group.value for group in groups_of(episode))
    return dict(sorted(rows.items()))


class FailureRow(NamedTuple):
    """One row of the failure audit."""

    title: str
    by_round: dict[int, int]
    is_cause: bool = False
    """Whether the row counts one primary cause, as a part of the nearest row above that is no cause."""


def failures(episodes: Sequence[Episode]) -> list[FailureRow]:
    """Count the policies' attempts and failures, by round and cause. As in an evaluation, a rescue is a failure."""
    groups = {episode: groups_of(episode) for episode in episodes}
    attempts = [episode for episode in episodes if Group.ATTEMPT in groups[episode]]
    rounds = sorted({episode.facts.round for episode in attempts})

    def row(title: str, members: Sequence[Episode], is_cause: bool = False) -> FailureRow:
        counts = Counter(episode.facts.round for episode in members)
        return FailureRow(title, {number: counts[number] for number in rounds}, is_cause)

    def with_causes(title: str, members: Sequence[Episode]) -> list[FailureRow]:
        by_cause: dict[str, list[Episode]] = {cause: [] for cause in (*get_args(Cause), UNJUDGED)}
        for episode in members:
            by_cause[episode.causes[0] if episode.causes else UNJUDGED].append(episode)
        return [row(title, members), *(row(cause, own, is_cause=True) for cause, own in by_cause.items() if own)]

    if not attempts:
        return []
    rows = [row("Attempts by a policy", attempts)]
    rows += with_causes("Failed, or rescued", [each for each in attempts if Group.FAILED in groups[each]])
    undecided = [each for each in attempts if not groups[each] & {Group.FAILED, Group.SUCCEEDED}]
    if undecided:
        rows += with_causes("Neither rescued nor judged", undecided)
    rows.append(row("With a spill", [each for each in attempts if Group.SPILLED in groups[each]]))
    return rows


class Stop(NamedTuple):
    """Episodes whose first stop had one cause."""

    origin: str
    example: str
    episodes: int
    rounds: list[int]


def stops(episodes: Sequence[Episode]) -> list[Stop]:
    """Group the episodes by their first stop's cause, commonest first. Causes that differ only in digits are merged."""
    groups = defaultdict(list)
    for episode in episodes:
        stop = next((event for event in episode.events if event.kind == EventKind.STOP), None)
        if stop:
            words = "".join(letter for letter in stop.cause if not letter.isdigit())
            groups[stop.origin, words].append((stop.cause, episode.facts.round))
    rows = [Stop(origin, own[0][0], len(own), sorted({n for _, n in own})) for (origin, _), own in groups.items()]
    rows.sort(key=lambda row: -row.episodes)
    rest = rows[_MAX_STOP_CAUSES:]
    if rest:
        rounds = sorted({number for row in rest for number in row.rounds})
        rows[_MAX_STOP_CAUSES:] = [Stop("", f"{len(rest)} other causes", sum(row.episodes for row in rest), rounds)]
    return rows


def latencies(episodes: Sequence[Episode]) -> dict[str, tuple[float, ...]]:
    """Return, by policy id, the number of timed chunks and their p50, p99 and longest inference time in ms."""
    times = defaultdict[str, list[float]](list)
    for episode in episodes:
        times[episode.facts.policy_id] += episode.provenance.inference_ms
    return {name: (len(ms), *np.percentile(ms, [50, 99, 100]).tolist()) for name, ms in sorted(times.items()) if ms}
