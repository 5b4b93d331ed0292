"""`pave protocol run`."""

from __future__ import annotations

import typer

from pave_core.commands.options import AsJson
from pave_core.profile import load_profile
from pave_ops.commands.protocol_show import EvaluationPath, show
from pave_ops.evaluation.attempts import claimed

app = typer.Typer(add_completion=False)


@app.command()
def run(folder: EvaluationPath, as_json: AsJson = False) -> None:
    """Run the trials that are due on the twin, unattended and faster than real time."""
    from pave_train.experiments.twin.planned import run_planned

    with claimed(folder) as ledger:
        run_planned(ledger, load_profile(ledger.plan.robot))
    show(folder, as_json=as_json)
