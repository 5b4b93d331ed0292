"""Real-time chunking in training: how many of a chunk's actions count as committed, and how far they stray."""

from __future__ import annotations

import numpy as np

from pave_core.arrays import Bools, Floats, Ints
from pave_train.models.decoders.flow import carry_table


def draw_delays(steps: Ints, max_delay: int, rng: np.random.Generator) -> Ints:
    """Draw how many rows [n, 1] of each chunk are committed, given its known `steps` [n, 1]. One is always left.

    Every delay is equally likely. Falling weights, as in the method's source, would hardly ever train the longest.
    """
    return np.asarray(rng.integers(max_delay + 1, size=steps.shape) % steps)


def commit(actions: Floats, delay: Ints, stray: Floats, rng: np.random.Generator) -> tuple[Floats, Bools]:
    """Return the chunks [n, horizon, action size] to learn, and a mask [n, horizon] of their committed rows.

    On the robot, committed actions come from an older observation, and stray from what would be chosen now. Where the
    demonstrations never do that, the actor learns to ignore them, and jumps to its new plan. So with a `stray`
    [action size], they drift off by about that much, and the actions after them come back within half a chunk.
    """
    row = np.arange(actions.shape[1])
    if stray.any():
        back = carry_table(len(row)).sum(2).numpy()[delay[:, 0]]
        share = np.where(row < delay, (row + 1) / np.maximum(delay, 1), back)
        offset = rng.laplace(size=(len(actions), 1, actions.shape[2])) * stray
        actions = (actions + share[..., None] * offset).astype(actions.dtype)
    return actions, row < delay
