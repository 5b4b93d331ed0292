"""Meta-World as the place where a study's jobs get their episodes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pave_core.errors import PaveError
from pave_core.evidence.trials import TrialRow
from pave_train.compute.processes import accelerator
from pave_train.data.convert.conversion import convert
from pave_train.data.dataset import open_dataset
from pave_train.experiments.simulators.design import MetaWorld
from pave_train.experiments.simulators.episodes import Entrant
from pave_train.experiments.simulators.host_process import find_python
from pave_train.experiments.simulators.manifest import Task, tasks_of
from pave_train.experiments.simulators.metaworld.act import train_act
from pave_train.experiments.simulators.metaworld.demonstrations import demonstration_seeds, record_demonstrations
from pave_train.experiments.simulators.metaworld.operator import ScriptedOperator
from pave_train.experiments.simulators.metaworld.operator_time import (
    demonstrations_in,
    operator_seconds,
    train_control,
    updates_behind,
)
from pave_train.experiments.simulators.trying import collect, evaluate
from pave_train.experiments.study.design import Job
from pave_train.presets import Preset
from pave_train.workspace.folders import Round, Workspace


@dataclass(frozen=True)
class MetaWorldArena:
    """An `Arena` on Meta-World. The baselines run in their pool's job, and so on the cores that trained its actors."""

    benchmark: MetaWorld
    folder: Path
    runtime: str

    def __post_init__(self) -> None:
        """Refuse now any baseline that would otherwise fail only after the pool's training."""
        for name, act in self.benchmark.act.items():
            try:
                find_python(act, f"act.{name}")
            except PaveError as error:
                raise PaveError(f"{error}; run `make lerobot`, or give --no-baselines") from None
        if (self.benchmark.act or self.benchmark.more_demonstrations) and accelerator().num_processes > 1:
            raise PaveError("the baselines train in one process; under torchrun, give --no-baselines")

    def prepare(self, workspace: Workspace) -> None:
        """Do nothing, since the benchmark holds all of the simulator's settings."""

    def demonstrate(self, job: Job, workspace: Workspace) -> None:
        seeds = demonstration_seeds(self.benchmark.demonstrations)
        bags = record_demonstrations(self.benchmark, self._task(job), self.folder, workspace, seeds)
        convert(bags, None, workspace.dataset).check()

    def collect(self, job: Job, workspace: Workspace, number: int) -> None:
        watch = partial(ScriptedOperator, self.benchmark.profile().rate_hz) if self.benchmark.takeovers else None
        collect(self.benchmark, job.task, self.folder, workspace, number, self.runtime, watch)

    def assess_pool(self, job: Job, workspace: Workspace, preset: Preset) -> dict[str, object]:
        """Evaluate every round's policy, of which the last is called PAVE, then train and evaluate the baselines."""
        last = self.benchmark.rounds
        rows = []
        for number in range(last):
            rows += self._try_bundle(job, workspace.round(number).bundle, f"round {number}" if number else "base")
        rows += self._try_bundle(job, workspace.round(last).bundle, "PAVE")
        rows += self._try_controls(job, workspace, preset)
        rows += self._try_act(job)
        return {"trials": {"methods": rows}}

    def assess_method(self, job: Job, last: Round) -> dict[str, object]:
        return {"trials": {"methods": self._try_bundle(job, last.bundle, job.method)}}

    def _try_controls(self, job: Job, pool: Workspace, preset: Preset) -> list[TrialRow]:
        dataset = open_dataset(pool.dataset)
        rows = []
        for counted in dict.fromkeys(self.benchmark.more_demonstrations):
            more = demonstrations_in(dataset, operator_seconds(dataset, range(1, self.benchmark.rounds + 1), counted))
            workspace = Workspace(pool.path.with_name(f"{more}.more-demonstrations"))
            as_long = preset.changed([f"base.steps={updates_behind(pool, self.benchmark.rounds)}"])
            bundle = train_control(self.benchmark, self._task(job), self.folder, workspace, as_long, more)
            rows += self._try_bundle(job, bundle, f"more demonstrations ({counted})")
        return rows

    def _try_act(self, job: Job) -> list[TrialRow]:
        rows = []
        for name, act in self.benchmark.act.items():
            demonstrations = open_dataset(Workspace(self.folder / Job(job.task).name).dataset)
            home = self.folder / job._replace(method=name).name
            rows += self._try(job, train_act(name, act, demonstrations, job.seed or 0, home), name)
        return rows

    def _task(self, job: Job) -> Task:
        (task,) = tasks_of(self.benchmark, self.benchmark.clean, job.task, self.folder)
        return task

    def _try_bundle(self, job: Job, bundle: Path, method: str) -> list[TrialRow]:
        return self._try(job, Entrant.of_bundle(self.benchmark, bundle, self.runtime), method)

    def _try(self, job: Job, entrant: Entrant, method: str) -> list[TrialRow]:
        return evaluate(self.benchmark, job.task, self.folder, entrant, method, job.seed or 0)
