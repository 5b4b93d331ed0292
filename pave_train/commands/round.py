"""`pave round`."""

from __future__ import annotations

import typer

from pave_train.commands.options import PresetName, RoundNumber, WorkspacePath

app = typer.Typer(add_completion=False)


@app.command()
def main(path: WorkspacePath, number: RoundNumber, preset: PresetName = None) -> None:
    """Go from the workspace's bags to a round's bundle: convert, label, train and export.

    A stage whose inputs have not changed is skipped, so a killed run goes on from its last finished stage.
    """
    from pave_train.rounds import run_round
    from pave_train.workspace import Workspace

    workspace = Workspace(path)
    print(run_round(workspace, number, workspace.preset(preset)))
