"""Which layout seeds serve which purpose. The ranges never meet, so no trial runs on a layout that was trained on."""

from __future__ import annotations

import re

from pave_core.episode import Word
from pave_core.errors import PaveError

_BLOCK = 1_000_000
LAST_ROUND = 399


class Split(Word):
    """Settings are tuned on validation layouts, and results are reported on evaluation layouts."""

    VALIDATION = "validation"
    EVALUATION = "evaluation"


def _seeds(block: int, count: int) -> range:
    if not 0 < count <= _BLOCK:
        raise PaveError(f"the number of episodes must be from 1 to {_BLOCK}, not {count}")
    return range(block * _BLOCK, block * _BLOCK + count)


def training_seeds(round_number: int, rollouts: bool, count: int) -> range:
    """Return the first `count` layout seeds of a round's rollouts, or of its demonstrations."""
    if not 0 <= round_number <= LAST_ROUND:
        raise PaveError(f"the round must be from 0 to {LAST_ROUND}, not {round_number}")
    return _seeds(2 * round_number + rollouts, count)


def trial_seeds(split: Split, count: int) -> range:
    """Return the first `count` layout seeds of a split's trials."""
    return _seeds(800 if split == Split.VALIDATION else 900, count)


def layout_group(task: str, seed: int) -> str:
    """Return the group name of the episodes that start from one layout of the twin."""
    return f"{task}-layout-{seed}"


def benchmark_group(split: Split | None, track: str, task: str, start: int) -> str:
    """Return the group name of the episodes that start from one state of a benchmark.

    Without a split, the group may be trained on.
    """
    return f"benchmark-{split or 'training'}/{track}/{task}/{start}"


def split_of(group: str) -> Split | None:
    """Return the split whose trials a group's layout is reserved for, or None if it is not reserved."""
    named = re.match(r"benchmark-(validation|evaluation)/", group)
    if named:
        return Split(named[1])
    seed = re.search(r"-layout-([0-9]{1,18})$", group)
    return next((split for split in Split if seed and int(seed[1]) in trial_seeds(split, _BLOCK)), None)
