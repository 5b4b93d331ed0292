"""`pave study`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pave_core.commands.options import AsJson
from pave_train.commands.experiments import jobs

if TYPE_CHECKING:
    from pave_train.experiments.study.running import Arena

app = typer.Typer(add_completion=False)


@app.command()
def main(
    path: Annotated[Path, typer.Argument(metavar="STUDY.yaml", help="What to compare.")],
    out: jobs.Out,
    only: jobs.Only = "",
    listing: jobs.Listing = False,
    tables: jobs.Tables = False,
    as_json: AsJson = False,
) -> None:
    """Compare rounds and methods over training seeds on the twin, and write the tables and plots."""
    from pave_train.experiments.study.design import load_design
    from pave_train.experiments.study.folder import StudyFolder
    from pave_train.experiments.study.study import Study
    from pave_train.experiments.study.tables import write_tables

    def arena() -> Arena:
        from pave_train.experiments.study.twin import TwinArena

        return TwinArena(study)

    folder = StudyFolder(out, load_design(Study, path))
    assert isinstance(folder.design, Study)
    study: Study = folder.design
    jobs.work(path, folder, jobs.Asked(only, listing, tables, as_json), arena, lambda: write_tables(folder, study))
