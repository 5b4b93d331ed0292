"""What a check is given, and what it finds."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pave_control.state_folder import StateFolder
from pave_core.episode import Platform, Word
from pave_core.errors import PaveError, reason
from pave_core.profile import Profile


class Verdict(Word):
    """The outcome of one check. Only `FAILED` makes the command fail."""

    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


class Finding(NamedTuple):
    """One line of the checklist."""

    check: str
    verdict: Verdict
    detail: str
    remedy: str = ""


class Patient(NamedTuple):
    """The computer that is being checked, with the robot, bundle and task that it is meant for."""

    on_robot: bool
    platform: Platform
    profile: Profile
    state: StateFolder
    bundle: str | None
    folder: Path
    """The folder that holds the bags on a robot, or the workspace on a workstation."""
    preset: str
    task: str


def judged(check: str, fault: str, remedy: str, fine: str, verdict: Verdict = Verdict.FAILED) -> Finding:
    """Return a finding with `verdict` and `remedy` if there is a `fault`, and otherwise a pass that says `fine`."""
    return Finding(check, verdict, fault, remedy) if fault else Finding(check, Verdict.OK, fine)


def tried(check: str, work: Callable[[], str], remedy: str, verdict: Verdict = Verdict.FAILED) -> Finding:
    """Run a check, and return its finding.

    `work` returns the detail of a pass. If it raises `PaveError` or `OSError`, the finding gets `verdict` and `remedy`.
    """
    try:
        return Finding(check, Verdict.OK, work())
    except (PaveError, OSError) as error:
        return Finding(check, verdict, reason(error) if isinstance(error, OSError) else str(error), remedy)
