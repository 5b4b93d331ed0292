"""A round's batches as a LeRobot dataset, for a trainer that knows nothing of sources, shares or labels.

LeRobot's and openpi's trainers draw every frame equally often, and read only its images, state, task and following
actions. So a share becomes a number of copies, and a label either leaves frames out or changes their task's words.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pave_core.arrays import Bools, Ints
from pave_core.episode import Condition, Source, Word
from pave_core.errors import PaveError
from pave_core.io.files import atomic, read_json, write_json
from pave_train.data.dataset import Episode
from pave_train.data.formats.lerobot import layout as layout
from pave_train.data.layout import Strings
from pave_train.export.lerobot.dataset import Excerpt, label_columns, refuse_existing, write_excerpts
from pave_train.labelling.store import read_label_rows, read_labels, rollouts_of
from pave_train.presets import Preset
from pave_train.training.samples.frame_table import ANY_DELAY, FrameTable
from pave_train.workspace.folders import Workspace
from pave_train.workspace.results import LABEL_RECORD, LabelRecord

MOST_GROWTH = 4
"""Unless a size is asked for, a mix has at most this many times the frames that it is drawn from."""
NEGATIVE_WORDS = "Advantage: negative"
UNKNOWN_WORDS = "Advantage: unknown"
"""This and `NEGATIVE_WORDS` follow the instruction. A positive chunk gets neither, so deployment adds nothing."""


class LabelUse(Word):
    """What becomes of the chunks that the policy chose by itself."""

    FILTER = "filter"
    """Only the policy's positive chunks are exported."""
    PROMPT = "prompt"
    """All are exported, and a frame that starts no positive chunk says so in its task's text."""
    NONE = "none"
    """None of the policy's chunks is exported, so no critic is needed."""


class _Stretch(NamedTuple):
    """Frames of one episode that follow each other without a gap or a change of who is in control."""

    episode: int
    frames: range


class _Part(NamedTuple):
    """Stretches that are drawn from evenly, and their share of the mix before the shares are normalised."""

    stretches: list[_Stretch]
    share: float

    @property
    def frames(self) -> int:
        return sum(len(stretch.frames) for stretch in self.stretches)


@dataclass(frozen=True)
class MixOptions:
    """How to write a mix."""

    version: str = "v3.0"
    as_video: bool = False
    labels: LabelUse = LabelUse.FILTER
    frames: int | None = None
    """Roughly how many frames to write. By default enough for every stretch to appear, up to `MOST_GROWTH`."""


def labelling_preset(workspace: Workspace, number: int) -> Preset | None:
    """Return the preset that a round's labels were made with, if it has any."""
    record = workspace.round(number).labels / LABEL_RECORD
    return read_json(LabelRecord, record).preset if record.is_file() else None


def export_mix(workspace: Workspace, number: int, preset: Preset, out: Path, options: MixOptions) -> layout.MixRecord:
    """Write what round `number` learns from to `out`, atomically, in the proportions of the preset's batches."""
    refuse_existing(out)
    dataset, episodes = workspace.training_episodes(number, preset.tasks)
    if not episodes:
        raise PaveError(f"{dataset.path}: holds no episode for round {number} or before")
    folder = workspace.round(number).labels
    reads_labels = options.labels != LabelUse.NONE and bool(rollouts_of(episodes))
    conditions = read_labels(folder, episodes, preset).conditions if reads_labels else {}
    parts = _parts(FrameTable.of(episodes, conditions, preset), preset, options.labels)
    if not parts:
        raise PaveError(f"{dataset.path}: round {number} has no chunk of {preset.masks.horizon} actions to imitate")
    drawn = _draw(parts, options.frames, np.random.default_rng([preset.seed, number]))

    rows = read_label_rows(folder) if reads_labels else None
    columns = [label_columns(episode, rows, folder) for episode in episodes]
    words = [_words(episode, conditions.get(episode.facts.id), options.labels) for episode in episodes]
    excerpts = [Excerpt(episodes[i], frames, words[i], columns[i]) for i, frames in drawn]
    facts = [episodes[i].facts for i in sorted({stretch.episode for stretch in drawn})]
    record = layout.MixRecord(
        round=number,
        preset=preset.name,
        labels=options.labels.value,
        platforms=tuple(sorted({each.platform for each in facts})),
        tasks=layout.tasks_of(dataset.profile, facts),
        frames=sum(len(stretch.frames) for stretch in drawn),
        distinct_frames=len({(i, t) for i, frames in set(drawn) for t in frames}),
        shares=_shares(excerpts),
        episodes=tuple((episodes[i].facts.id, int(episodes[i].rows[frames[0]])) for i, frames in drawn),
    )
    with atomic(out) as partial:
        write_excerpts(partial, dataset.profile, excerpts, options.version, options.as_video)
        write_json(partial / layout.MIX, record)
    return record


def _parts(table: FrameTable, preset: Preset, use: LabelUse) -> list[_Part]:
    """Turn each source of the preset's rule into stretches. A source's share shrinks with the frames left out of it."""
    frames = table.frames
    selection = preset.rule.select(frames, preset.batch_shares)
    # The other rows lead from the policy's committed actions into a correction, which these trainers cannot express.
    own = table.delay == ANY_DELAY
    wanted = own & selection.imitated
    if use != LabelUse.PROMPT:
        wanted &= ~frames.negative
    if use == LabelUse.NONE:
        wanted &= ~frames.by_policy
    chunk_rows = np.minimum(table.steps, table.reach + 1)
    parts = []
    by_policy = np.zeros_like(wanted)
    policy_share = 0.0
    for source in selection.sources:
        share_of_frame = source.share / max(1, int((source.frames & own).sum()))
        starts = source.frames & wanted
        if use == LabelUse.PROMPT:
            by_policy |= starts & frames.by_policy
            policy_share += share_of_frame * int((starts & frames.by_policy).sum())
            starts &= ~frames.by_policy
        parts.append(_Part(list(_stretches(table, starts, chunk_rows, 1)), share_of_frame * int(starts.sum())))
    # Where each frame carries its own label, nothing needs to be cut short before its segment ends.
    parts.append(_Part(list(_stretches(table, by_policy, table.reach + 1, math.inf)), policy_share))
    return [part for part in parts if part.stretches and part.share > 0]


def _stretches(table: FrameTable, starts: Bools, lengths: Ints, most_apart: float) -> Iterator[_Stretch]:
    """Yield the frames that the chunks from `starts` cover, each `lengths` long.

    Chunks that overlap, and start at most `most_apart` frames apart, share a stretch. A trainer starts a chunk at every
    frame, so with 1 each of its chunks is one of these, or the end of one.
    """
    current: _Stretch | None = None
    previous = 0
    for row in np.flatnonzero(starts):
        episode = int(table.episode[row])
        first = int(table.t[row])
        end = first + int(lengths[row])
        if current and current.episode == episode and first < current.frames.stop and first - previous <= most_apart:
            current = _Stretch(episode, range(current.frames.start, max(end, current.frames.stop)))
        else:
            if current:
                yield current
            current = _Stretch(episode, range(first, end))
        previous = first
    if current:
        yield current


def _draw(parts: Sequence[_Part], frames: int | None, rng: np.random.Generator) -> list[_Stretch]:
    """Cycle through each part's stretches in a random order, until it is as near as possible to its share."""
    total_share = sum(part.share for part in parts)
    for_all_to_appear = max(part.frames * total_share / part.share for part in parts)
    size = frames or min(for_all_to_appear, MOST_GROWTH * sum(part.frames for part in parts))
    drawn = []
    for part in parts:
        missing = size * part.share / total_share
        for count, index in enumerate(cycle(rng.permutation(len(part.stretches)))):
            stretch = part.stretches[index]
            if count and missing < len(stretch.frames) / 2:
                break
            drawn.append(stretch)
            missing -= len(stretch.frames)
    return sorted(drawn, key=lambda stretch: (stretch.episode, stretch.frames.start))


def _words(episode: Episode, conditions: Strings | None, use: LabelUse) -> list[str]:
    """Return the task's words for each of an episode's frames."""
    instruction = episode.facts.instruction
    words = [instruction] * len(episode)
    if use == LabelUse.PROMPT and conditions is not None:
        sentence = f"{instruction.rstrip('. ')}."
        for t, condition in enumerate(conditions):
            if condition == Condition.NEGATIVE:
                words[t] = f"{sentence} {NEGATIVE_WORDS}"
            elif condition != Condition.POSITIVE and episode.source[t] == Source.POLICY:
                words[t] = f"{sentence} {UNKNOWN_WORDS}"
    return words


def _shares(excerpts: Sequence[Excerpt]) -> dict[str, float]:
    """Return the share of the written frames, by who was in control."""
    counts: Counter[str] = Counter()
    for excerpt in excerpts:
        counts[str(excerpt.episode.source[excerpt.frames[0]])] += len(excerpt.frames)
    return {source: count / counts.total() for source, count in sorted(counts.items())}
