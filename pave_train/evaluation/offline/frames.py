"""The held-out frames that a policy is measured on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from pave_core.arrays import Floats, Ints
from pave_core.episode import Kind, Source
from pave_core.observation import Observation
from pave_train.data.dataset import Dataset, Episode
from pave_train.data.masks import MaskSettings, episode_masks
from pave_train.workspace.eligibility import group_of
from pave_train.workspace.folders import Workspace
from pave_train.workspace.results import ActorRecord, read_actor_record

_TRAINED_EXAMPLES = 20


@dataclass(frozen=True)
class Frame:
    """A frame of a demonstration that follows a command and starts a whole chunk."""

    episode: Episode
    t: int

    def recorded(self, horizon: int) -> Floats:
        """Return the actions [horizon, action size] that the demonstrator sent from this frame on."""
        return self.episode.action[self.t : self.t + horizon]

    @property
    def last_action(self) -> Floats:
        """The action [action size] of the frame before."""
        return np.asarray(self.episode.action[self.t - 1])

    def observation(self, cameras: Sequence[str], images_from: Frame | None = None) -> Observation:
        """Return what the robot sensed at this frame, with the images of the frame `images_from` if that is given."""
        seen = images_from or self
        return Observation(
            images={camera: seen.episode.image_bytes(camera, seen.t) for camera in cameras},
            joints=self.episode.joints[self.t],
            posture=self.episode.posture[self.t],
            state=self.episode.state[self.t],
            used=(),
        )


@dataclass(frozen=True)
class Demonstrations:
    """The demonstrations that one actor's evaluation reads."""

    held_out: list[Episode]
    trained: list[Episode]
    """A few demonstrations that trained the actor. They lend images and reveal relative actions, but are not scored."""
    masks: MaskSettings

    def spread_frames(self, count: int) -> list[Frame]:
        """Choose at most `count` frames, evenly over the held-out demonstrations."""
        frames = [Frame(episode, int(t)) for episode in self.held_out for t in chunk_starts(episode, self.masks)]
        count = min(count, len(frames))
        return [frames[(2 * i + 1) * len(frames) // (2 * count)] for i in range(count)]

    def elsewhere(self, frame: Frame, rng: np.random.Generator) -> Frame | None:
        """Find the frame that is equally far through a random demonstration of another scene, or return None.

        A demonstration of the same task is preferred.
        """
        facts = frame.episode.facts
        others = [each for each in self.held_out + self.trained if group_of(each.facts) != group_of(facts)]
        others = [each for each in others if each.facts.task == facts.task] or others
        if not others:
            return None
        other = others[rng.integers(len(others))]
        valid = np.flatnonzero(other.valid)
        return Frame(other, int(valid[len(valid) * frame.t // len(frame.episode)]))


def chunk_starts(episode: Episode, settings: MaskSettings) -> Ints:
    """Return the indices of the demonstrated frames that follow a command and start a whole chunk."""
    masks = episode_masks(episode, settings)
    demonstrated = masks.chunk & (episode.source == Source.DEMONSTRATION)
    whole = masks.reach >= settings.horizon - 1
    follows_a_command = masks.segment_start < np.arange(len(episode))
    return np.flatnonzero(demonstrated & whole & follows_a_command)


def demonstrations_of(workspace: Workspace, dataset: Dataset, record: ActorRecord) -> Demonstrations:
    """Find the demonstrations that an actor held out, except those that trained an actor that it descends from.

    An actor that held nothing out is measured on the demonstrations of its instructions that it never saw.
    """
    masks = record.preset.masks
    trained_ids = _trained_ids(workspace, record)
    held_ids = set(record.log.validation_episodes) - trained_ids

    def usable(episode: Episode) -> bool:
        return episode.facts.kind == Kind.DEMONSTRATION and len(chunk_starts(episode, masks)) > 0

    # The base's demonstrations come first, so that every round of a workspace is shown the same exchanged images.
    trained = [episode for episode in dataset if episode.facts.id in trained_ids]
    trained.sort(key=lambda episode: episode.facts.round)
    held_out = [episode for episode in dataset if episode.facts.id in held_ids and usable(episode)]
    if not held_out:
        trained_groups = {group_of(episode.facts) for episode in trained}
        unseen = [episode for episode in dataset if group_of(episode.facts) not in trained_groups]
        held_out = [each for each in unseen if each.facts.instruction in record.lineage.instructions and usable(each)]
    return Demonstrations(held_out, list(islice(filter(usable, trained), _TRAINED_EXAMPLES)), masks)


def _trained_ids(workspace: Workspace, record: ActorRecord) -> set[str]:
    ids = set(record.log.episodes)
    parent = record.lineage.parent_actor
    for folder in reversed(workspace.rounds()):
        if folder.number >= record.lineage.round:
            continue
        earlier = read_actor_record(folder.actor)
        if earlier.digest == parent:
            ids.update(earlier.log.episodes)
            parent = earlier.lineage.parent_actor
    return ids
