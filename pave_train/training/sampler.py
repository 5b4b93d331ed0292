"""The samples of one run. Each update's follow from the seed and its number alone."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pave_train.features.cache import Want
from pave_train.presets.training import Schedule
from pave_train.training.batches import Batches
from pave_train.training.pool import Draw, Pool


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
        steps, size = self.schedule.steps, self.schedule.batch_size
        checks = min(self.schedule.validations, steps)
        held_out = [(draw, np.full(len(draw), float(checks))) for draw in filter(None, [self.validation])]
        if steps * size < 2 * self.pool.size():
            return batches.wants([(draw, np.ones(len(draw))) for draw in map(self.draw, range(steps))], held_out)
        places, uses = self.pool.expected(size)
        return batches.wants([(places, uses * steps)], held_out)
