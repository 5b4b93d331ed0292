"""The options by which a command finds one robot: its state folder and its profile."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from pave_control.state_folder import StateFolder, default_path
from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.policies.finding import find_policy

Sim = Annotated[bool, typer.Option("--sim", help="For the twin, instead of the robot.")]
Namespace = Annotated[str, typer.Option(help="As in the launch file.")]
State = Annotated[Path | None, typer.Option(help="As in the launch file.")]
Robot = Annotated[str, typer.Option(metavar="PROFILE", help="A name or a file. Default: as in the launch file.")]


def platform(sim: bool) -> Platform:
    """Return the platform that `--sim` chooses."""
    return Platform.TWIN if sim else Platform.HARDWARE


def state_folder(sim: bool, namespace: str, state: Path | None) -> StateFolder:
    """Return the state folder that a launch with the same arguments uses."""
    return StateFolder(state or default_path(platform(sim), namespace))


def profile_source(robot: str, folder: StateFolder, *policies: str | None) -> str:
    """Return the name or path of the profile that a launch with the same arguments uses.

    That is `robot`, or else the taught profile, or else that of the first policy to name one. Without any policy it is
    `s1`. Raises `PaveError` if policies are given and none names a profile.
    """
    if robot or folder.taught_profile.exists():
        return robot or str(folder.taught_profile)
    given = [policy for policy in policies if policy]
    for policy in given:
        named = find_policy(policy).robot
        if named:
            return named
    if given:
        raise PaveError(f"{given[0]}: does not say which robot it is for; give --robot")
    return "s1"


def lasting(robot: str) -> str:
    """Return a profile's name or path in a form that holds in any working directory."""
    return str(Path(robot).absolute()) if Path(robot).is_file() else robot
