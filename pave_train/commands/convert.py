"""`pave convert`."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pave_core.errors import PaveError
from pave_core.files import validate
from pave_core.profile import load_profile
from pave_core.progress import console

app = typer.Typer(add_completion=False)

_UNTAGGED = "Bags that PAVE did not record"


@app.command()
def main(
    bags: Annotated[list[Path], typer.Argument(metavar="BAG...", help="Bags, or folders to search for bags.")],
    out: Annotated[Path, typer.Option(metavar="DATASET", help="The dataset to make or add to.")],
    robot: Annotated[
        str | None, typer.Option(metavar="PROFILE", help="A built-in profile or a file. Default: the one in each bag.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(help="A task of the profile, or the task in words.", rich_help_panel=_UNTAGGED)
    ] = None,
    source: Annotated[str | None, typer.Option(help="demonstration or policy.", rich_help_panel=_UNTAGGED)] = None,
    outcome: Annotated[str | None, typer.Option(help="success, failure or unknown.", rich_help_panel=_UNTAGGED)] = None,
    instruction: Annotated[
        str | None, typer.Option(help="The words for the policy. Default: the task.", rich_help_panel=_UNTAGGED)
    ] = None,
    round_number: Annotated[
        int | None,
        typer.Option("--round", help="The round that trains on them. Default: 0.", rich_help_panel=_UNTAGGED),
    ] = None,
    mix_platforms: Annotated[
        bool, typer.Option("--mix-platforms", help="Let episodes of the twin and of hardware share the dataset.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print what became of each bag as JSON.")] = False,
) -> None:
    """Convert bags into a dataset, or add them to one."""
    from pave_train.data.convert import convert
    from pave_train.data.untagged import Tags

    options = {"task": task, "source": source, "outcome": outcome, "instruction": instruction, "round": round_number}
    given = {name: value for name, value in options.items() if value is not None}
    if given and (missing := [f"--{name}" for name in ("task", "source", "outcome") if name not in given]):
        raise PaveError(f"a bag that PAVE did not record also needs {' and '.join(missing)}")
    tags = validate(Tags, given, "options") if given else None
    report = convert(bags, None if robot is None else load_profile(robot), out, tags=tags, mix_platforms=mix_platforms)

    bags_by_note = defaultdict(list)
    for bag, notes in report.notes.items():
        for note in notes:
            bags_by_note[note].append(bag)
    for note, (first, *others) in bags_by_note.items():
        console.print(f"{first}{f' and {len(others)} more' * bool(others)}: {note}")
    for bag in report.empty:
        console.print(f"{bag}: left out; the episode ended before its first frame")
    if as_json:
        print(json.dumps(asdict(report)))
    elif report.added or report.replaced or report.known:
        print(
            f"{out}: {len(report.added)} episodes added, {len(report.replaced)} replaced, {len(report.known)} known, "
            f"{len(report.failed)} failed; {report.frames} new frames, {report.invalid_frames} of them invalid"
        )
    report.check()
