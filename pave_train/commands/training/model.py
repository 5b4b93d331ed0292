"""`pave model`."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.io.tables import format_table
from pave_train.commands.options import Changes

app = typer.Typer(add_completion=False)


@app.command()
def main(
    preset: Annotated[str, typer.Option(help="A built-in preset or a file.")] = "paper",
    robot: Annotated[str, typer.Option(metavar="PROFILE", help="A built-in profile or a file.")] = "s1",
    changes: Changes = None,
    as_json: AsJson = False,
) -> None:
    """Count the parameters of a preset's actor and critic. It needs no weights."""
    from pave_core.profile import load_profile
    from pave_train.presets import load_preset
    from pave_train.training.parameter_counts import parameter_counts

    counts = parameter_counts(load_preset(preset).changed(changes or []), load_profile(robot))
    rows = [[name.replace("_", " "), count] for name, count in counts.items()]
    print(json.dumps(counts) if as_json else format_table(["Part", "Parameters"], rows))
