"""Which code is running."""

from __future__ import annotations

import json
import subprocess
from importlib import metadata
from pathlib import Path

from pave_core.io.files import Model

_CHECKOUT = Path(__file__).resolve().parents[2]


class Release(Model):
    """A version of PAVE. The commit is known in a clone, and after an install from a git URL."""

    version: str
    commit: str = ""
    modified: bool = False
    """Whether tracked files differed from the commit."""


def this_release() -> Release:
    """Return the version and the commit of the running code."""
    package = metadata.distribution("pave")
    if (_CHECKOUT / ".git").exists():
        commit = _git("rev-parse", "HEAD")
        changes = _git("status", "--porcelain", "--untracked-files=no")
        return Release(version=package.version, commit=commit, modified=bool(changes))
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    return Release(version=package.version, commit=origin.get("vcs_info", {}).get("commit_id", ""))


def _git(*arguments: str) -> str:
    try:
        return subprocess.run(["git", *arguments], cwd=_CHECKOUT, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""
