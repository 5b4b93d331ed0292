"""The options and the job loop that `pave study` and `pave benchmark run` share."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from pave_core.errors import PaveError, choices_hint
from pave_core.io.progress import console
from pave_core.io.tables import format_table

if TYPE_CHECKING:
    from pave_train.experiments.study.folder import StudyFolder
    from pave_train.experiments.study.running import Arena

Out = Annotated[Path, typer.Option(help="The run's folder. It goes on where the last one ended.")]
Only = Annotated[str, typer.Option("--job", help="Run this job alone, as on a cluster.")]
Listing = Annotated[bool, typer.Option("--jobs", help="List the jobs, and run none.")]
Tables = Annotated[bool, typer.Option("--tables", help="Write the results so far, and run nothing.")]


class Asked(NamedTuple):
    """The values of the options `--job`, `--jobs`, `--tables` and `--json`."""

    only: str
    listing: bool
    tables: bool
    as_json: bool


def work(path: Path, folder: StudyFolder, asked: Asked, arena: Callable[[], Arena], write: Callable[[], Path]) -> None:
    """Run or list the jobs of a study or a benchmark, or only write its results, as the options ask.

    Args:
        path: The file of the study or benchmark, for error messages.
        folder: The run's folder.
        asked: The options that the user gave.
        arena: Makes the arena. It is called only if a job is to run, since torch takes seconds to import.
        write: Writes the results so far, and returns the path of their page.
    """
    from pave_train.experiments.study.design import jobs_of

    if sum(map(bool, (asked.only, asked.listing, asked.tables))) > 1:
        raise PaveError("give only one of --job, --jobs and --tables")
    jobs = {job.name: job for job in jobs_of(folder.design)}
    if asked.only and asked.only not in jobs:
        raise PaveError(f"{path}: has no job {asked.only!r}; {choices_hint(asked.only, jobs)}")

    def conclude() -> str:
        results = None if asked.only or asked.listing else str(write())
        rows = [(name, [each.name for each in job.needs], bool(folder.findings(job))) for name, job in jobs.items()]
        if asked.as_json:
            listed = [dict(zip(("name", "needs", "done"), row, strict=True)) for row in rows]
            return json.dumps({"jobs": listed, "results": results})
        if asked.listing:
            return format_table(
                ("Job", "Needs", "Done"), [(n, " ".join(of), "yes" if done else "") for n, of, done in rows]
            )
        return results or f"{asked.only} is done"

    if asked.listing or asked.tables:
        folder.claim()
        print(conclude())
        return
    from pave_train.compute.processes import finish, on_main
    from pave_train.experiments.study.running import run_job

    on_main(folder.claim)
    for name in [asked.only] if asked.only else jobs:
        console.print(f"Job {name}", style="bold")
        run_job(folder, jobs[name], arena())
    finish(on_main(conclude))
