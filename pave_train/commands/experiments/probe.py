"""`pave probe`."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.io.tables import format_table

app = typer.Typer(add_completion=False)


@app.command()
def main(
    presets: Annotated[
        list[str] | None, typer.Option("--preset", help="Probe this preset's encoder instead. May be repeated.")
    ] = None,
    layouts: Annotated[int, typer.Option(min=10, max=2000, help="How many the probe is fitted on.")] = 120,
    as_json: AsJson = False,
) -> None:
    """Compare frozen encoders and poolings by how well they tell where the twin's blocks are."""
    from pave_train.experiments.probe import probe, usual_encoders
    from pave_train.presets import load_preset

    rows = probe({name: load_preset(name).encoder for name in presets} if presets else usual_encoders(), layouts)
    titles = ["Median error in mm", *rows[0].errors_mm, "ms a view"]
    cells = [[row.encoder, *(round(each, 1) for each in (*row.errors_mm.values(), row.view_ms))] for row in rows]
    print(json.dumps([row.model_dump() for row in rows]) if as_json else format_table(titles, cells))
