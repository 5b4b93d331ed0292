"""`pave demo`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from pave_core.commands.options import Layouts
from pave_core.seeds import Split

app = typer.Typer(add_completion=False)


@app.command()
def main(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or an earlier demo's to go on in.")],
    quick: Annotated[bool, typer.Option("--quick", help="Run every stage briefly; the policy learns little.")] = False,
    layouts: Layouts = Split.EVALUATION,
) -> None:
    """Run the whole loop on the twin: demonstrate, train, then roll out, label, retrain and evaluate by rounds."""
    from pave_train.demo import FULL, QUICK, run_demo

    print(run_demo(out, QUICK if quick else FULL, layouts))
