"""Running one job of a study or a benchmark. Stages that are up to date are skipped, so a killed job can resume."""

from __future__ import annotations

import os
import shutil
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Protocol

from pave_core.errors import PaveError
from pave_core.io.files import atomic, locked
from pave_train.compute.processes import hardware, on_main
from pave_train.experiments.study.design import Design, Job
from pave_train.experiments.study.folder import Findings, StudyFolder
from pave_train.export.actor import export_round
from pave_train.labelling.label import label_round
from pave_train.presets import Preset
from pave_train.rounds import convert_new_bags, run_round
from pave_train.training.actor import train_actor
from pave_train.workspace.folders import Round, Workspace
from pave_train.workspace.release import this_release


class Arena(Protocol):
    """Where episodes come from: the twin, or a benchmark's simulator. Under `torchrun` one process calls it."""

    def prepare(self, workspace: Workspace) -> None:
        """Give a job's workspace whatever settings its episodes and trials must follow."""

    def demonstrate(self, job: Job, workspace: Workspace) -> None:
        """Give the workspace its demonstrations, as bags of round 0 or as a dataset."""

    def collect(self, job: Job, workspace: Workspace, number: int) -> None:
        """Record a round's rollouts with the previous round's bundle."""

    def assess_pool(self, job: Job, workspace: Workspace, preset: Preset) -> dict[str, object]:
        """Evaluate a pool once all its rounds are trained, and return the results as fields of `Findings`."""

    def assess_method(self, job: Job, last: Round) -> dict[str, object]:
        """Evaluate a method's one actor, and return the results as fields of `Findings`."""


def run_job(folder: StudyFolder, job: Job, arena: Arena) -> None:
    """Run a job and store its findings, unless it is done. All processes of a `torchrun` train together."""
    waiting = [needed.name for needed in job.needs if folder.findings(needed) is None]
    if waiting:
        raise PaveError(f"{folder.path}: the job {job.name} needs {waiting[0]}, which is not done")
    design = folder.design
    workspace = folder.workspace(job)
    workspace.path.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        on_main(
            lambda: stack.enter_context(
                locked(workspace.path, "another process is running this job, or the same of another table")
            )
        )
        if on_main(lambda: folder.findings(job) is not None):
            return
        on_main(partial(arena.prepare, workspace))
        found: dict[str, object] = {}
        if job.seed is None:
            on_main(partial(arena.demonstrate, job, workspace))
        else:
            preset = _with_cache(design.settings(job.seed, job.method), folder.path)
            source = folder.workspace(*job.needs)
            found = (_method if job.method else _rounds)(design, job, preset, workspace, source, arena)
        about = {"inputs_key": folder.key(job), "code": this_release(), "hardware": hardware()}
        on_main(partial(folder.finish, job, Findings.model_validate(about | found)))


def _with_cache(preset: Preset, folder: Path) -> Preset:
    """Return the preset with a feature cache that all jobs share, so that the demonstrations are encoded once."""
    cache = preset.cache.model_copy(update={"folder": preset.cache.folder or str(folder / "features")})
    return preset.model_copy(update={"cache": cache})


def _rounds(
    design: Design, job: Job, preset: Preset, workspace: Workspace, demonstrations: Workspace, arena: Arena
) -> dict[str, object]:
    """Collect and train every round of one training seed, and return the pool's results.

    Each seed collects with its own policies, so that seeds are replicates of the whole loop.
    """
    _share(demonstrations.bags / "round-0", workspace.bags / "round-0")
    _share(demonstrations.dataset, workspace.dataset)
    _share(demonstrations.path / "truth", workspace.path / "truth")
    for number in range(design.rounds + 1):
        if number:
            on_main(partial(arena.collect, job, workspace, number))
        convert_new_bags(workspace)
        run_round(workspace, number, preset)
    return on_main(partial(arena.assess_pool, job, workspace, preset))


def _method(
    design: Design, job: Job, preset: Preset, workspace: Workspace, pool: Workspace, arena: Arena
) -> dict[str, object]:
    method = design.methods[job.method]
    last = workspace.round(0 if method.base_only else design.rounds)
    for part in ("dataset", "annotations"):
        _share(pool.path / part, workspace.path / part, again=True)
    if method.own_base or method.base_only:
        train_actor(workspace, 0, preset)
    else:
        _share(pool.round(0).actor, workspace.round(0).actor, again=True)
    if last.number:
        if preset.needs_labels:
            # Critics and labels are keyed by their inputs, so the pool's are reused wherever those match.
            _share(pool.round(last.number).critics, last.critics)
            _share(pool.round(last.number).labels, last.labels)
            label_round(workspace, last.number, preset)
        train_actor(workspace, last.number, preset)
    on_main(partial(export_round, workspace, last.number, preset.encoder.weights))
    return on_main(partial(arena.assess_method, job, last))


def _share(source: Path, copy: Path, again: bool = False) -> None:
    """Copy a folder, unless the copy exists and `again` is false.

    It uses hard links where the disk has them, which is safe since files are replaced and never changed in place.
    """

    def link(file: str, other: str) -> None:
        try:
            os.link(file, other)
        except OSError:
            shutil.copy2(file, other)

    def share() -> None:
        if source.is_dir() and (again or not copy.exists()):
            with atomic(copy) as unfinished:
                shutil.copytree(source, unfinished, copy_function=link, ignore=shutil.ignore_patterns(".partial-*"))

    on_main(share)
