"""`pave export`."""

from __future__ import annotations

from typing import Annotated

import typer

from pave_train.commands.options import LatestRound, WorkspacePath

app = typer.Typer(add_completion=False)


@app.command()
def main(
    path: WorkspacePath,
    number: LatestRound = None,
    encoder_weights: Annotated[str | None, typer.Option(help="Where they are now, if they have moved.")] = None,
) -> None:
    """Export a round's actor as an ONNX bundle, and check it against PyTorch."""
    from pave_train.export.actor import export_round
    from pave_train.workspace.folders import Workspace

    workspace = Workspace(path)
    print(export_round(workspace, workspace.latest(number).number, encoder_weights))
