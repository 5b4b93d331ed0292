"""The `pave bag recover` command, which repairs recordings that were cut off."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.errors import PaveError

app = typer.Typer(add_completion=False)


@app.command()
def recover(
    paths: Annotated[list[Path], typer.Argument(metavar="BAG...", help="A bag's folder, or a folder of bags.")],
    as_json: AsJson = False,
) -> None:
    """Make standard bags of recordings that were cut. Closed bags are left alone."""
    from pave_bags import recovery

    done = []
    errors = []
    for path in paths:
        folder = path.parent if path.suffix == ".mcap" and path.is_file() else path
        if not folder.is_dir() or not any(folder.rglob("*.mcap")):
            errors.append(f"{path}: {'holds no .mcap file' if path.exists() else 'no such file or folder'}")
            continue
        for bag in recovery.unclosed_bags(folder):
            try:
                done.append(recovery.recover(bag))
            except PaveError as error:
                errors.append(str(error))
    if as_json:
        print(json.dumps({"recovered": [each.model_dump(mode="json") for each in done], "failed": errors}))
    else:
        for each in done:
            tail = f"; {each.tail_bytes} unreadable bytes are kept in {recovery.TAIL}" if each.tail_bytes else ""
            state = "cut, so the outcome is unknown" if each.cut else "whole"
            print(f"{each.bag}: {each.messages} messages, {state}{tail}")
        if not done and not errors:
            print("Nothing needed recovery.")
    if errors:
        raise PaveError("\n".join(errors))
