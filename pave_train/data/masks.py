"""Which frames of an episode train which loss. `docs/explanation/masks.md` gives the rules and their reasons."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from pave_core.arrays import Bools, Floats, Ints
from pave_core.episode import Kind, Outcome, Source
from pave_core.io.files import Model
from pave_train.data.dataset import Episode

FrameCount = Annotated[int, Field(gt=0, le=10**6)]


class MaskSettings(Model):
    """Which frames train which loss. The defaults are the paper's."""

    horizon: FrameCount = 20
    """H: the actions in a chunk."""
    advantage_horizon: FrameCount | None = None
    """N: the rewards in a chunk's advantage. Without it, H."""
    local_offset: FrameCount = 31
    """Delta: the frames from a local pair's first image to its second."""
    anchors: Literal["fractions", "offsets", "random"] = "fractions"
    """`random` draws as many sorted fractions as `fractions` has, for each training sample."""
    fractions: Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], Field(min_length=1)] = (0.25, 0.5, 0.75, 1.0)
    """Rho: where the K relative anchors lie in the time that remains."""
    offsets: Annotated[tuple[FrameCount, ...], Field(min_length=1)] = (16, 32, 64, 128)
    """With `anchors: offsets`, how many frames ahead the anchors lie. They are clipped at the episode's end."""
    keep_clipped_local: bool = False
    """Pair a frame whose offset passes the episode's end with the last frame, instead of masking it."""
    anchors_end_with_segment: bool = False
    """Measure the time that remains to the segment's end, instead of the episode's."""

    @property
    def anchor_count(self) -> int:
        """K: the number of relative anchors of each frame."""
        return len(self.offsets if self.anchors == "offsets" else self.fractions)

    @property
    def advantage_span(self) -> int:
        """N: the number of rewards in a chunk's advantage."""
        return self.advantage_horizon or self.horizon


@dataclass(frozen=True)
class Masks:
    """The masks and indices of an episode, with one row for each of its L frames.

    A masked index is the frame's own, so it is safe to look up.
    """

    chunk: Bools
    """[L] The H actions from this frame train the action loss."""
    ranked: Bools
    """[L] The chunks that the critic labels. All other chunks are positive."""
    scored: Bools
    """[L] The ranked chunks whose advantage is known: their N steps end the episode, or stay in their segment."""
    local_index: Ints
    """[L] The second frame of the local pair."""
    local: Bools
    """[L] The local pair trains."""
    relative_index: Ints
    """[L, K] The second frame of each trajectory-relative pair."""
    relative_weight: Floats
    """[L, K] Each relative pair's weight: 0 if masked, or else 1 over the number of anchors that share its frame."""
    value: Bools
    """[L] The frame trains the critic's value loss."""
    critic_pair: Bools
    """[L] This frame, its H actions and frame t + H train the critic's predictive loss."""
    segment_start: Ints
    """[L] The first frame of this frame's segment, where the critic's short history is clamped."""
    remaining: Ints
    """[L] The number of frames from this one to T, where anchors end; 0 where no relative pair starts."""
    reach: Ints
    """[L] The number of frames from this one to its segment's last."""


def segment_bounds(segment: Ints) -> tuple[Ints, Ints]:
    """Return the first and the last frame [L] of each frame's segment. An invalid frame gets itself for both."""
    first = np.ones(len(segment), dtype=bool)
    first[1:] = (segment[1:] != segment[:-1]) | (segment[1:] < 0)
    starts = np.flatnonzero(first)
    run = np.cumsum(first) - 1
    return starts[run], np.append(starts[1:], len(segment))[run] - 1


def relative_pairs(t: Ints, ahead: Floats | Ints, reach: Ints) -> tuple[Ints, Floats]:
    """Place the anchors of the relative pairs, by the paper's Equation 4 and Appendix C.6.

    Args:
        t: [n] The first frame of each pair.
        ahead: [n, K] How many frames after `t` each anchor lies, before rounding.
        reach: [n] The number of frames from `t` to the last of its segment.

    Returns:
        The second frames [n, K] and their weights [n, K]. An anchor that is not a later frame of the segment gets `t`
            and the weight 0. Anchors that land on the same frame share a weight of 1.
    """
    own = t[:, None]
    anchors = np.rint(own + ahead).astype(np.int64)
    kept = (anchors > own) & (anchors <= own + reach[:, None])
    multiplicity = (anchors[:, :, None] == anchors[:, None, :]).sum(axis=2)
    return np.where(kept, anchors, own), kept / multiplicity


def _usable(episode: Episode) -> Bools:
    facts = episode.facts
    return episode.valid & (facts.kind != Kind.EVALUATION and not facts.outcome.excluded)


def exemplary_frames(episode: Episode) -> Bools:
    """Mark the frames [L] whose action a person gave as an example: in a sound demonstration or a kept correction."""
    sound = episode.facts.outcome != Outcome.FAILURE and not episode.interrupted
    demonstrated = (episode.source == Source.DEMONSTRATION) & sound
    return np.asarray(_usable(episode) & (demonstrated | episode.correction_kept))


def episode_masks(episode: Episode, settings: MaskSettings) -> Masks:
    """Compute which of an episode's frames train each loss. No chunk or pair leaves its segment."""
    facts = episode.facts
    t = np.arange(len(episode))
    last = len(episode) - 1
    start, end = segment_bounds(episode.segment)
    usable = _usable(episode)
    rollout = facts.kind == Kind.ROLLOUT
    has_return = rollout and facts.outcome in (Outcome.SUCCESS, Outcome.FAILURE)

    whole_chunk = usable & (t + settings.horizon - 1 <= end)
    ranked = whole_chunk & (episode.source == Source.POLICY) & has_return

    local_index = t + settings.local_offset
    if settings.keep_clipped_local:
        local_index = np.minimum(local_index, last)
    local = usable & (local_index <= end)

    # Anchors start only where a whole chunk does, which is how the paper's Table 8 counts them.
    remaining = ((end if settings.anchors_end_with_segment else last) - t) * whole_chunk
    fixed = settings.anchors == "offsets"
    ahead = np.minimum(settings.offsets, remaining[:, None]) if fixed else remaining[:, None] * settings.fractions
    relative_index, relative_weight = relative_pairs(t, ahead, end - t)

    return Masks(
        chunk=ranked | (whole_chunk & exemplary_frames(episode)),
        ranked=ranked,
        scored=ranked & ((t + settings.advantage_span <= end) | (end == last)),
        local_index=np.where(local, local_index, t),
        local=local,
        relative_index=relative_index,
        relative_weight=relative_weight,
        value=usable & has_return,
        critic_pair=usable & rollout & (t + settings.horizon <= end),
        segment_start=start,
        remaining=remaining,
        reach=end - t,
    )
