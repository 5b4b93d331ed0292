"""A study's folder: one workspace for each job, and what the finished ones found."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from pydantic import Field

from pave_core.errors import PaveError
from pave_core.evidence.trials import TrialRow
from pave_core.io.files import Stored, key_of, read_derived, read_json, write_json
from pave_train.experiments.study.design import Design, Job, jobs_of
from pave_train.workspace.folders import Workspace
from pave_train.workspace.release import Release
from pave_train.workspace.results import Count, Diagnostics, ReturnError


class Findings(Stored):
    """The contents of `done.json`: a job's results, which it writes last."""

    inputs_key: str
    code: Release
    hardware: str
    trials: dict[str, tuple[TrialRow, ...]] = Field(default_factory=dict)
    """The job's trials, by the name of the table that they belong to."""
    diagnostics: dict[str, Diagnostics] = Field(default_factory=dict)
    jaccard: dict[str, float] = Field(default_factory=dict)
    """The overlap with the preset's own positive chunks. This and `diagnostics` are by row of the paper's Table 20."""
    return_errors: dict[str, ReturnError] = Field(default_factory=dict)
    mistakes: dict[str, Count] = Field(default_factory=dict)


class _Marker(Stored):
    """The contents of `study.json`, which ties a folder to the settings of its pools."""

    pool_key: str


class StudyFolder:
    """The folder of a run. Jobs write only into their own workspaces, so any number may run at once."""

    def __init__(self, path: Path, design: Design) -> None:
        """Open a run's folder. One that this design began under the first edition of its preset keeps that edition."""
        self.path = path.absolute()
        self.design = design
        earlier = design.model_copy(update={"first_edition": True})
        with suppress(PaveError):  # `claim` says what is wrong with a marker, and a new preset has no first edition.
            if read_json(_Marker, self.path / "study.json").pool_key == earlier.pool_key() != design.pool_key():
                self.design = earlier

    def claim(self) -> None:
        """Mark the folder as this design's, or raise `PaveError` if it holds other pools or unrelated files.

        Bags are never recorded again, so a folder holds one kind of pool for good.
        """
        marker = self.path / "study.json"
        if marker.is_file():
            if read_json(_Marker, marker).pool_key != self.design.pool_key():
                raise PaveError(f"{self.path}: its pools come from other settings or sizes; choose a new folder")
        elif self.path.exists() and (not self.path.is_dir() or any(self.path.glob("[!.]*"))):
            raise PaveError(f"{self.path}: is not empty, and holds no study; choose a new folder")
        else:
            write_json(marker, _Marker(pool_key=self.design.pool_key()))

    def workspace(self, job: Job) -> Workspace:
        return Workspace(self.path / job.name)

    def key(self, job: Job) -> str:
        """Return a hash of the settings that a job's findings depend on."""
        design = self.design
        if job.seed is None:
            return design.pool_key()
        own = design.methods.get(job.method), design.assessed(job)
        return key_of(design.pool_key(), design.rounds, design.trials, design.layouts, own)

    def findings(self, job: Job) -> Findings | None:
        """Return a job's findings, or None if it has not been done with the current settings."""
        path = self._record(job)
        found = read_derived(Findings, path)
        return found if found and found.inputs_key == self.key(job) else None

    def finish(self, job: Job, findings: Findings) -> None:
        """Store a job's findings, which marks it as done."""
        write_json(self._record(job), findings)

    def missing(self) -> list[str]:
        """Return the names of the jobs that are not done."""
        return [job.name for job in jobs_of(self.design) if self.findings(job) is None]

    def _record(self, job: Job) -> Path:
        name = "" if job.seed is None else self.design.name
        return self.workspace(job).path / (f"done-{name}.json" if name else "done.json")
