"""The benchmark's child processes."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

from pave_core.errors import PaveError


class Processes:
    """The benchmark's running nodes, by name. Each one's output goes to its own log file."""

    def __init__(self, folder: Path, parameters: dict[str, object]) -> None:
        self._folder = folder
        self._running = dict[str, subprocess.Popen[bytes]]()
        (folder / "params.yaml").write_text(json.dumps({"/**": {"ros__parameters": parameters}}))

    def start(self, name: str, module: str) -> None:
        """Run the `main` of `pave_nodes.MODULE` as the process `name`."""
        program = [sys.executable, "-c", f"from pave_nodes.{module} import main; main()"]
        with (self._folder / f"{name}.log").open("wb") as log:
            arguments = ["--ros-args", "--params-file", str(self._folder / "params.yaml")]
            self._running[name] = subprocess.Popen([*program, *arguments], stdout=log, stderr=log)

    def check(self) -> None:
        """Raise `PaveError`, with the end of its log, if a process has ended."""
        for name, process in self._running.items():
            if process.poll() is not None:
                raise PaveError(f"the {name} ended: {(self._folder / f'{name}.log').read_text()[-500:].strip()}")

    def signal(self, name: str, number: int) -> None:
        """Send a signal to the process `name`."""
        self._running[name].send_signal(number)

    def memory_mb(self, name: str) -> float:
        """Return the resident memory of the process `name`."""
        pages = int(Path(f"/proc/{self._running[name].pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def end(self, *names: str) -> None:
        """End the named processes, or all if none is named, and wait for them."""
        ending = [self._running.pop(name) for name in names or list(self._running)]
        for process in ending:
            process.terminate()
        for process in ending:
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
