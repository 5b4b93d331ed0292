"""The `pave` command. Subcommands register under the entry point group `pave.commands` and load on first use.

An entry point named `bag.info` is the command `pave bag info`, so that several packages can add to one group.
"""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterable
from importlib.metadata import EntryPoint, entry_points

import typer

from pave_core.errors import PaveError, choices_hint

_ON_THE_ROBOT = "run it in the robot's environment (make robot; source scripts/robot-env)"
_ON_THE_WORKSTATION = "run it on the workstation (make setup)"

JOBS = {
    "The daily loop": ("launch", "sync", "convert", "review", "round", "report", "protocol", "stats", "promote"),
    "Setting up a robot": ("doctor", "calibrate", "commission", "posture", "replay", "safety-log"),
    "Data": ("bag", "dataset"),
    "A round, step by step": ("cache", "label", "diagnose", "train", "export", "eval"),
    "Deployment": ("engine", "serve"),
    "The twin": ("demo", "collect", "console", "trials"),
    "Research": ("study", "benchmark", "model", "probe", "bench"),
}
"""The first words of the commands, by job and in the order of use."""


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


def by_job(names: Iterable[str]) -> dict[str, list[str]]:
    """Group entry points' names as `JOBS` does. Those that other packages have added come last."""
    left = sorted(names)
    groups = {}
    for job, words in JOBS.items():
        groups[job] = [name for word in words for name in left if name.split(".")[0] == word]
        left = [name for name in left if name not in groups[job]]
    groups["Other"] = left
    return {job: members for job, members in groups.items() if members}


def _summary(command: EntryPoint) -> str:
    try:
        app = _load(command)
    except PaveError:
        return "(in the robot's environment)" if _needs_ros(command) else "(not installed here)"
    description = typer.main.get_command(app).help or ""
    return description.strip().partition("\n")[0]


def _overview(commands: dict[str, EntryPoint]) -> str:
    width = max(map(len, commands))
    lines = ["Usage: pave COMMAND [--help]"]
    for job, names in by_job(commands).items():
        lines += ["", f"{job}:"]
        lines += [f"  {name.replace('.', ' '):<{width}}  {_summary(commands[name])}" for name in names]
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
