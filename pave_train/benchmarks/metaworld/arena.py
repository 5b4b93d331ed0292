"""Meta-World as the place where a study's jobs get their episodes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pave_core.evidence.trials import TrialRow
from pave_train.benchmarks.design import MetaWorld
from pave_train.benchmarks.manifest import Task, tasks_of
from pave_train.benchmarks.metaworld.demonstrations import demonstration_seeds, record_demonstrations
from pave_train.benchmarks.trying import collect, evaluate
from pave_train.data.convert import convert
from pave_train.presets import Preset
from pave_train.study.design import Job
from pave_train.workspace import Round, Workspace


@dataclass(frozen=True)
class MetaWorldArena:
    """See `Arena`."""

    benchmark: MetaWorld
    folder: Path
    runtime: str

    def demonstrate(self, job: Job, workspace: Workspace) -> None:
        seeds = demonstration_seeds(self.benchmark.demonstrations)
        record_demonstrations(self.benchmark, self._task(job), self.folder, workspace, seeds)
        convert([workspace.bags], None, workspace.dataset).check()

    def collect(self, job: Job, workspace: Workspace, number: int) -> None:
        collect(self.benchmark, job.task, self.folder, workspace, number, self.runtime)

    def assess_pool(self, job: Job, workspace: Workspace, preset: Preset) -> dict[str, object]:
        """Try every round's policy. The last is the one called PAVE."""
        last = self.benchmark.rounds
        rows = []
        for number in range(last):
            rows += self._trials(job, workspace.round(number), f"round {number}" if number else "base")
        rows += self._trials(job, workspace.round(last), "PAVE")
        return {"trials": {"methods": rows}}

    def assess_method(self, job: Job, last: Round) -> dict[str, object]:
        return {"trials": {"methods": self._trials(job, last, job.method)}}

    def _task(self, job: Job) -> Task:
        (task,) = tasks_of(self.benchmark, self.benchmark.clean, job.task, self.folder)
        return task

    def _trials(self, job: Job, trained: Round, method: str) -> list[TrialRow]:
        return evaluate(self.benchmark, job.task, self.folder, trained.bundle, method, job.seed or 0, self.runtime)
