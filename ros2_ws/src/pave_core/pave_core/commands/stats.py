"""The command `pave stats`, which summarises and compares evaluation trials."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.errors import PaveError, choices_hint
from pave_core.io.tables import format_table, printable

app = typer.Typer(add_completion=False)

_TITLES = ("Task", "Method", "Each seed (%)", "Mean", "SD", "All trials", "Invalid", "Median s", "Takeovers/h")


@app.command()
def stats(
    sheets: Annotated[
        list[Path], typer.Argument(metavar="TRIALS.csv...", help="CSV files with task, method, seed and outcome.")
    ],
    against: Annotated[str, typer.Option(metavar="METHOD", help="The baseline. Default: each task's first.")] = "",
    as_json: AsJson = False,
) -> None:
    """Success rates by training seed, with intervals, a paired comparison, times and takeovers."""
    from pave_core.evidence.comparison import compare
    from pave_core.evidence.rates import grouped, summarise
    from pave_core.evidence.trials import read_trials

    trials = read_trials(sheets)
    platforms = {task: {each.platform for each in own} for task, own in grouped(trials, lambda t: t.task).items()}
    # The twin's trials say little about a robot, so the two are never pooled.
    trials = [
        each.model_copy(update={"task": f"{each.task} ({each.platform or 'no platform'})"})
        if len(platforms[each.task] - {None}) > 1
        else each
        for each in trials
    ]
    methods = {trial.method.casefold(): trial.method for trial in trials}
    if against and against.casefold() not in methods:
        raise PaveError(f"{sheets[0]}: no method {against!r}; {choices_hint(against, methods.values())}")
    rows = []
    for of_task in grouped(trials, lambda trial: trial.task).values():
        by_method = grouped(of_task, lambda trial: trial.method)
        baseline = by_method.get(methods[against.casefold()] if against else of_task[0].method, [])
        rows += [(summarise(own), None if own is baseline else compare(own, baseline)) for own in by_method.values()]
    if as_json:
        print(json.dumps([s.model_dump() | {"comparison": c.model_dump() if c else None} for s, c in rows]))
        return
    cells = [
        (
            s.task,
            s.method,
            ", ".join(f"{seed.rate:.4g}" for seed in s.seeds.values()),
            *map(_tenths, (s.mean, s.sd)),
            str(s.pooled or "-"),
            s.outcomes.get("invalid", 0),
            *map(_tenths, (s.median_seconds, s.takeovers_per_hour)),
        )
        for s, _ in rows
    ]
    lines = [format_table(_TITLES, cells), ""]
    lines += [printable(f"{s.task}, {s.method}: {comparison}") for s, comparison in rows if comparison]
    print(*lines, "Rescues and safety stops are failures. Brackets are 95% intervals.", sep="\n")


def _tenths(value: float | None) -> float | None:
    return None if value is None else round(value, 1)
