"""The options and the reporting that `pave convert` and `pave dataset import` share."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pave_core.io.progress import console
from pave_core.io.settings import fold
from pave_core.io.tables import printable

if TYPE_CHECKING:
    from pave_train.data.convert.conversion import Report

_NOTES_OF_A_KIND = 10
_PANEL = "Recordings that PAVE did not make"

Out = Annotated[Path, typer.Option(metavar="DATASET", help="The dataset to make or add to.")]
Robot = Annotated[str | None, typer.Option(metavar="PROFILE", help="A built-in profile or a file. Default: their own.")]
Task = Annotated[str | None, typer.Option(help="A task of the profile, or the task in words.", rich_help_panel=_PANEL)]
Source = Annotated[str | None, typer.Option(help="demonstration or policy.", rich_help_panel=_PANEL)]
Outcome = Annotated[str | None, typer.Option(help="success, failure or unknown.", rich_help_panel=_PANEL)]
Instruction = Annotated[
    str | None, typer.Option(help="The words for the policy. Default: the task.", rich_help_panel=_PANEL)
]
Round = Annotated[
    int | None, typer.Option("--round", help="The round that trains on them. Default: 0.", rich_help_panel=_PANEL)
]
MixPlatforms = Annotated[
    bool, typer.Option("--mix-platforms", help="Let episodes of the twin and of hardware share the dataset.")
]


def given_tags(
    task: str | None, source: str | None, outcome: str | None, instruction: str | None, round_number: int | None
) -> dict[str, object]:
    """Return the fields of `Tags` that the user gave as options, by name."""
    options = {
        "task": task,
        "source": source and fold(source),
        "outcome": outcome and fold(outcome),
        "instruction": instruction,
        "round": round_number,
    }
    return {name: value for name, value in options.items() if value is not None}


def _note_lines(notes_by_name: dict[str, list[str]]) -> list[str]:
    """Format one line for each note, with the recordings that it applies to.

    Notes that differ only in their numbers are of one kind, and only the first `_NOTES_OF_A_KIND` of a kind are shown.
    """
    names_by_note = defaultdict(list)
    for name, notes in notes_by_name.items():
        for note in notes:
            names_by_note[note].append(name)
    lines_by_kind = defaultdict(list)
    for note, (first, *others) in names_by_note.items():
        names = f"{first} and {len(others)} more" if others else first
        lines_by_kind[re.sub(r"\b\d[\d.]*", "", note)].append(f"{names}: {note}")
    shown = []
    for lines in lines_by_kind.values():
        shown += lines[:_NOTES_OF_A_KIND]
        if len(lines) > _NOTES_OF_A_KIND:
            shown.append(f"and {len(lines) - _NOTES_OF_A_KIND} more notes like that, which --json lists")
    return shown


def tell(report: Report, out: Path, as_json: bool) -> None:
    """Print what became of each recording, and raise `PaveError` if one failed."""
    for line in _note_lines(report.notes):
        console.print(printable(line))
    for name in report.empty:
        console.print(f"{name}: left out; the episode ended before its first frame")
    if as_json:
        print(json.dumps(asdict(report)))
    elif report.added or report.replaced or report.known:
        print(
            f"{out}: {len(report.added)} episodes added, {len(report.replaced)} replaced, {len(report.known)} known, "
            f"{len(report.failed)} failed; {report.frames} new frames, {report.invalid_frames} of them invalid"
        )
    report.check()
