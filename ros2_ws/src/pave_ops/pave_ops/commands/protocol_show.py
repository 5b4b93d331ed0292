"""The `pave protocol show` command, which prints an evaluation's progress and results."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.evidence.trials import PLANNED_TRIALS, TrialOutcome
from pave_core.io.tables import format_table
from pave_ops.evaluation.attempts import EXCLUSIONS, UNFINISHED, Ledger

app = typer.Typer(add_completion=False)

EvaluationPath = Annotated[Path, typer.Argument(metavar="EVALUATION", help="The folder of `pave protocol plan`.")]


@app.command()
def show(
    folder: EvaluationPath,
    unblind: Annotated[bool, typer.Option("--unblind", help="Give results before the last trial.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say how far an evaluation is, and once it is done, each bundle's results by configuration group."""
    ledger = Ledger(folder)
    total = len(ledger.plan.order)
    left = len(ledger.due())
    excluded = len(ledger.excluded())
    results: dict[tuple[str, str, str], Counter[str]] = {}
    for attempt in ledger.attempts.values() if unblind or not left else ():
        scene, entrant = ledger.plan.trial(attempt.trial)
        results.setdefault((scene.task, entrant.policy_id, scene.group), Counter())[attempt.outcome.value] += 1
    columns = ("task", "policy_id", "group", *(outcome.value for outcome in TrialOutcome))
    rows = [(*key, *(results[key][outcome] for outcome in columns[3:])) for key in sorted(results)]
    if as_json:
        by_group = [dict(zip(columns, row, strict=True)) for row in rows]
        print(json.dumps({"trials": total, "done": total - left, "excluded": excluded, "results": by_group}))
        return
    print(f"{total - left} of {total} trials are done" + (f"; {excluded} invalid, in {EXCLUSIONS}" if excluded else ""))
    if rows:
        sheet = folder / (UNFINISHED if left else PLANNED_TRIALS)
        titles = ["Task", "Policy", "Group", *(name.replace("_", " ").capitalize() for name in columns[3:])]
        print(format_table(titles, rows), f"`pave stats {sheet}` compares them", sep="\n")
    elif left < total:
        print("Results stay hidden until the last; --unblind shows them")
