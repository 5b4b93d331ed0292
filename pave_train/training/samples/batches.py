"""From drawn samples to the actor's batches: the current frames' tokens, and the predictive targets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pave_core.arrays import Bools, Floats, Ints, Pixels
from pave_train.compute.processes import on_device
from pave_train.data.dataset import Episode
from pave_train.features.augmentation import augment
from pave_train.features.cache import Want
from pave_train.features.derived import Copies, Pooled
from pave_train.features.kinds import Tokens, Vision
from pave_train.features.reader import Features, Fetched
from pave_train.features.store import item
from pave_train.models.actor import ActorBatch, Totals
from pave_train.presets import Preset
from pave_train.training.samples.pool import Draw, Places


class _Mixed(NamedTuple):
    """The features of samples of which some use the original frame, and the others a cached augmented copy."""

    originals: Fetched
    copies: Fetched
    is_copy: Bools


class Prepared(NamedTuple):
    """A draw, with as much of its features as can be loaded without the model or the GPU."""

    draw: Draw
    current: Fetched | _Mixed | Pixels
    """The current frames' features, or their pixels if each draw is augmented anew."""
    targets: Fetched


class Batches:
    """Turns drawn samples into `ActorBatch`es by adding their features. A masked pair is never read or encoded."""

    def __init__(self, preset: Preset, cameras: Sequence[str], episodes: Sequence[Episode], cache: Path | None) -> None:
        self._preset = preset
        self._episodes = episodes
        bits = preset.cache
        self._vision = Vision(preset.encoder, cameras, preset.compute.precision)
        shared = preset.targets == preset.encoder
        target_vision = self._vision if shared else Vision(preset.targets, cameras, preset.compute.precision)
        self.frames = self.targets = Features(Tokens(self._vision, bits.frame_bits), episodes, cache)
        if preset.keypoints:
            self.targets = Features(Pooled(self.frames, episodes, len(cameras)), episodes, cache)
        elif preset.targets.encodes_pairs:
            self.targets = Features(Tokens(target_vision, bits.target_bits, paired=True), episodes, cache)
        elif not shared:
            self.targets = Features(Tokens(target_vision, bits.frame_bits), episodes, cache)
        self._copy_count = preset.augmentation.copies if preset.augmentation else 0
        self._copies = self.frames
        if preset.augmentation and self._copy_count:
            self._copies = Features(Copies(self._vision, bits.frame_bits, preset.augmentation), episodes, cache)

    def open_stores(self) -> bool:
        """Open the cache before any thread asks for it, and return whether all of it is in memory."""
        resident = [features.store.in_memory for features in (self.frames, self._copies, self.targets)]
        return all(resident)

    def _target_items(self, places: Places, live: Bools) -> Ints:
        """Return the live pairs' items: clips [1, pairs] for a video encoder, or else frames [2, pairs]."""
        rows = live.nonzero()[0]
        episode = places.episode[rows]
        t = places.t[rows]
        other = places.others[live]
        pairs = [(t, other)] if self._preset.targets.encodes_pairs else [(t, t), (other, other)]
        return np.stack([item(episode, *pair) for pair in pairs])

    def wants(
        self, samples: Sequence[tuple[Places, Floats]], validation: Sequence[tuple[Places, Floats]]
    ) -> list[Want]:
        """Return what the cache should hold, given training and validation samples with how often each is used."""
        asked: dict[Features, list[tuple[Ints, Floats]]] = defaultdict(list)
        for i, (places, uses) in enumerate([*samples, *validation]):
            live = places.weights > 0
            if self._preset.masks.anchors == "random":  # Random anchors rarely repeat, so they are not cached.
                live[:, 1:] = False
            copies = self._copy_count if i < len(samples) else 0
            if self._preset.augmentation is None or self._copy_count or i >= len(samples):
                asked[self.frames].append((item(places.episode, places.t, places.t), uses / (1 + copies)))
            for copy in range(copies):
                asked[self._copies].append((item(places.episode, places.t, np.array(copy)), uses / (1 + copies)))
            asked[self.targets] += [(items, uses[live.nonzero()[0]]) for items in self._target_items(places, live)]
        wants = []
        for features, parts in asked.items():
            items, which = np.unique(np.concatenate([items for items, _ in parts]), return_inverse=True)
            summed = np.bincount(which, np.concatenate([uses for _, uses in parts]))
            wants.append(Want(features, items, summed.astype(float)))
        return wants

    def prepare(self, draw: Draw, training: bool) -> Prepared:
        """Load a draw's features, and augment its frames if `training`. Several threads may do this at once."""
        targets = self.targets.fetch(self._target_items(draw, draw.weights > 0).ravel())
        settings = self._preset.augmentation
        if not training or settings is None:
            return Prepared(draw, self.frames.fetch(item(draw.episode, draw.t, draw.t)), targets)
        if self._copy_count:
            copy = draw.augmentation_seed % (1 + self._copy_count) - 1
            originals = self.frames.fetch(item(draw.episode, draw.t, draw.t)[copy < 0])
            changed = self._copies.fetch(item(draw.episode, draw.t, copy.clip(0))[copy >= 0])
            return Prepared(draw, _Mixed(originals, changed, copy >= 0), targets)
        vision = self._vision
        images = []
        for episode, t, seed in zip(draw.episode, draw.t, draw.augmentation_seed, strict=True):
            images.append(augment(vision.pixels(self._episodes[episode], t), vision.cameras, settings, seed))
        return Prepared(draw, np.stack(images)[:, None], targets)

    def _features(self, current: Fetched | _Mixed | Pixels) -> Tensor:
        if isinstance(current, Fetched):
            return self.frames.finish(current)
        if not isinstance(current, _Mixed):
            return self._vision.encode(current)
        originals_first = torch.cat([self.frames.finish(current.originals), self._copies.finish(current.copies)])
        return originals_first[on_device(np.argsort(np.argsort(current.is_copy, kind="stable")))]

    def finish(self, prepared: Prepared, totals: Totals) -> ActorBatch:
        """Return the batch on the run's device, encoding what was not cached. `totals` are the global batch's."""
        draw = prepared.draw
        current = prepared.current
        prediction = self._preset.prediction
        pairs = self.targets.finish(prepared.targets)
        if not self._preset.targets.encodes_pairs:
            pairs = torch.cat(pairs.tensor_split(2), -1)
        targets = pairs.new_zeros(*draw.weights.shape, *pairs.shape[1:])
        weights = on_device(draw.weights).float()
        targets[tuple(map(on_device, (draw.weights > 0).nonzero()))] = pairs
        return ActorBatch(
            features=self._features(current),
            state=on_device(draw.state),
            token_ids=on_device(draw.token_ids[:, : draw.placeholder_index.max() + 1]),
            placeholder_index=on_device(draw.placeholder_index),
            actions=on_device(draw.actions),
            action_mask=on_device(draw.action_mask).float(),
            step_mask=on_device(draw.step_mask),
            condition=on_device(draw.condition),
            noise=on_device(draw.noise),
            time_draw=on_device(draw.time_draw),
            committed=on_device(draw.committed) if self._preset.max_delay else None,
            local_target=targets[:, 0] if prediction.local_weight else None,
            local_mask=weights[:, 0],
            relative_target=targets[:, 1:] if prediction.relative_weight else None,
            relative_weight=weights[:, 1:],
            totals=totals,
        )


def totals_of(draw: Draw) -> Totals:
    """Return the sum of each loss's weights over a global batch."""
    return Totals(float(draw.action_mask.sum()), float(draw.weights[:, 0].sum()), float(draw.weights[:, 1:].sum()))
