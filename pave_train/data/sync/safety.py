"""Copying the robot's safety log. It is never pruned, and an earlier copy is replaced only by a continuation of it."""

from __future__ import annotations

import tempfile
from datetime import datetime, timezone
from pathlib import Path, PurePosixPath

from pave_core.errors import PaveError
from pave_core.io.files import sync
from pave_train.data.sync.rsync import Remote

LOG = PurePosixPath("safety.jsonl")
USUAL_STATE = ".local/state/pave/hardware"
"""The usual state folder, relative to the robot's home folder."""


def sync_safety_log(state: Remote, folder: Path) -> Path:
    """Copy the safety log from the robot's state folder into `folder`, and return the copy's path."""
    if LOG not in state.files(recursive=False):
        raise PaveError(f"{state}: holds no {LOG}")
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / LOG
    with tempfile.TemporaryDirectory(prefix=".incoming-", dir=folder) as incoming:
        state.fetch([LOG], Path(incoming))
        new = Path(incoming, LOG)
        if target.exists() and not new.read_bytes().startswith(target.read_bytes()):
            target.rename(target.with_stem(f"safety-until-{datetime.now(timezone.utc):%Y%m%dT%H%M%S.%fZ}"))
        sync(new)
        new.replace(target)
    return target
