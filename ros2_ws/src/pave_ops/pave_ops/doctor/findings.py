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
    """Only a failure makes the command fail."""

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
    """What is being checked."""

    on_robot: bool
    platform: Platform
    profile: Profile
    state: StateFolder
    bundle: str | None
    folder: Path
    """Of the bags on a robot, and of the workspace elsewhere."""
    preset: str
    task: str


def judged(check: str, fault: str, remedy: str, fine: str, verdict: Verdict = Verdict.FAILED) -> Finding:
    """`verdict` if there is a fault."""
    return Finding(check, verdict, fault, remedy) if fault else Finding(check, Verdict.OK, fine)


def tried(check: str, work: Callable[[], str], remedy: str, verdict: Verdict = Verdict.FAILED) -> Finding:
    """`work` says what it found, or raises the fault."""
    try:
        return Finding(check, Verdict.OK, work())
    except (PaveError, OSError) as error:
        return Finding(check, verdict, reason(error) if isinstance(error, OSError) else str(error), remedy)
