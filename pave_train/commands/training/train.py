"""`pave train`."""

from __future__ import annotations

import typer

from pave_train.commands.options import Changes, PresetName, RoundNumber, Tasks, WorkspacePath

app = typer.Typer(add_completion=False)


@app.command()
def main(
    path: WorkspacePath,
    number: RoundNumber = 0,
    preset: PresetName = None,
    changes: Changes = None,
    tasks: Tasks = None,
) -> None:
    """Train the base actor on demonstrations, or a later round's from the base and that round's labels."""
    from pave_train.workspace.folders import Workspace

    workspace = Workspace(path)
    settings = workspace.preset(preset, changes, tasks)  # Report a bad preset before the slow import of torch.

    from pave_train.compute.processes import finish
    from pave_train.training.actor import train_actor

    train_actor(workspace, number, settings)
    finish(workspace.round(number).actor)
