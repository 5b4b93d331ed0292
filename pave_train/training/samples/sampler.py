"""The samples of one run. Each update's samples depend only on the seed and the update's number."""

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
    """Draws samples by seed, so that a resumed or distributed run sees the same ones as an unbroken single process."""

    pool: Pool
    schedule: Schedule
    seed: tuple[int, ...]
    validation_samples: int

    def draw(self, step: int) -> Draw:
        """Return the global batch of an update."""
        return self.pool.draw(self.schedule.batch_size, np.random.default_rng([*self.seed, 0, step]))

    def dropout_seed(self, step: int, part: int) -> int:
        """Return the dropout seed for pass `part` of update `step`."""
        return int(np.random.SeedSequence([*self.seed, 1, step, part]).generate_state(1)[0])

    @cached_property
    def validation(self) -> Draw | None:
        """The samples, noise and flow times that every validation uses, or None if nothing is held out."""
        if not self.pool.size(validation=True):
            return None
        return self.pool.draw(self.validation_samples, np.random.default_rng([*self.seed, 2]), validation=True)

    def wants(self, batches: Batches) -> list[Want]:
        """Return what the run will ask of the cache. A run too short to draw every frame asks only for its draws."""
        steps = self.schedule.steps
        size = self.schedule.batch_size
        checks = min(self.schedule.validations, steps)
        held_out = [(draw, np.full(len(draw), float(checks))) for draw in filter(None, [self.validation])]
        if steps * size < 2 * self.pool.size():
            return batches.wants([(draw, np.ones(len(draw))) for draw in map(self.draw, range(steps))], held_out)
        places, uses = self.pool.expected(size)
        return batches.wants([(places, uses * steps)], held_out)


def in_round(preset: Preset, number: int) -> Preset:
    """Return the preset for round `number`: after the base, its rule may turn the predictive losses off."""
    off = ["prediction.local_weight=0", "prediction.relative_weight=0"]
    return preset.changed(off) if number and not preset.rule.predicts_in_rounds else preset


def hold_out(episodes: Sequence[Episode], preset: Preset, workspace: Workspace) -> list[bool]:
    """Mark the episodes that are held out for validation. A later round keeps the base actor's split."""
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
    """Build round `number`'s sampler, with its schedule's length settled for the number of training frames."""
    pool = Pool(episodes, held_out, conditions, in_round(preset, number), interface, tokenizer)
    schedule = (preset.retrain if number else preset.base).for_frames(pool.size())
    return Sampler(pool, schedule, (preset.seed, number), preset.compute.validation_samples)
