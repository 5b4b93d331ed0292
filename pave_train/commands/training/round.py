"""`pave round`."""

from __future__ import annotations

import typer

from pave_train.commands.options import Changes, DueRound, PresetName, Tasks, WorkspacePath

app = typer.Typer(add_completion=False)


@app.command()
def main(
    path: WorkspacePath,
    number: DueRound = None,
    preset: PresetName = None,
    changes: Changes = None,
    tasks: Tasks = None,
) -> None:
    """Go from the workspace's bags to a checked bundle: convert, label, train, export and evaluate offline.

    Run it again after a kill, and it goes on from its last finished stage, critic or checkpoint.
    """
    from pave_train.compute.processes import finish
    from pave_train.rounds import convert_new_bags, due_round, run_round
    from pave_train.workspace.folders import Workspace

    workspace = Workspace(path)
    if preset is not None:
        workspace.preset(preset, changes)  # Report a bad preset before the slow conversion of the bags.
    convert_new_bags(workspace)
    settings = workspace.preset(preset, changes, tasks)
    number = due_round(workspace, settings.tasks) if number is None else number
    finish(run_round(workspace, number, settings))
