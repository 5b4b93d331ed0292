"""`pave report`."""

from __future__ import annotations

from typing import Annotated

import typer

from pave_core.commands.options import Layouts
from pave_core.seeds import Split
from pave_train.commands.options import WorkspacePath

app = typer.Typer(add_completion=False)


@app.command()
def main(
    path: WorkspacePath,
    layouts: Layouts = Split.EVALUATION,
    against: Annotated[
        int | None,
        typer.Option(min=0, help="The round in use. Default: the one promoted here, or else the best before the last."),
    ] = None,
) -> None:
    """Write a workspace's report.html, which says whether to promote the last round, and summary.json."""
    from pave_train.report.page import write_report
    from pave_train.workspace.folders import Workspace

    print(write_report(Workspace(path), layouts, against))
