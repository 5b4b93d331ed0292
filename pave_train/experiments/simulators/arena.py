"""A benchmark as the place where a study's jobs get their episodes."""

from __future__ import annotations

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pave_core.errors import PaveError
from pave_train.data.convert.conversion import Report
from pave_train.data.dataset import open_dataset
from pave_train.data.formats.benchmark_import import CLEAN_PER_TASK, import_demonstrations
from pave_train.experiments.simulators.agreement import check_agreement
from pave_train.experiments.simulators.design import PaperTable, expand
from pave_train.experiments.simulators.episodes import Entrant
from pave_train.experiments.simulators.manifest import tasks_of
from pave_train.experiments.simulators.trying import collect, evaluate
from pave_train.experiments.study.design import Job
from pave_train.presets import Preset
from pave_train.workspace.folders import Round, Workspace


@dataclass(frozen=True)
class BenchmarkArena:
    """An `Arena` on the simulators of one of the paper's tables."""

    benchmark: PaperTable
    folder: Path
    runtime: str

    def prepare(self, workspace: Workspace) -> None:
        """Do nothing, since the benchmark holds all of the simulator's settings."""

    def demonstrate(self, job: Job, workspace: Workspace) -> None:
        benchmark = self.benchmark
        report = Report()
        tasks = tasks_of(benchmark, benchmark.clean, job.task, self.folder)
        pattern = str(expand("demonstrations", benchmark.demonstrations))
        by_path = dict[str, list[str]]()
        for task in tasks:
            path = pattern.replace("{suite}", task.suite).replace("{task}", task.name)
            by_path.setdefault(path, []).append(task.name)
        words = {task.instruction: task.name for task in tasks if task.instruction}
        shutil.rmtree(workspace.dataset, ignore_errors=True)  # An attempt that failed may have read other files.
        for path, names in by_path.items():
            import_demonstrations(Path(path), benchmark.clean.robot, workspace.dataset, report, names, words)
        report.check()
        episodes = list(open_dataset(workspace.dataset)) if workspace.dataset.exists() else []
        lacking = [task.name for task in tasks if not any(e.facts.task == task.name for e in episodes)]
        if lacking:
            raise PaveError(f"{pattern}: holds no demonstration of {lacking[0]}, nor of {len(lacking) - 1} other tasks")
        most, count = Counter(episode.facts.task for episode in episodes).most_common(1)[0]
        if count > CLEAN_PER_TASK:
            raise PaveError(f"{pattern}: holds {count} demonstrations of {most}, and the protocol has {CLEAN_PER_TASK}")
        check_agreement(benchmark, self.folder, tasks, episodes, pattern)

    def collect(self, job: Job, workspace: Workspace, number: int) -> None:
        collect(self.benchmark, job.task, self.folder, workspace, number, self.runtime)

    def assess_pool(self, job: Job, workspace: Workspace, preset: Preset) -> dict[str, object]:
        return self.assess_method(job, workspace.round(self.benchmark.rounds))

    def assess_method(self, job: Job, last: Round) -> dict[str, object]:
        method = job.method or "PAVE"
        entrant = Entrant.of_bundle(self.benchmark, last.bundle, self.runtime)
        rows = evaluate(self.benchmark, job.task, self.folder, entrant, method, job.seed or 0)
        return {"trials": {"methods": rows}}
