"""What a dataset holds, and what of it trains: the counts of the paper's Table 8."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from pave_core.arrays import Ints
from pave_core.episode import Kind, Source
from pave_core.io.files import Model
from pave_train.data.dataset import Episode
from pave_train.data.layout import Strings
from pave_train.data.masks import MaskSettings, episode_masks, segment_bounds


class Counts(Model):
    """The columns of the paper's Table 8, and what else trains."""

    episodes: int = 0
    frames: int = 0
    invalid_frames: int = 0
    actor_chunks: int = 0
    local_pairs: int = 0
    relative_pairs: int = 0
    ranked_chunks: int = 0
    value_frames: int = 0
    critic_pairs: int = 0


class Group(Counts):
    """The frames of one task, round and source. An episode with a takeover counts under both of its sources."""

    task: str
    round: int
    source: str
    """Who was in control, or `evaluation`."""


class Inventory(Counts):
    """The output of `pave dataset info`."""

    takeover_episodes: int = 0
    stopped_episodes: int = 0
    cut_episodes: int = 0
    edited_episodes: int = 0
    trimmed_frames: int = 0
    lost_steps: int = 0
    short_corrections: int = 0
    """The number of correction segments of fewer than H frames, which train no action."""
    groups: tuple[Group, ...]
    outcomes: dict[str, int]
    """Episodes by kind and outcome, as in `rollout/success`."""
    invalid_reasons: dict[str, int]
    """Invalid frames by reason, the commonest first."""
    no_chunk_reasons: dict[str, int]
    """The frames that start no actor chunk, each under its first reason."""
    excluded: dict[str, str]
    """The reason of each hardware-invalid or discarded episode, by id."""


def take_inventory(episodes: Iterable[Episode], settings: MaskSettings) -> Inventory:
    """Count the frames, chunks and pairs of `episodes`."""
    totals = Counter[str]()
    outcomes = Counter[str]()
    reasons = Counter[str]()
    no_chunk = Counter[str]()
    groups = defaultdict[tuple[str, int, str], Counter[str]](Counter)
    excluded = {}
    recordings: set[str] = set()
    for episode in episodes:
        facts = episode.facts
        masks = episode_masks(episode, settings)
        start, end = segment_bounds(episode.segment)
        correction_starts = episode.valid & (episode.source == Source.CORRECTION) & (start == np.arange(len(episode)))
        counted = {
            "frames": np.ones_like(episode.valid),
            "invalid_frames": ~episode.valid,
            "actor_chunks": masks.chunk,
            "local_pairs": masks.local,
            "relative_pairs": masks.relative_weight > 0,
            "ranked_chunks": masks.ranked,
            "value_frames": masks.value,
            "critic_pairs": masks.critic_pair,
        }
        sources = np.full(len(episode), facts.kind.value) if facts.kind == Kind.EVALUATION else episode.source
        for source in set(sources.tolist()):
            counts = {name: int(mask[sources == source].sum()) for name, mask in counted.items()}
            groups[facts.task, facts.round, source].update(counts, episodes=1)
            totals.update(counts)
        first_part = episode.header.facts.id not in recordings
        recordings.add(episode.header.facts.id)
        totals.update(
            episodes=1,
            takeover_episodes=int(episode.rescued),
            stopped_episodes=int(episode.stopped),
            cut_episodes=int(not facts.ended),
            edited_episodes=int(episode.unedited() is not episode),
            trimmed_frames=(episode.header.length if first_part else 0) - len(episode),
            lost_steps=episode.provenance.lost_steps if first_part else 0,
            short_corrections=int((correction_starts & (end - start + 1 < settings.horizon)).sum()),
        )
        outcomes[f"{facts.kind}/{facts.outcome}"] += 1
        reasons.update(episode.invalid_reason[~episode.valid].tolist())
        no_chunk.update(_why_no_chunk(episode, end, settings.horizon)[~masks.chunk].tolist())
        if facts.outcome.excluded:
            excluded[facts.id] = facts.reason
    return Inventory(
        **totals,
        groups=tuple(Group(task=t, round=r, source=s, **counts) for (t, r, s), counts in sorted(groups.items())),
        outcomes=dict(sorted(outcomes.items())),
        invalid_reasons=dict(reasons.most_common()),
        no_chunk_reasons=dict(no_chunk.most_common()),
        excluded=excluded,
    )


def _why_no_chunk(episode: Episode, segment_end: Ints, horizon: int) -> Strings:
    """Return the first reason [L] why no chunk starts at each frame. It is meaningless where one does start."""
    facts = episode.facts
    chunk_end = np.arange(len(episode)) + horizon - 1
    reasons = {
        "the episode is excluded": facts.outcome.excluded,
        "the episode is an evaluation": facts.kind == Kind.EVALUATION,
        "the frame is invalid": ~episode.valid,
        "the chunk would pass the episode's end": chunk_end >= len(episode),
        "the chunk would cross a takeover, stop, gap or invalid frame": chunk_end > segment_end,
        "the correction was rejected, or never verified": episode.source == Source.CORRECTION,
        "the rollout's outcome is unknown": episode.source == Source.POLICY,
    }
    holds = [np.broadcast_to(mask, len(episode)) for mask in reasons.values()]
    return np.select(holds, list(reasons), "the demonstration failed, or was interrupted")
