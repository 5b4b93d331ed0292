"""`pave benchmark check`: before days of training, see that each simulator starts, and what it shows."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from pave_core.arrays import Pixels
from pave_core.io.files import atomic
from pave_core.sensing.images import encode_jpeg
from pave_train.experiments.simulators.design import Benchmark
from pave_train.experiments.simulators.manifest import Start, Task, begin, trials_of
from pave_train.experiments.simulators.published import column_of
from pave_train.experiments.simulators.simulator import Simulator, on_simulators

_SIDE_PX = 192


def check_simulators(benchmark: Benchmark, folder: Path) -> tuple[list[tuple[str, int, int]], Path]:
    """Write the manifests, and start one trial of each column of the benchmark's table.

    Returns:
        Each column's name, number of tasks and number of trials; and the path of a picture of their first views.
    """
    counts = []
    strips = []
    cameras = benchmark.profile().cameras

    def look(simulator: Simulator, trial: tuple[Task, Start]) -> Pixels:
        task, start = trial
        view = begin(simulator, task, start)
        strip = np.vstack([cv2.resize(view[name], (_SIDE_PX,) * 2, interpolation=cv2.INTER_AREA) for name in cameras])
        strip = np.pad(strip, ((24, 0), (0, 0), (0, 0)), constant_values=255)
        title = column_of(simulator.track, task.suite, task.perturbation)
        cv2.putText(strip, title, (4, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1, cv2.LINE_AA)
        return strip

    for track in benchmark.tracks:
        columns: dict[str, list[tuple[Task, Start]]] = {}
        for group in benchmark.pools:
            for task, start in trials_of(benchmark, track, group, folder):
                columns.setdefault(column_of(track, task.suite, task.perturbation), []).append((task, start))
        counts += [(name, len({task for task, _ in own}), len(own)) for name, own in columns.items()]
        firsts = [own[0] for own in columns.values()]
        strips += on_simulators(benchmark, track, folder, look, firsts, f"Looking at {track}")
    picture = folder / f"views-{benchmark.name}.jpg"
    with atomic(picture) as partial:
        partial.write_bytes(encode_jpeg(np.hstack(strips)))
    return counts, picture
