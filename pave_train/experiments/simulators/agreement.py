"""Checking that imported demonstrations match the simulator, since no file says which way up its images are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pave_core.arrays import Floats, Pixels
from pave_core.errors import PaveError
from pave_core.seeds import Split, trial_seeds
from pave_train.data.dataset import Episode
from pave_train.experiments.simulators.design import Benchmark, Track
from pave_train.experiments.simulators.manifest import ATTEMPTS, Task, begin, find_start
from pave_train.experiments.simulators.simulator import Simulator, one_simulator

_TASKS = 3
_EPISODES = 20
_SIDE_PX = 24
_CLEARLY = 0.7
"""A transformed image is the better match if its error is below this share of the untransformed image's.

Objects lie elsewhere in every start, so even the right orientation leaves a difference.
"""
_STATE_TOLERANCE = 0.35
"""How far the initial states may differ, in m, rad, or a gripper's whole travel.

It catches another order or unit of the state, and not a start that is a little off.
"""
_MISHAPS: dict[str, Callable[[Floats], Floats]] = {
    "upside down": lambda image: image[::-1],
    "mirrored": lambda image: image[:, ::-1],
    "turned by 180 degrees": lambda image: image[::-1, ::-1],
    "with red and blue exchanged": lambda image: image[..., ::-1],
}


def _first_view(simulator: Simulator, task: Task) -> dict[str, Any]:
    """Return a task's first view at a validation start, so that no start of an evaluation trial is looked at."""
    return begin(simulator, task, find_start(simulator, task, trial_seeds(Split.VALIDATION, ATTEMPTS)))


def check_agreement(
    benchmark: Benchmark, folder: Path, tasks: Sequence[Task], episodes: Sequence[Episode], origin: str
) -> None:
    """Raise `PaveError` if the first frames of a few tasks' demonstrations do not match the simulator's.

    `folder` is the run's folder, and `origin` names the demonstrations' files in the error.
    """
    chosen = tasks[:: max(1, len(tasks) // _TASKS)][:_TASKS]
    with one_simulator(benchmark, benchmark.clean, folder) as simulator:
        views = [_first_view(simulator, task) for task in chosen]
    shown = [[e for e in episodes if e.facts.task == task.name and e.valid[0]][:_EPISODES] for task in chosen]
    pairs = [(view, own) for view, own in zip(views, shown, strict=True) if own]
    remedy = "mend the files, or take the benchmark's own"
    for camera in benchmark.profile().cameras:
        for live_px, stored_px in ((len(view[camera]), len(own[0].image(camera, 0))) for view, own in pairs):
            # Only rollouts would then have the trials' image size, and that advantage would pass for a gain of rounds.
            if live_px != stored_px and benchmark.clean == Track.LIBERO:
                raise PaveError(f"{origin}: its images have {stored_px} px; set image_size_px to that, in a new folder")
        images = [(_small(view[camera]), np.mean([_small(e.image(camera, 0)) for e in own], 0)) for view, own in pairs]
        as_is = sum(np.abs(live - stored).mean() for live, stored in images)
        errors = {name: sum(np.abs(a - change(b)).mean() for a, b in images) for name, change in _MISHAPS.items()}
        best = min(errors, key=errors.__getitem__)
        if errors[best] < _CLEARLY * as_is:
            raise PaveError(f"{origin}: its {camera} images are the simulator's, but {best}; {remedy}")
    for view, own in pairs:
        stored = np.median([episode.state[0] for episode in own], 0)
        differences = np.abs(stored - view["state"])
        worst = int(differences.argmax())
        if differences[worst] > _STATE_TOLERANCE:
            values = f"{stored[worst]:.2f}, and the simulator's at {view['state'][worst]:.2f}"
            raise PaveError(f"{origin}: its {benchmark.profile().state_names[worst]} starts at {values}; {remedy}")


def _small(rgb: Pixels) -> Floats:
    return cv2.resize(rgb, (_SIDE_PX, _SIDE_PX), interpolation=cv2.INTER_AREA).astype(np.float64)
