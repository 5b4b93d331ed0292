"""The `pave safety-log` command, which lists, filters and exports the safety log."""

from __future__ import annotations

import json
import re
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from pave_control.safety import safety_log
from pave_control.safety.safety_log import Entry
from pave_control.state_folder import StateFolder, default_path
from pave_core.commands.options import AsJson
from pave_core.episode import EventKind, Platform
from pave_core.errors import PaveError
from pave_core.io.files import atomic
from pave_core.io.sheets import sheet_bytes
from pave_core.io.tables import printable
from pave_core.messages.values import Origin

app = typer.Typer(add_completion=False)

_SHOWN_DAMAGE = 20
_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_WHEN = "A date or time such as 2026-03-01T14:30, local unless it says otherwise, or an age such as 30m, 8h or 2d."


@app.command()
def show(
    path: Annotated[
        Path | None, typer.Argument(help="A state folder or a log. Default: this computer's robot.")
    ] = None,
    kind: Annotated[list[EventKind] | None, typer.Option(case_sensitive=False, help="May be repeated.")] = None,
    source: Annotated[list[Origin] | None, typer.Option(case_sensitive=False, help="May be repeated.")] = None,
    since: Annotated[str, typer.Option(help=_WHEN)] = "",
    until: Annotated[str, typer.Option(help="As --since. A date includes its day.")] = "",
    episode: Annotated[str, typer.Option(help="An episode's id, or its start.")] = "",
    policy: Annotated[str, typer.Option(help="A policy's id, or its start.")] = "",
    operator: Annotated[str, typer.Option(help="An operator's name.")] = "",
    cause: Annotated[str, typer.Option(help="Words in the cause.")] = "",
    out: Annotated[Path | None, typer.Option(help="Export to this .csv or .json file.")] = None,
    as_json: AsJson = False,
) -> None:
    """List, filter and export the stops, resets and takeovers."""
    log = _log_file(path)
    damage = list[str]()
    first = _moment("--since", since)
    last = _moment("--until", until)
    if out is not None and (out.suffix.lower() not in (".csv", ".json") or out.resolve() == log.resolve()):
        raise PaveError(f"{out}: --out takes a .csv or .json file other than the log")
    everything = list(safety_log.read(log, damage))
    if damage and not everything:
        raise PaveError(damage[0])
    entries = [
        entry
        for entry in everything
        if (not kind or entry.kind in kind)
        and (not source or entry.source in source)
        and (first is None or first <= entry.time)
        and (last is None or entry.time <= last)
        and entry.episode_id.startswith(episode)
        and entry.policy_id.startswith(policy)
        and operator.casefold() in ("", entry.operator.casefold())
        and cause.casefold() in entry.cause.casefold()
    ]
    rows = [entry.model_dump(mode="json") for entry in entries]
    if out is not None:
        with atomic(out) as partial:
            sheet = out.suffix.lower() == ".csv"
            partial.write_bytes(sheet_bytes(Entry.model_fields, rows) if sheet else json.dumps(rows, indent=1).encode())
        print(f"wrote {len(rows)} entries to {out}", file=sys.stderr)
    if as_json:
        print(json.dumps(rows))
    elif out is None:
        print("\n".join(map(_line, entries)) or "No entries.")
    for line in damage[:_SHOWN_DAMAGE]:
        print(f"pave: skipped {line}", file=sys.stderr)
    if len(damage) > _SHOWN_DAMAGE:
        print(f"pave: skipped {len(damage) - _SHOWN_DAMAGE} more lines", file=sys.stderr)


def _log_file(path: Path | None) -> Path:
    if path is not None:
        return StateFolder(path).log if path.is_dir() else path
    logs = [StateFolder(default_path(platform)).log for platform in (Platform.HARDWARE, Platform.TWIN)]
    log = next((log for log in logs if log.exists()), None)
    if log is None:
        raise PaveError(f"{logs[0]}: no such file; name the robot's state folder")
    print(log, file=sys.stderr)
    return log


def _moment(flag: str, text: str) -> datetime | None:
    if not text:
        return None
    age = re.fullmatch(r"([0-9]{1,5})([mhd])", text)
    if age:
        return datetime.now(timezone.utc) - timedelta(**{_UNITS[age[2]]: int(age[1])})
    whole_day = flag == "--until" and re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text)
    try:
        if "-" in text[1:]:  # Pydantic would take a bare number for seconds since 1970.
            return TypeAdapter(datetime).validate_python(f"{text}T23:59:59.999999" if whole_day else text).astimezone()
    except (ValidationError, ValueError, OverflowError):
        pass
    raise PaveError(f"{flag} {text}: not a time. {_WHEN}")


def _line(entry: Entry) -> str:
    who = entry.source.value
    if entry.operator and entry.source == Origin.OPERATOR:
        who += f" ({entry.operator})"
    line = f"{entry.time.astimezone():%Y-%m-%d %H:%M:%S}  {entry.kind:<8}  {entry.episode_id[:8]:<8}  {who}"
    return printable(f"{line}: {entry.cause}" if entry.cause else line)
