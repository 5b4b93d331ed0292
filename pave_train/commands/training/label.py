"""`pave label` and `pave diagnose`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Annotated

import typer
from pydantic import BaseModel

from pave_core.commands.options import AsJson
from pave_core.io.tables import format_table
from pave_train.commands.options import Changes, PresetName, RoundNumber, Tasks, WorkspacePath

app = typer.Typer(add_completion=False)
diagnose_app = typer.Typer(add_completion=False)


@app.command()
def main(
    path: WorkspacePath, number: RoundNumber, preset: PresetName = None, changes: Changes = None, tasks: Tasks = None
) -> None:
    """Fit the critics on every rollout up to a round, and label each chunk out of fold."""
    from pave_train.compute.processes import finish
    from pave_train.labelling.label import label_round
    from pave_train.workspace.folders import Workspace

    workspace = Workspace(path)
    label_round(workspace, number, workspace.preset(preset, changes, tasks))
    finish(workspace.round(number).labels)


@diagnose_app.command()
def diagnose(
    path: WorkspacePath,
    number: RoundNumber,
    preset: PresetName = None,
    changes: Changes = None,
    tasks: Tasks = None,
    truth: Annotated[
        bool, typer.Option("--truth", help="Instead, measure each change to the labels against the twin's truth.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Compare a round's critics with in-sample, five-fold and tempered ones, as the paper's Table 20 does."""
    from pave_train.compute.processes import finish
    from pave_train.labelling.label import compare_critics
    from pave_train.workspace.folders import Workspace

    workspace = Workspace(path)
    settings = workspace.preset(preset, changes, tasks)
    if truth:
        from pave_train.experiments.label_quality import compare_with_truth

        finish(_qualities(compare_with_truth(workspace, number, settings), as_json))
        return
    comparison = compare_critics(workspace, number, settings)
    rows = []
    for name, row in comparison.rows.items():
        figures = [getattr(row.diagnostics, measure, None) for measure in ("mae", "cross_entropy", "rce")]
        shown = [None if figure is None else round(figure, 3) for figure in (*figures, row.jaccard)]
        rows.append([name, row.diagnostics.episodes if row.diagnostics else 0, *shown])
    titles = ["Critics", "Unseen rollouts", "MAE", "Cross-entropy", "RCE", "Jaccard"]
    finish(comparison.model_dump_json() if as_json else format_table(titles, rows))


def _qualities(qualities: Mapping[str, BaseModel], as_json: bool) -> str:
    figures = {name: quality.model_dump() for name, quality in qualities.items()}
    rows = [[name, *(None if x is None else round(x, 3) for x in row.values())] for name, row in figures.items()]
    titles = ["Labels", "Stalls ranked lower", "Positive in setbacks", "Pauses ranked lower"]
    return json.dumps(figures) if as_json else format_table(titles, rows)
