"""The `DataUse` protocol: from what is known of every frame to the sources that a batch is drawn from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from pave_core.arrays import Bools


@dataclass(frozen=True)
class Frames:
    """What is known of each frame of a run. Every array is [frames]."""

    demonstrated: Bools
    """It belongs to a demonstration, and not to a rollout."""
    corrected: Bools
    """It belongs to a correction that is kept."""
    onset: Bools
    """It is one of the first frames of a correction, where the operator does the opposite of what the policy would."""
    succeeded: Bools
    """Its episode was a success."""
    negative: Bools
    """Its chunk is labelled negative."""
    has_chunk: Bools
    """Its chunk could be imitated."""
    has_pair: Bools
    """It could train a predictive loss."""

    @property
    def by_policy(self) -> Bools:
        """A mask of the chunks that a policy chose by itself."""
        return self.has_chunk & ~self.demonstrated & ~self.corrected


class Source(NamedTuple):
    """Frames that are drawn from evenly, and their share of a batch. The shares are scaled to add up to one."""

    frames: Bools
    share: float


class Selection(NamedTuple):
    """What a rule decides."""

    sources: tuple[Source, ...]
    """The sources that a batch is drawn from, with the demonstrations first."""
    imitated: Bools
    """[frames]: the chunks that train the action loss when they are drawn."""
    predicts: Bools
    """[frames]: the frames that train the predictive losses when they are drawn."""


@runtime_checkable
class DataUse(Protocol):
    """A rule for what trains, and how often."""

    @property
    def reads_labels(self) -> bool:
        """Whether it needs the critics' labels even for an actor that has no condition."""

    @property
    def shuffles_labels(self) -> bool:
        """Whether each task's labels are permuted first, as a control."""

    @property
    def predicts_in_rounds(self) -> bool:
        """Whether the predictive losses stay on after the base."""

    def select(self, frames: Frames, shares: Mapping[str, float]) -> Selection:
        """Choose the sources of a batch, and the frames that train each loss.

        `shares` holds the preset's shares under the keys `demonstrations`, `corrections`, `positive` and `negative`.
        """
