"""From values and advantages to each chunk's condition."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pave_core.arrays import Bools, Floats, Ints
from pave_core.episode import Condition, Kind, Outcome, Source
from pave_train.data.dataset import Episode
from pave_train.data.layout import Strings
from pave_train.data.masks import segment_bounds
from pave_train.labelling.returns import takeover_frames, top_share
from pave_train.presets import Preset

_GOOD_QUANTILE = 0.75
"""The quantile of demonstrated advantages, within a stage, that marks a person who neither pauses nor fumbles."""


class Scored(NamedTuple):
    """An episode as its critic sees it."""

    episode: Episode
    value: Floats
    """[L]: each frame's value."""
    advantage: Floats
    """[L]: the advantage of the chunk from each frame, or NaN where no chunk is scored."""


def assign_conditions(scored: Sequence[Scored], preset: Preset, rate_hz: float) -> list[Strings]:
    """Return each episode's conditions [L], which are empty where a chunk has none.

    Episodes come in order of id, which breaks ties.
    """
    settings = preset.labels
    reaction = round(settings.reaction_s * rate_hz)
    lost = [np.zeros(len(each.value), bool) for each in scored]
    if settings.lost_ground_is_negative:
        lost = [lost_ground(each.episode, each.value, reaction, preset.masks.horizon) for each in scored]
    shown = [each.episode.facts.kind == Kind.DEMONSTRATION for each in scored]
    tasks = [each.episode.facts.task for each in scored]
    values = [each.value for each in scored]
    open_to_ranking = [np.where(lost[i] | shown[i], np.nan, each.advantage) for i, each in enumerate(scored)]
    share = preset.positive_share if preset.positive_rule == "top_share" else None
    conditions = rank_chunks(open_to_ranking, tasks, share, values, settings.stages)
    if settings.demonstration_slack is not None:
        paces = [_pace(each, preset) if shown[i] else np.full(len(each.value), np.nan) for i, each in enumerate(scored)]
        near_best = partial(_near_best, slack=settings.demonstration_slack)
        of_demonstrations = _by_task_and_stage(paces, tasks, values, settings.stages, near_best)
        conditions = [of_demonstrations[i] if shown[i] else own for i, own in enumerate(conditions)]
    if settings.positive_only_in_successes:
        for each, own in zip(scored, conditions, strict=True):
            for start, end, _ in _lost_attempts(each.episode):
                own[start:end][own[start:end] == Condition.POSITIVE] = ""
    return [np.where(lost[i], Condition.NEGATIVE.value, own) for i, own in enumerate(conditions)]


def rank_chunks(
    advantage: Sequence[Floats],
    tasks: Sequence[str],
    share: float | None,
    values: Sequence[Floats] = (),
    stages: int = 1,
) -> list[Strings]:
    """Return each episode's conditions [L], which are empty where the advantage is NaN.

    The best `share` of a task's chunks are positive, or with None all whose advantage is above 0. With several
    `stages`, a chunk is ranked only among those with similar `values`.
    """

    def is_positive(scores: Floats) -> Bools:
        return scores > 0 if share is None else top_share(scores, share)

    return _by_task_and_stage(advantage, tasks, values or advantage, stages, is_positive)


def _by_task_and_stage(
    scores: Sequence[Floats],
    tasks: Sequence[str],
    values: Sequence[Floats],
    stages: int,
    is_positive: Callable[[Floats], Bools],
) -> list[Strings]:
    """Label each scored chunk among those of its task and stage. Stages are equal-sized groups of similar value.

    A critic sees progress better in some stages of a task than in others. Ranked all together, whole stages would be
    negative, and the positive policy would have no example of them.
    """
    lengths = [len(each) for each in scores]
    score = np.concatenate(scores)
    value = np.concatenate(values)
    task_of = np.repeat(tasks, lengths)
    condition = np.full(len(score), "", "U8")
    for task in set(tasks):
        chunks = np.flatnonzero((task_of == task) & ~np.isnan(score))
        for stage in np.array_split(chunks[np.argsort(value[chunks], kind="stable")], stages):
            if len(stage):
                rows = np.sort(stage)
                condition[rows] = np.where(is_positive(score[rows]), Condition.POSITIVE.value, Condition.NEGATIVE.value)
    return np.split(condition, np.cumsum(lengths)[:-1])


def _pace(scored: Scored, preset: Preset) -> Floats:
    """Return advantages [L] as shares of a chunk's time: 0 is the usual pace, and -1 is standing still."""
    return np.asarray(scored.advantage * 2 * scored.episode.facts.step_limit / preset.masks.advantage_span)


def _near_best(pace: Floats, slack: float) -> Bools:
    """Mark the chunks whose pace is within `slack` of a good one.

    A fixed share would call some of a faultless person's chunks negative, so only time really lost counts.
    """
    return np.asarray(pace >= np.quantile(pace, _GOOD_QUANTILE) - slack)


def lost_ground(episode: Episode, value: Floats, reaction: int, horizon: int) -> Bools:
    """Mark the policy's chunks [L] that reach past its best moment, in an attempt that was taken over or failed.

    There the value is flat, so advantages are noise, and carrying on with an empty gripper would be positive by
    chance. The best moment is the value's peak, and lies at least `reaction` frames before a takeover.
    """
    lost = np.zeros(len(episode), bool)
    by_policy = episode.valid & (episode.source == Source.POLICY)
    for start, end, taken_over in _lost_attempts(episode):
        if by_policy[start:end].any():
            peak = start + int(np.where(by_policy, value, -np.inf)[start:end].argmax())
            best_moment = min(peak, end - 1 - reaction) if taken_over else peak
            lost[max(start, best_moment - horizon + 2) : end] = True
    return np.asarray(lost & by_policy)


def _lost_attempts(episode: Episode) -> Iterator[tuple[int, int, bool]]:
    """Yield (first frame, end, whether taken over) for each stretch that led to a takeover or to failure."""
    takeovers = takeover_frames(episode)
    failed = {len(episode)} if episode.facts.outcome == Outcome.FAILURE else set()
    for end in takeovers | failed:
        helped = np.flatnonzero(episode.source[:end] == Source.CORRECTION)
        yield (int(helped[-1]) + 1 if len(helped) else 0), end, end in takeovers


def smoothed(value: Floats, segment: Ints, reach: int) -> Floats:
    """Average each value [L] with those up to `reach` frames to either side, evenly, and within its segment."""
    t = np.arange(len(value))
    first, last = segment_bounds(segment)
    # An uneven window would bend a steady rise at the segment's ends, and so their advantages.
    own_reach = np.minimum(reach, np.minimum(t - first, last - t))
    sums = np.concatenate([[0], np.cumsum(np.nan_to_num(value))])
    means = (sums[t + own_reach + 1] - sums[t - own_reach]) / (2 * own_reach + 1)
    return np.where(own_reach > 0, means, value)
