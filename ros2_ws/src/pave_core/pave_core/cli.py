"""The `pave` command. Subcommands register under the entry point group `pave.commands` and load on first use.

An entry point named `bag.info` is the command `pave bag info`, so that several packages can add to one group.
"""

from __future__ import annotations

import io
import os
import sys
from importlib.metadata import EntryPoint, entry_points

import typer

from pave_core.errors import PaveError, choices_hint

_ON_THE_ROBOT = "run it in the robot's environment (make robot; source scripts/robot-env)"
_ON_THE_WORKSTATION = "run it on the workstation (make setup)"


def _load(command: EntryPoint) -> typer.Typer:
    try:
        app: typer.Typer = command.load()
    except ModuleNotFoundError as error:
        needs, remedy = ("ROS", _ON_THE_ROBOT) if _needs_ros(command) else (error.name, _ON_THE_WORKSTATION)
        raise PaveError(f"`pave {command.name.replace('.', ' ')}` needs {needs}; {remedy}") from None
    app.pretty_exceptions_enable = False
    return app


def _needs_ros(command: EntryPoint) -> bool:
    return command.module.startswith("pave_nodes.")


def _overview(commands: dict[str, EntryPoint]) -> str:
    lines = ["Usage: pave COMMAND [--help]", "", "Commands:"]
    for name, command in sorted(commands.items()):
        try:
            summary = (typer.main.get_command(_load(command)).help or "").strip().splitlines()[0]
        except PaveError:
            summary = "(in the robot's environment)" if _needs_ros(command) else "(not installed here)"
        lines.append(f"  {name.replace('.', ' '):<14} {summary}")
    return "\n".join(lines)


def _run(commands: dict[str, EntryPoint], words: list[str], prefix: str = "") -> None:
    word, *arguments = words or ["--help"]
    within = {name: command for name, command in commands.items() if name.startswith(prefix)}
    choices = {name.removeprefix(prefix).split(".")[0] for name in within}
    if word in ("--help", "-h"):
        print(_overview(within))
    elif word not in choices:
        raise PaveError(f"no command {(prefix.replace('.', ' ') + word)!r}; {choices_hint(word, choices)}")
    elif (name := prefix + word) in commands:
        _load(commands[name])(arguments, prog_name=f"pave {name.replace('.', ' ')}")
    else:
        _run(commands, arguments, f"{name}.")


def main() -> None:
    """Run the subcommand that the first arguments name."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Users' text must not fail a command in an ASCII locale.
    try:
        _run({command.name: command for command in entry_points(group="pave.commands")}, sys.argv[1:])
    except (PaveError, OSError) as error:
        if os.environ.get("PAVE_DEBUG"):
            raise
        print(f"pave: {error}", file=sys.stderr)
        sys.exit(1)
