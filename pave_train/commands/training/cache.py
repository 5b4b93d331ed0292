"""`pave cache`."""

from __future__ import annotations

from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_train.commands.options import Changes, DueRound, PresetName, Tasks, WorkspacePath

app = typer.Typer(add_completion=False)


@app.command()
def main(
    path: WorkspacePath,
    number: DueRound = None,
    preset: PresetName = None,
    changes: Changes = None,
    tasks: Tasks = None,
    fill: Annotated[bool, typer.Option("--fill", help="Encode now what training would.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Delete other encoders' and episodes' features.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say how much room a round's features need, and how many of them the budget holds."""
    from pave_train.compute.processes import finish
    from pave_train.features.cache import size
    from pave_train.rounds import due_round
    from pave_train.training.cache_needs import cache_needs
    from pave_train.workspace.folders import Workspace

    workspace = Workspace(path)
    settings = workspace.preset(preset, changes, tasks)
    number = due_round(workspace, settings.tasks) if number is None else number
    needs = cache_needs(workspace, number, settings, fill, prune)
    lines = [f"Round {number}, in {needs.folder}"]
    if prune:
        lines.append(f"Deleted {size(needs.freed_gb)}")
    lines.append(f"Actor: {needs.actor}")
    if needs.critics:
        lines.append(f"Critics: {needs.critics}")
    finish(needs.model_dump_json() if as_json else "\n".join(lines))
