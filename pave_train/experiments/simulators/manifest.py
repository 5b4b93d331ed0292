"""The tasks and initial states of a track. Those of the trials are stored once, and serve every policy."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt, PositiveInt

from pave_core.errors import PaveError
from pave_core.io.files import Model, Stored, locked, read_json, write_json
from pave_core.seeds import Split, trial_seeds
from pave_train.experiments.simulators.design import Benchmark, Track
from pave_train.experiments.simulators.simulator import Simulator, on_simulators

ATTEMPTS = 100
"""The number of seeds that may be tried to find one usable start."""
_ROBOTWIN_FIRST_SEED = 100_000
"""The first seed of RoboTwin's own evaluation. Its demonstrations count up from 0, and rollouts from three million."""


class Task(Model):
    """A task, as its simulator describes it."""

    suite: str
    name: str
    instruction: str = ""
    """The task's instruction, or empty if each start has its own."""
    step_limit: PositiveInt
    perturbation: str = ""


class Start(Model):
    """One initial state of a task."""

    number: NonNegativeInt
    """The start's seed. On LIBERO, if there is a digest, it is also the index of a state that the benchmark stores."""
    instruction: str
    digest: str = ""


class Manifest(Stored):
    """The contents of `manifests/TRACK-SPLIT/SUITE.json`: a suite's tasks and starts. Starts are only ever added."""

    versions: dict[str, str]
    tasks: tuple[Task, ...]
    starts: dict[str, tuple[Start, ...]] = Field(default_factory=dict)


def find_start(simulator: Simulator, task: Task, numbers: Iterable[int], stored: bool = False) -> Start:
    """Return the first usable start of a task among `numbers`, or raise `PaveError` if there is none.

    `stored` asks for a start of the benchmark's own evaluation.
    """
    for number in numbers:
        found = simulator.call("probe", suite=task.suite, task=task.name, number=number, stored=stored)
        if found:
            return Start(number=number, **found)
    raise PaveError(f"the simulator {simulator.track} found no usable start of {task.name} in {ATTEMPTS} seeds")


def begin(simulator: Simulator, task: Task, start: Start) -> dict[str, Any]:
    """Lay out a start, and return the first view: each camera's image by name, and `state`."""
    return simulator.call("reset", suite=task.suite, task=task.name, number=start.number, digest=start.digest)


def tasks_of(benchmark: Benchmark, track: Track, group: str, folder: Path) -> list[Task]:
    """Return the tasks of a group that the benchmark uses, with the file's step limit if it sets one."""
    return [task for task, _ in _filled(benchmark, track, group, folder, 0)]


def trials_of(benchmark: Benchmark, track: Track, group: str, folder: Path) -> list[tuple[Task, Start]]:
    """Return the task and the start of each of a group's trials, task by task. Missing starts are found and stored."""
    by_task = _filled(benchmark, track, group, folder, benchmark.trials)
    return [(task, start) for task, starts in by_task if benchmark.tries(task.name) for start in starts]


def _filled(
    benchmark: Benchmark, track: Track, group: str, folder: Path, count: int
) -> list[tuple[Task, Sequence[Start]]]:
    home = folder / "manifests" / f"{track}-{benchmark.layouts}"
    home.mkdir(parents=True, exist_ok=True)
    paths = [home / f"{suite}.json" for suite in benchmark.suites(group)]
    # Meta-World stores no starts, so its evaluation has seeds of PAVE's.
    official = benchmark.layouts == Split.EVALUATION and track != Track.METAWORLD
    if official:
        first = _ROBOTWIN_FIRST_SEED if track.robot == "robotwin" else 0
    else:
        first = trial_seeds(benchmark.layouts, 1)[0]

    def short(manifest: Manifest) -> list[Task]:
        used = (task for task in manifest.tasks if benchmark.uses(task.name) and benchmark.tries(task.name))
        return [task for task in used if len(manifest.starts.get(task.name, ())) < count]

    def fill(simulator: Simulator, path: Path) -> None:
        if not path.is_file():
            tasks = tuple(Task(suite=path.stem, **each) for each in simulator.call("tasks", suite=path.stem)["tasks"])
            write_json(path, Manifest(versions=simulator.versions, tasks=tasks))
        manifest = read_json(Manifest, path)
        starts = dict(manifest.starts)
        try:
            for task in short(manifest):
                while len(own := starts.get(task.name, ())) < count:
                    number = own[-1].number + 1 if own else first
                    starts[task.name] = *own, find_start(simulator, task, range(number, number + ATTEMPTS), official)
        finally:
            write_json(path, manifest.model_copy(update={"starts": starts}))

    def lacking() -> list[Path]:
        return [path for path in paths if not path.is_file() or short(read_json(Manifest, path))]

    if lacking():  # Lock only if necessary, since another job may hold the lock for hours.
        with locked(home):
            on_simulators(benchmark, track, folder, fill, lacking(), f"Writing the manifest of {track}")
    manifests = [read_json(Manifest, path) for path in paths]
    limit = {"step_limit": benchmark.step_limit} if benchmark.step_limit else {}
    used = [
        (task.model_copy(update=limit), manifest.starts.get(task.name, ())[:count])
        for manifest in manifests
        for task in manifest.tasks
        if benchmark.uses(task.name)
    ]
    if not used:
        raise PaveError(f"only: matches no task of the group {group}; their names are in {home}")
    return list(used)
