"""`pave dataset edit`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.errors import PaveError
from pave_core.io.files import atomic
from pave_core.io.sheets import Row, read_sheet, sheet_bytes
from pave_core.io.tables import printable
from pave_train.commands.options import DatasetPath

app = typer.Typer(add_completion=False)

_YES_NO: dict[object, str] = {True: "yes", False: "no"}


@app.command()
def edit(
    path: DatasetPath,
    episodes: Annotated[
        list[str] | None, typer.Argument(metavar="[EPISODE]...", help="An id, the start of one, or a bag's name.")
    ] = None,
    outcome: Annotated[str, typer.Option(help="success, failure, unknown or invalid.")] = "",
    task: Annotated[str, typer.Option(help="A task of the profile, or the task in words.")] = "",
    instruction: Annotated[str, typer.Option(help="The words for the policy.")] = "",
    corrections: Annotated[str, typer.Option(help="keep or reject; as 'reject 40..60', only those there.")] = "",
    trim: Annotated[str, typer.Option(help="The frames that stay, as 10..200, 10.. or ..200; or none.")] = "",
    mask: Annotated[list[str] | None, typer.Option(help="Frames to make invalid, as 40..55. May be repeated.")] = None,
    takeover: Annotated[
        list[str] | None, typer.Option(help="Frames in which a person had taken over, as 40..55; or none.")
    ] = None,
    split: Annotated[
        list[str] | None,
        typer.Option(help="The episodes in a long recording, as '0..99; 120..300', or where each starts; or none."),
    ] = None,
    exclude: Annotated[bool | None, typer.Option("--exclude/--include", help="Keep it out of all training.")] = None,
    cause: Annotated[
        str, typer.Option(help="Of a failure: perception, grasp, sequencing, placement, recovery, termination or none.")
    ] = "",
    spill: Annotated[bool | None, typer.Option("--spill/--no-spill", help="Whether something was spilt.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Take back its earlier edits.")] = False,
    undo: Annotated[int | None, typer.Option(min=1, help="Take back one edit, by its number in --log.")] = None,
    reason: Annotated[str, typer.Option(help="Why, for the log.")] = "",
    sheet: Annotated[
        Path | None, typer.Option(help="Apply a CSV sheet whose columns are named like the options.")
    ] = None,
    write_sheet: Annotated[Path | None, typer.Option(help="Write the episodes as a sheet to fill in.")] = None,
    log: Annotated[bool, typer.Option("--log", help="List the edits so far.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change.")] = False,
    as_json: AsJson = False,
) -> None:
    """Correct outcomes and tasks, mark and judge corrections, and split, trim, mask or exclude. No bag changes."""
    from pave_train.data.curate.edit_requests import COLUMNS, describe_change, plan_edits, plan_undo, sheet_rows
    from pave_train.data.dataset import open_dataset
    from pave_train.data.edit_log import add_edits, read_edits
    from pave_train.data.edits import Change

    def line(episode_id: str, change: Change, reason: str) -> str:
        return printable(f"{episode_id}: {describe_change(change, reason)}")

    given = {"outcome": outcome, "task": task, "instruction": instruction, "corrections": corrections, "trim": trim}
    given |= {
        "mask": "; ".join(mask or ()),
        "takeover": "; ".join(takeover or ()),
        "split": "; ".join(split or ()),
        "exclude": _YES_NO.get(exclude, ""),
        "cause": cause,
        "spill": _YES_NO.get(spill, ""),
        "reset": "yes" if reset else "",
    }
    cells = {name: value.strip() for name, value in given.items() if value.strip()}
    if bool(episodes) != bool(cells) or sum(map(bool, (episodes, sheet, write_sheet, log, undo))) != 1:
        raise PaveError(
            "name episodes and what to change, or else give one of --sheet, --write-sheet, --log and --undo"
        )
    dataset = open_dataset(path)
    if log:
        edits = read_edits(path)
        lines = [
            f"{e.time.astimezone():%Y-%m-%d %H:%M}  {e.author}  #{e.number}  {line(e.episode_id, e.change, e.reason)}"
            for e in edits
        ]
        print(json.dumps([e.model_dump(mode="json") for e in edits]) if as_json else "\n".join(lines) or "No edits.")
    elif write_sheet is not None:
        if write_sheet.exists():
            raise PaveError(f"{write_sheet}: already exists, and may hold edits that were never applied")
        with atomic(write_sheet) as partial:
            partial.write_bytes(sheet_bytes(COLUMNS, sheet_rows(dataset)))
        print(json.dumps({"episodes": len(dataset)}) if as_json else f"wrote {len(dataset)} episodes to {write_sheet}")
    else:
        rows = (
            read_sheet(sheet, COLUMNS, "episode")
            if sheet
            else [Row(str(path), cells | {"episode": e}) for e in episodes or ()]
        )
        if undo:
            requests = [plan_undo(dataset, undo, reason)]
        else:
            requests = plan_edits(dataset, [Row(place, {"reason": reason} | found) for place, found in rows])
        if requests and not dry_run:
            add_edits(path, requests)
        if as_json:
            print(json.dumps([r._asdict() | {"change": r.change.model_dump(exclude_defaults=True)} for r in requests]))
        else:
            print(*(line(*request) for request in requests), f"{len(requests)} edits{', not made' * dry_run}", sep="\n")
            if not dry_run:
                _name_parts(path, {request.episode_id for request in requests if request.change.split})


def _name_parts(path: Path, split_ids: set[str]) -> None:
    from pave_train.data.dataset import open_dataset

    for part in open_dataset(path) if split_ids else ():
        if part.unedited().path.stem in split_ids:
            print(printable(f"{part.facts.id}: frames {part.rows[0]}..{part.rows[-1]}, outcome {part.facts.outcome}"))
