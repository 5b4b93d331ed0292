"""The samples of one run. Each update's follow from the seed and its number alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from tokenizers import Tokenizer

from pave_core.bundle.manifest import Interface
from pave_core.episode import Kind
from pave_core.errors import PaveError
from pave_train.data.dataset import Episode
from pave_train.data.layout import Strings
from pave_train.features.cache import Want
from pave_train.presets import Preset
from pave_train.presets.training import Schedule
from pave_train.training.samples.batches import Batches
from pave_train.training.samples.pool import Draw, Pool
from pave_train.workspace.eligibility import held_out_episodes, is_for_base
from pave_train.workspace.folders import Workspace


@dataclass(frozen=True)
class Sampler:
    """So a resumed run, and one on any number of processes, sees what an unbroken run on one would."""

    pool: Pool
    schedule: Schedule
    seed: tuple[int, ...]
    validation_samples: int

    def draw(self, step: int) -> Draw:
        return self.pool.draw(self.schedule.batch_size, np.random.default_rng([*self.seed, 0, step]))

    def dropout_seed(self, step: int, part: int) -> int:
        """For one pass of an update."""
        return int(np.random.SeedSequence([*self.seed, 1, step, part]).generate_state(1)[0])

    @cached_property
    def validation(self) -> Draw | None:
        """The same samples, noise and flow times at every validation."""
        if not self.pool.size(validation=True):
            return None
        return self.pool.draw(self.validation_samples, np.random.default_rng([*self.seed, 2]), validation=True)

    def wants(self, batches: Batches) -> list[Want]:
        """What the run will ask of the cache. One too short to meet every frame asks only for those that it meets."""
        steps = self.schedule.steps
        size = self.schedule.batch_size
        checks = min(self.schedule.validations, steps)
        held_out = [(draw, np.full(len(draw), float(checks))) for draw in filter(None, [self.validation])]
        if steps * size < 2 * self.pool.size():
            return batches.wants([(draw, np.ones(len(draw))) for draw in map(self.draw, range(steps))], held_out)
        places, uses = self.pool.expected(size)
        return batches.wants([(places, uses * steps)], held_out)


def in_round(preset: Preset, number: int) -> Preset:
    """The preset with the loss weights that hold in a round."""
    off = ["prediction.local_weight=0", "prediction.relative_weight=0"]
    return preset.changed(off) if number and not preset.rule.predicts_in_rounds else preset


def hold_out(episodes: Sequence[Episode], preset: Preset, workspace: Workspace) -> list[bool]:
    """Say which episodes serve validation. A round after the base keeps the split that the base was trained with."""
    facts = [episode.facts for episode in episodes]
    if not any(each.kind == Kind.DEMONSTRATION for each in facts):
        raise PaveError(f"{workspace.dataset}: holds no demonstration for this round or before")
    base = None if all(map(is_for_base, facts)) else workspace.base_split()
    return held_out_episodes(facts, preset.validation_share, base)


def make_sampler(
    episodes: Sequence[Episode],
    held_out: Sequence[bool],
    conditions: Mapping[str, Strings],
    preset: Preset,
    number: int,
    interface: Interface,
    tokenizer: Tokenizer,
) -> Sampler:
    """A round's."""
    pool = Pool(episodes, held_out, conditions, in_round(preset, number), interface, tokenizer)
    schedule = (preset.retrain if number else preset.base).for_frames(pool.size())
    return Sampler(pool, schedule, (preset.seed, number), preset.compute.validation_samples)
