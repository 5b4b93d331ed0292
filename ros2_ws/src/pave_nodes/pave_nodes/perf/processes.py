"""The benchmark's child processes."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

from pave_core.errors import PaveError


class Processes:
    """Nodes by name. Their output goes to a file each."""

    def __init__(self, folder: Path, parameters: dict[str, object]) -> None:
        self._folder = folder
        self._running = dict[str, subprocess.Popen[bytes]]()
        (folder / "params.yaml").write_text(json.dumps({"/**": {"ros__parameters": parameters}}))

    def start(self, name: str, module: str) -> None:
        program = [sys.executable, "-c", f"from pave_nodes.{module} import main; main()"]
        with (self._folder / f"{name}.log").open("wb") as log:
            arguments = ["--ros-args", "--params-file", str(self._folder / "params.yaml")]
            self._running[name] = subprocess.Popen([*program, *arguments], stdout=log, stderr=log)

    def check(self) -> None:
        """Raise `PaveError` if one has ended."""
        for name, process in self._running.items():
            if process.poll() is not None:
                raise PaveError(f"the {name} ended: {(self._folder / f'{name}.log').read_text()[-500:].strip()}")

    def signal(self, name: str, number: int) -> None:
        """Send a signal to one of them."""
        self._running[name].send_signal(number)

    def memory_mb(self, name: str) -> float:
        """A process's resident memory."""
        pages = int(Path(f"/proc/{self._running[name].pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def end(self, *names: str) -> None:
        """End these, or all, and wait."""
        ending = [self._running.pop(name) for name in names or list(self._running)]
        for process in ending:
            process.terminate()
        for process in ending:
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
