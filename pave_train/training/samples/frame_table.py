"""All samples that a run could draw, one row each: every frame of its episodes, and the moments of takeover."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pave_core.arrays import Bools, Floats, Ints
from pave_core.episode import Condition, Kind, Outcome, Source
from pave_train.data.data_use.rule import Frames
from pave_train.data.dataset import Episode
from pave_train.data.layout import Strings
from pave_train.data.masks import Masks, episode_masks, exemplary_frames
from pave_train.presets import Preset

ANY_DELAY = -1
_ONSET_FRAMES = 2


@dataclass(frozen=True)
class FrameTable:
    """One row for each sample that could be drawn. Every array is [rows], unless it says otherwise."""

    episode: Ints
    t: Ints
    place: Ints
    """The frame's index among all the episodes' frames, concatenated."""
    actions: Floats
    """[any, action size]: all frames' actions, followed by copies that run on into the plan that a takeover cut off."""
    chunk_start: Ints
    """Where in `actions` the chunk from this frame starts."""
    frames: Frames
    steps: Ints
    """How many rows of the chunk from this frame could be imitated."""
    delay: Ints
    """How many rows of the chunk must count as committed, or `ANY_DELAY`."""
    others: Ints
    """[rows, 1 + K]: the second frames of the local pair and of the anchors."""
    weights: Floats
    """[rows, 1 + K]: the loss weights of the local pair and of the anchors."""
    remaining: Ints
    reach: Ints

    @classmethod
    def of(cls, episodes: Sequence[Episode], conditions: Mapping[str, Strings], preset: Preset) -> FrameTable:
        """Build the table of these episodes. `conditions` holds, by episode id, each frame's label or ""."""
        masks = [episode_masks(episode, preset.masks) for episode in episodes]
        labels = [conditions.get(episode.facts.id) for episode in episodes]
        episode_of = np.repeat(np.arange(len(episodes)), [len(episode) for episode in episodes])
        t = np.concatenate([np.arange(len(episode)) for episode in episodes])

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(mask, name) for mask in masks])

        steps = np.concatenate([_steps(*each, preset) for each in zip(episodes, masks, labels, strict=True)])
        actions, chunk_start, steps = _with_plans(episodes, steps, joined("reach"), preset.masks.horizon)
        demonstrated = np.array([episode.facts.kind == Kind.DEMONSTRATION for episode in episodes])[episode_of]
        corrected = np.concatenate([episode.correction_kept for episode in episodes]) & ~demonstrated
        by_policy = np.concatenate([episode.valid & (episode.source == Source.POLICY) for episode in episodes])
        since_start = t - joined("segment_start")
        takeovers = np.flatnonzero(corrected & (steps > 0) & (t > 0) & np.roll(by_policy, 1))
        taken_over, lead = _lead_ins(takeovers, since_start, preset)

        # A lead-in is an extra row for a frame just before a takeover. It takes its flags from the correction's start.
        place = np.concatenate([np.arange(len(t)), taken_over - lead])
        like = np.concatenate([np.arange(len(t)), taken_over])
        delay = np.concatenate([np.full(len(t), ANY_DELAY), lead])
        weights = np.column_stack([joined("local"), joined("relative_weight")])[place]
        weights[delay != ANY_DELAY] = 0
        task = np.unique([episode.facts.task for episode in episodes], return_inverse=True)[1][episode_of]
        words = [np.full(len(e), "") if own is None else own for e, own in zip(episodes, labels, strict=True)]
        frames = Frames(
            demonstrated=demonstrated[like],
            corrected=corrected[like],
            onset=(corrected & (since_start < _ONSET_FRAMES))[like],
            succeeded=np.array([episode.facts.outcome == Outcome.SUCCESS for episode in episodes])[episode_of[like]],
            negative=_negatives(np.concatenate(words), 2 * task + demonstrated, preset)[like],
            has_chunk=steps[like] > 0,
            has_pair=np.asarray((weights > 0).any(1)),
        )
        return cls(
            episode=episode_of[place],
            t=t[place],
            place=place,
            actions=actions,
            chunk_start=np.where(delay == ANY_DELAY, chunk_start[place], place),
            frames=frames,
            steps=np.minimum(steps[like] + delay.clip(0), preset.masks.horizon),
            delay=delay,
            others=np.column_stack([joined("local_index"), joined("relative_index")])[place],
            weights=weights,
            remaining=np.where(delay == ANY_DELAY, joined("remaining")[place], 0),
            reach=joined("reach")[place],
        )


def _with_plans(episodes: Sequence[Episode], steps: Ints, reach: Ints, horizon: int) -> tuple[Floats, Ints, Ints]:
    """Let the chunks that a takeover cut short run on into what the policy had planned, which the operator refused.

    Returns `FrameTable`'s `actions`, and each frame's `chunk_start` and `steps`.
    """
    parts = [episode.action for episode in episodes]
    chunk_start = np.arange(len(steps))
    steps = steps.copy()
    first = 0
    for episode in episodes:
        for event in (event for event in episode.events if event.planned and 0 < event.frame <= len(episode)):
            t = np.arange(max(0, event.frame - horizon + 1), event.frame)
            t = t[(steps[first + t] > 0) & (t + reach[first + t] == event.frame - 1)]
            chunk_start[first + t] = sum(map(len, parts)) + t
            steps[first + t] = np.minimum(event.frame - t + len(event.planned), horizon)
            parts.append(np.concatenate([episode.action[: event.frame], event.planned]))
        first += len(episode)
    return np.concatenate(parts), chunk_start, steps


def _lead_ins(takeovers: Ints, since_start: Ints, preset: Preset) -> tuple[Ints, Ints]:
    """Return each lead-in's takeover frame [n], and how many of the policy's frames before it are committed [n].

    In real time a policy must turn back while its last actions, which carry on, are already committed. A chunk that
    starts with the correction never shows that, and the policy learns to follow whatever it has committed.
    """
    leads = np.arange(1, 1 + preset.max_delay) if preset.short_chunks else np.empty(0, int)
    which, lead = np.nonzero(leads <= 1 + since_start[takeovers - 1, None])
    return takeovers[which], leads[lead]


def _steps(episode: Episode, masks: Masks, labels: Strings | None, preset: Preset) -> Ints:
    """Return how many rows [L] of each frame's chunk could be imitated."""
    # Without labels, an actor learns from the chunks that would have had one.
    labelled = masks.scored if labels is None else labels != ""
    imitable = masks.chunk & (labelled | ~masks.ranked)
    if preset.short_chunks:
        imitable |= exemplary_frames(episode) | labelled
    return np.where(imitable, np.minimum(masks.reach + 1, preset.masks.horizon), 0)


def _negatives(labels: Strings, group: Ints, preset: Preset) -> Bools:
    """Mark the negative chunks, after any shuffle or flips of Tables 27 and 28. A shuffle stays within each `group`."""
    negative = np.asarray(labels == Condition.NEGATIVE)
    rng = np.random.default_rng([preset.seed, 27])
    for each in np.unique(group[labels != ""]):
        labelled = np.flatnonzero((group == each) & (labels != ""))
        if preset.rule.shuffles_labels:
            negative[labelled] = rng.permutation(negative[labelled])
        negative[rng.choice(labelled, round(preset.label_flip_share * len(labelled)), replace=False)] ^= True
    return negative
