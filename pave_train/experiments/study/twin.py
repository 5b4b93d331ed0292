"""The twin as the place where a study's jobs get their episodes."""

from __future__ import annotations

from dataclasses import dataclass

from pave_control.execution.chunking import Chunking
from pave_core.bundle.manifest import read_manifest
from pave_core.episode import Condition, Execution
from pave_core.evidence.trials import TrialRow
from pave_sim.looks.variation import Variation
from pave_train.experiments.study.design import Job
from pave_train.experiments.study.study import Study
from pave_train.experiments.twin.checks import check_critics
from pave_train.experiments.twin.collect import collect_demonstrations, collect_rollouts
from pave_train.experiments.twin.evaluate import Control, evaluate
from pave_train.experiments.twin.look import store_look
from pave_train.labelling.label import compare_critics
from pave_train.presets import Preset
from pave_train.workspace.folders import Round, Workspace


@dataclass(frozen=True)
class TwinArena:
    """An `Arena` on the twin."""

    study: Study

    def prepare(self, workspace: Workspace) -> None:
        store_look(workspace, self.study.look)

    def demonstrate(self, job: Job, workspace: Workspace) -> None:
        study = self.study
        collect_demonstrations(
            workspace, study.profile(job.task), study.demonstrations, task=job.task, demonstrator=study.demonstrator
        )

    def collect(self, job: Job, workspace: Workspace, number: int) -> None:
        study = self.study
        collect_rollouts(
            workspace,
            study.profile(job.task),
            study.rollouts,
            number,
            task=job.task,
            chunking=self._chunking(workspace.round(number - 1)),
            mishap_share=study.mishap_share,
            assisted_share=study.assisted_share,
        )

    def assess_pool(self, job: Job, workspace: Workspace, preset: Preset) -> dict[str, object]:
        study = self.study
        last = workspace.round(study.rounds)
        rounds = {f"round {number}" if number else "base": workspace.round(number) for number in range(last.number + 1)}
        tables = self._tables(job, "rounds", rounds)
        if study.methods and job.task in study.compared:
            tables |= self._tables(job, "methods", {"PAVE": last})
        for each in [Condition.POSITIVE, *study.other_conditions] if study.conditions else []:
            tables.setdefault("conditions", []).extend(self._trials(job, last, each.value, condition=each))
        for variation in dict.fromkeys([Variation.NONE, *study.variations] if study.variations else []):
            tables.setdefault("variations", []).extend(self._trials(job, last, variation.value, variation=variation))
        if not (study.critics and preset.needs_labels):
            return {"trials": tables}
        rows = compare_critics(workspace, last.number, preset).rows
        profile = study.profile(job.task)
        errors, mistakes = check_critics(workspace, last.number, profile, study.trials, study.layouts, job.task)
        return {
            "trials": tables,
            "diagnostics": {name: row.diagnostics for name, row in rows.items() if row.diagnostics},
            "jaccard": {name: row.jaccard for name, row in rows.items()},
            "return_errors": errors,
            "mistakes": mistakes,
        }

    def assess_method(self, job: Job, last: Round) -> dict[str, object]:
        return {"trials": self._tables(job, "methods", {job.method: last})}

    def _tables(self, job: Job, table: str, policies: dict[str, Round]) -> dict[str, list[TrialRow]]:
        """Evaluate the named policies, and return their trials as `table` and, if asked for, its recovery table."""
        controls = {table: Control.NONE}
        if self.study.recovery:
            controls[f"{table}-recovery"] = Control.MISHAP
        return {
            name: [row for method, own in policies.items() for row in self._trials(job, own, method, control=control)]
            for name, control in controls.items()
        }

    def _chunking(self, folder: Round) -> Chunking:
        interface = read_manifest(folder.bundle, check_files=False).interface
        return Chunking.choose(interface, Execution(self.study.execution))

    def _trials(
        self,
        job: Job,
        folder: Round,
        method: str,
        condition: Condition = Condition.POSITIVE,
        variation: Variation = Variation.NONE,
        control: Control = Control.NONE,
    ) -> list[TrialRow]:
        study = self.study
        profile = self.study.profile(job.task)
        chunking = self._chunking(folder)
        evaluation = evaluate(
            folder,
            profile,
            study.trials,
            study.layouts,
            condition,
            control,
            chunking=chunking,
            task=job.task,
            variation=variation,
        )
        return evaluation.rows(method, job.seed or 0, profile.rate_hz)
