"""The command lines that the report advises, quoted so that they can be pasted into a shell."""

from __future__ import annotations

import shlex

from pave_core.seeds import Split
from pave_train.workspace.folders import Workspace


def pave(*arguments: object) -> str:
    """Return the line that runs `pave` with these arguments."""
    return shlex.join(["pave", *map(str, arguments)])


def for_round(command: str, workspace: Workspace, number: int, *options: object) -> str:
    """Return the line that runs a command on one round of a workspace."""
    return pave(command, workspace.path, "--round", number, *options)


def twin_trials(workspace: Workspace, number: int, split: Split, mishap: bool, trials: int | None = None) -> str:
    """Return the line that evaluates a round on the twin, on `trials` layouts or else on the default number."""
    options: list[object] = []
    if trials is not None:
        options += ["--trials", trials]
    if split != Split.EVALUATION:
        options += ["--layouts", split]
    if mishap:
        options.append("--mishap")
    return for_round("eval", workspace, number, *options)


def launch(*arguments: str) -> str:
    """Return the line that starts the robot's stack for an operator."""
    return shlex.join(["ros2", "launch", "pave_bringup", "s1.launch.py", "teleop:=gamepad", *arguments])
