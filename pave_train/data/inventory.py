"""What a dataset holds, and what of it trains: the counts of the paper's Table 8."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np

from pave_core.episode import Source
from pave_core.files import Model
from pave_train.data.dataset import Episode
from pave_train.data.masks import MaskSettings, episode_masks, segment_bounds


class Inventory(Model):
    """The output of `pave dataset info`."""

    episodes: int = 0
    frames: int = 0
    invalid_frames: int = 0
    actor_chunks: int = 0
    local_pairs: int = 0
    relative_pairs: int = 0
    ranked_chunks: int = 0
    value_frames: int = 0
    critic_pairs: int = 0
    takeover_episodes: int = 0
    stopped_episodes: int = 0
    cut_episodes: int = 0
    lost_steps: int = 0
    short_corrections: int = 0
    """Correction segments of fewer than H frames, which train no action."""
    outcomes: dict[str, int]
    """Episodes by kind and outcome, as in `rollout/success`."""
    invalid_reasons: dict[str, int]
    """Invalid frames by reason, the commonest first."""
    excluded: dict[str, str]
    """The reason of each hardware-invalid or discarded episode, by id."""


def take_inventory(episodes: Iterable[Episode], settings: MaskSettings) -> Inventory:
    """Count the frames, chunks and pairs of `episodes`."""
    totals, outcomes, reasons = Counter[str](), Counter[str](), Counter[str]()
    excluded = {}
    for episode in episodes:
        facts, masks = episode.facts, episode_masks(episode, settings)
        start, end = segment_bounds(episode.segment)
        correction_starts = episode.valid & (episode.source == Source.CORRECTION) & (start == np.arange(len(episode)))
        counted = {
            "invalid_frames": ~episode.valid,
            "actor_chunks": masks.chunk,
            "local_pairs": masks.local,
            "relative_pairs": masks.relative_weight > 0,
            "ranked_chunks": masks.ranked,
            "value_frames": masks.value,
            "critic_pairs": masks.critic_pair,
            "short_corrections": correction_starts & (end - start + 1 < settings.horizon),
        }
        totals.update({name: int(mask.sum()) for name, mask in counted.items()})
        totals.update(
            episodes=1,
            frames=len(episode),
            takeover_episodes=int(episode.rescued),
            stopped_episodes=int(episode.stopped),
            cut_episodes=int(not facts.ended),
            lost_steps=episode.provenance.lost_steps,
        )
        outcomes[f"{facts.kind}/{facts.outcome}"] += 1
        reasons.update(episode.invalid_reason[~episode.valid].tolist())
        if facts.outcome.excluded:
            excluded[facts.id] = facts.reason
    return Inventory(
        **totals,
        outcomes=dict(sorted(outcomes.items())),
        invalid_reasons=dict(reasons.most_common()),
        excluded=excluded,
    )
