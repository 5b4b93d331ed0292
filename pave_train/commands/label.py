"""`pave label`."""

from __future__ import annotations

import typer

from pave_train.commands.options import PresetName, RoundNumber, WorkspacePath

app = typer.Typer(add_completion=False)


@app.command()
def main(path: WorkspacePath, number: RoundNumber, preset: PresetName = None) -> None:
    """Fit the critics on every rollout up to a round, and label each chunk out of fold."""
    from pave_train.labelling.label import label_round
    from pave_train.workspace import Workspace

    workspace = Workspace(path)
    label_round(workspace, number, workspace.preset(preset))
    print(workspace.round(number).labels)
