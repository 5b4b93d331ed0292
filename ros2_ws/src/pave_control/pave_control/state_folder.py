"""The one folder in which a robot's stop latch, safety log, commissioning record, calibration and bundles live."""

from __future__ import annotations

import errno
import fcntl
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pave_core.episode import Platform
from pave_core.errors import PaveError, reason

RESERVE_BYTES = 1 << 20
"""The size of a reserve file, which is deleted when the disk is full so that the resulting stop can be logged."""


def default_path(platform: Platform, namespace: str = "") -> Path:
    """Return the folder that holds a robot's state, unless the user names another."""
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return home / "pave" / "-".join([platform.value, *filter(None, namespace.split("/"))])


class StateFolder:
    """The paths in a robot's state folder. Nothing is created on disk until `prepare`."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.latch = self.path / "latch.json"
        self.log = self.path / "safety.jsonl"
        self.commissioning = self.path / "commissioning.json"
        self.policies = self.path / "policies"
        self.calibration = self.path / "calibration"
        self.taught_profile = self.calibration / "robot.yaml"
        self.delays = self.calibration / "delays.json"
        self.cameras = self.calibration / "cameras"
        self._reserve = self.path / "reserve"

    def prepare(self) -> None:
        """Make the folder, or raise `PaveError`."""
        built = [folder for folder in self.path.resolve().parents if (folder / ".colcon_install_layout").exists()]
        if built:
            raise PaveError(
                f"{self.path}: inside {built[0]}, which a rebuild deletes; keep the robot's state elsewhere"
            )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise PaveError(f"{self.path}: cannot hold the robot's state: {reason(error)}") from None

    def claim(self) -> None:
        """Lock the folder until the process ends. Raises `PaveError` if another controller on this computer has it."""
        try:
            fcntl.flock(os.open(self.path, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PaveError(f"{self.path}: another controller is running on this robot's state") from None

    def write(self, action: Callable[[], None]) -> None:
        """Run a write. If the disk is full, delete the reserve file and try once more. Raises `OSError`."""
        try:
            action()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            self._reserve.unlink(missing_ok=True)
            action()
        else:
            with suppress(OSError):
                self._keep_reserve()

    def _keep_reserve(self) -> None:
        free = os.statvfs(self.path)
        if not self._reserve.exists() and free.f_bavail * free.f_frsize > 4 * RESERVE_BYTES:
            with self._reserve.open("xb") as file:
                os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)
