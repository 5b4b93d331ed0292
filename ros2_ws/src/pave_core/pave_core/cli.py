"""The `pave` command. Subcommands register under the entry point group `pave.commands` and load on first use."""

from __future__ import annotations

import os
import sys
from importlib.metadata import EntryPoint, entry_points

import typer

from pave_core.errors import PaveError, choices_hint


def _load(command: EntryPoint) -> typer.Typer:
    try:
        app: typer.Typer = command.load()
    except ModuleNotFoundError as error:
        raise PaveError(f"`pave {command.name}` needs {error.name}; run it on the workstation (make setup)") from None
    app.pretty_exceptions_enable = False
    return app


def _overview(commands: dict[str, EntryPoint]) -> str:
    lines = ["Usage: pave COMMAND [--help]", "", "Commands:"]
    for name, command in sorted(commands.items()):
        try:
            summary = (typer.main.get_command(_load(command)).help or "").strip().splitlines()[0]
        except PaveError:
            summary = "(not installed here)"
        lines.append(f"  {name:<9} {summary}")
    return "\n".join(lines)


def main() -> None:
    """Run the subcommand that the first argument names."""
    commands = {command.name: command for command in entry_points(group="pave.commands")}
    name, *arguments = sys.argv[1:] or ["--help"]
    try:
        if name in ("--help", "-h"):
            print(_overview(commands))
        elif name not in commands:
            raise PaveError(f"no command {name!r}; {choices_hint(name, commands)}")
        else:
            _load(commands[name])(arguments, prog_name=f"pave {name}")
    except (PaveError, OSError) as error:
        if os.environ.get("PAVE_DEBUG"):
            raise
        print(f"pave: {error}", file=sys.stderr)
        sys.exit(1)
