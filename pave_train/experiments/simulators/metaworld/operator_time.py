"""What a pool's rounds cost their operator, and the control that spends as much on demonstrations."""

from __future__ import annotations

import math
from pathlib import Path

from pave_core.episode import Kind, Source
from pave_core.io.files import locked
from pave_train.data.convert.conversion import convert
from pave_train.data.dataset import Dataset, Episode
from pave_train.experiments.simulators.design import MetaWorld, OperatorTime
from pave_train.experiments.simulators.manifest import Task
from pave_train.experiments.simulators.metaworld.demonstrations import demonstration_seeds, record_demonstrations
from pave_train.presets import Preset
from pave_train.rounds import run_round
from pave_train.workspace.folders import Workspace
from pave_train.workspace.results import read_actor_record


def rollouts_of(dataset: Dataset, rounds: range) -> list[Episode]:
    """Return the rollouts that were collected for these rounds."""
    return [episode for episode in dataset if episode.facts.kind == Kind.ROLLOUT and episode.facts.round in rounds]


def operator_seconds(dataset: Dataset, rounds: range, counted: OperatorTime) -> float:
    """Return the operator's time for these rounds' rollouts, from all their frames or only the corrected ones.

    Laying out a start counts as no time, both here and for a demonstration.
    """
    rollouts = rollouts_of(dataset, rounds)
    if counted == OperatorTime.WATCHING:
        frames = sum(len(episode) for episode in rollouts)
    else:
        frames = sum(int((episode.source == Source.CORRECTION).sum()) for episode in rollouts)
    return frames / dataset.profile.rate_hz


def demonstrations_in(dataset: Dataset, seconds: float) -> int:
    """Return how many demonstrations of the dataset's mean length fill this time, rounded up."""
    lengths = [len(episode) for episode in dataset if episode.facts.kind == Kind.DEMONSTRATION]
    return math.ceil(round(seconds * dataset.profile.rate_hz) * len(lengths) / sum(lengths))


def updates_behind(pool: Workspace, number: int) -> int:
    """Return the updates of a pool's base and of its round `number` together.

    They are read from the logs, since a preset may scale them with the data.
    """
    return sum(read_actor_record(pool.round(each).actor).log.steps[-1] for each in (0, number))


def train_control(
    benchmark: MetaWorld, task: Task, folder: Path, workspace: Workspace, preset: Preset, more: int
) -> Path:
    """Train a base on the pool's demonstrations and `more` further ones, and return the path of its bundle.

    `folder` is the run's folder.
    """
    # Training seeds and controls share the recordings, and each takes as many as it needs.
    store = Workspace(folder / task.name / "more-demonstrations")
    store.path.mkdir(parents=True, exist_ok=True)
    with locked(store.path):
        bags = record_demonstrations(
            benchmark, task, folder, store, demonstration_seeds(benchmark.demonstrations + more)
        )
    convert(bags, None, workspace.dataset).check()
    return run_round(workspace, 0, preset)
