"""Which episodes a round may learn from, and which of those are kept out of a fit to measure it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pave_core.episode import EpisodeFacts, Kind, Outcome
from pave_core.errors import PaveError, choices_hint
from pave_core.io.files import key_of
from pave_core.seeds import split_of
from pave_train.data.dataset import Dataset, Episode

_VALIDATION = "validation"
_FEWEST_TO_SPLIT = 3
"""With fewer demonstrations than this, all of them train."""
_ONE_IN = 10
_ENOUGH_HELD_OUT = 3
"""A small dataset's validation split is topped up to one demonstration in `_ONE_IN`: at least one, at most this."""


class BaseSplit(NamedTuple):
    """The ids of the episodes that a base actor was trained on, and of those that it held out."""

    trained: frozenset[str]
    held_out: frozenset[str]


def exclusion(episode: Episode, number: int, tasks: Sequence[str]) -> str:
    """Return why round `number` does not learn from an episode, or an empty string if it does."""
    facts = episode.facts
    if facts.kind == Kind.EVALUATION:
        return "evaluation"
    if facts.outcome.excluded:
        return str(facts.outcome)
    if tasks and facts.task not in tasks:
        return "another task"
    if facts.round > number or (facts.kind == Kind.ROLLOUT and not number):
        return "a later round"
    return "" if episode.valid.any() else "no valid frame"


def training_episodes(dataset: Dataset, number: int, tasks: Sequence[str] = ()) -> list[Episode]:
    """Return the episodes that round `number` learns from, of `tasks` or of all tasks.

    Raise `PaveError` for an unknown task, or for an episode whose initial state is reserved for evaluation.
    """
    known = {episode.facts.task for episode in dataset}
    unknown = [task for task in tasks if task not in known]
    if unknown:
        raise PaveError(f"{dataset.path}: no episode has the task {unknown[0]!r}; {choices_hint(unknown[0], known)}")
    trials = [e.facts for e in dataset if e.facts.kind == Kind.EVALUATION and not e.facts.outcome.excluded]
    evaluated = {facts.group: f"the evaluation episode {facts.id}" for facts in trials if facts.group}
    episodes = [episode for episode in dataset if not exclusion(episode, number, tasks)]
    for facts in (episode.facts for episode in episodes):
        split = split_of(facts.group)
        rival = f"the {split} trials" if split else evaluated.get(facts.group)
        if rival:
            raise PaveError(
                f"{dataset.path}: the {facts.kind} {facts.id} shares its group, {facts.group!r}, with {rival}, so it "
                f"may not be trained on; leave it out with `pave dataset edit --exclude`"
            )
    return episodes


def group_of(facts: EpisodeFacts) -> str:
    """Return an episode's group, or else its id. Related resets and copies share a group, which is never split."""
    return facts.group or facts.id


def set_aside(facts: EpisodeFacts, purpose: str, share: float) -> bool:
    """Return whether an episode's group is among the roughly `share` of all groups that are set aside for `purpose`.

    The answer depends on no seed and no other episode, so it holds in every round.
    """
    return _lot(facts, purpose) < share * 16**16


def _lot(facts: EpisodeFacts, purpose: str) -> int:
    return int(key_of(purpose, group_of(facts)), 16)


def is_for_base(facts: EpisodeFacts) -> bool:
    """Return whether the base actor may learn from an episode, and not only the rounds after it."""
    return facts.kind == Kind.DEMONSTRATION and facts.round == 0


def held_out_episodes(episodes: Sequence[EpisodeFacts], share: float, base: BaseSplit | None = None) -> list[bool]:
    """Mark which of a round's episodes are held out of training, to validate the actor.

    About `share` of the groups are held out, each by its own hash. In a small dataset that may pick too few
    demonstrations, so the base holds out some more. A later round passes the `base` that it builds on and keeps that
    split: nothing that trained the base is held out. No task is left without a demonstration, and a share of 0 holds
    nothing out.
    """
    if not share:
        return [False] * len(episodes)
    groups = {group_of(facts) for facts in episodes if set_aside(facts, _VALIDATION, share)}
    if base is None:
        groups = _topped_up(groups, [facts for facts in episodes if is_for_base(facts)])
    else:
        groups |= {group_of(facts) for facts in episodes if facts.id in base.held_out}
        groups -= {group_of(facts) for facts in episodes if facts.id in base.trained}
    taught = _taught_tasks([facts for facts in episodes if facts.kind == Kind.DEMONSTRATION], groups)
    return [facts.task in taught and group_of(facts) in groups for facts in episodes]


def _taught_tasks(demonstrations: Sequence[EpisodeFacts], held_groups: set[str]) -> set[str]:
    return {facts.task for facts in demonstrations if group_of(facts) not in held_groups}


def _topped_up(groups: set[str], demonstrations: Sequence[EpisodeFacts]) -> set[str]:
    """Add the groups with the next lowest hashes, until enough demonstrations are held out."""
    # A failed demonstration has no actions to imitate, so it can neither teach a task nor measure a policy.
    sound = [facts for facts in demonstrations if facts.outcome != Outcome.FAILURE]
    if len(sound) < _FEWEST_TO_SPLIT:
        return groups
    wanted = min(max(1, len(sound) // _ONE_IN), _ENOUGH_HELD_OUT)
    taught = _taught_tasks(sound, groups)
    for candidate in sorted(sound, key=lambda facts: _lot(facts, _VALIDATION)):
        if sum(facts.task in taught and group_of(facts) in groups for facts in sound) >= wanted:
            break
        larger = groups | {group_of(candidate)}
        # One group may be most of a dataset, as when a whole day's recordings share a scene.
        added = sum(group_of(facts) == group_of(candidate) for facts in sound)
        if 2 * added < len(sound) and _taught_tasks(sound, larger) == taught:
            groups = larger
    return groups
