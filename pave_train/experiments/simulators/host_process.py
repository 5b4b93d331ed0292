"""A module of `hosts` in a process of its own, under another Python."""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, ClassVar

from pave_core.errors import PaveError
from pave_train.experiments.simulators.design import Installation, expand
from pave_train.experiments.simulators.hosts.wire import receive, send

PATIENCE_S = 900
"""The timeout for one answer. It is long because RoboTwin compiles its planner's kernels at its first scene."""
_OF_OUR_PYTHON = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")
# `hosts` is imported under its own name: its parent folders would hide the simulator's modules, or need PAVE's imports.
_BOOT = """
import importlib, sys, types
sys.modules["pave_hosts"] = package = types.ModuleType("pave_hosts")
package.__path__ = [sys.argv[1]]
importlib.import_module("pave_hosts.serving").main(*sys.argv[2:])
"""


def find_python(installation: Installation, key: str) -> Path:
    """Return the path of an installation's interpreter. An error names `key`, its place in the benchmark's file."""
    named = expand(f"{key}.python", installation.python)
    python = shutil.which(named)
    if python is None:
        raise PaveError(f"{key}.python: {named} is no program")
    return Path(python).absolute()


class HostProcess:
    """A subprocess that runs a `Host`, with all its output in a log.

    It starts at the first call, and starts again at the call after a failure.
    """

    error: ClassVar[type[PaveError]] = PaveError
    """The exception that a call raises if the host raised an error, exited or timed out."""
    usual_variables: ClassVar[Mapping[str, str]] = {}
    """The environment variables that the process gets unless the user has set them."""

    def __init__(
        self, installation: Installation, *, key: str, title: str, module: str, arguments: dict[str, object], log: Path
    ) -> None:
        """Check the installation's paths, without starting the process yet.

        Args:
            installation: The Python that runs the host, and its checkout if it has one.
            key: The name that errors give the installation's settings.
            title: The name that errors give the process.
            module: The module of `hosts` whose `Host` is made.
            arguments: The arguments of that `Host`.
            log: The file to which the process's output is appended.
        """
        self._python = find_python(installation, key)
        self._checkout = expand(f"{key}.folder", installation.folder) if installation.folder else None
        if self._checkout and not self._checkout.is_dir():
            raise PaveError(f"{key}.folder: {self._checkout} is no folder")
        self._title = title
        self._module = module
        self._arguments = arguments
        self._log = log
        self._running: tuple[subprocess.Popen[bytes], Connection, str] | None = None
        self._dismissed = False
        self.patience_s: float = PATIENCE_S
        self.versions: dict[str, str] = {}

    def call(self, method: str, **arguments: object) -> dict[str, Any]:
        """Call a method of the module's `Host` and return its answer. Start the process first if necessary."""
        if self._running is None and not self._dismissed:
            self._start()
        return self._ask({"call": method, **arguments})

    def dismiss(self) -> None:
        """Kill the process, so that the call under way and every later one fail at once. Any thread may call this."""
        self._dismissed = True
        running = self._running
        if running:
            running[0].kill()

    def close(self) -> None:
        """Kill the process if it is running, and delete its scratch folder."""
        if self._running:
            (process, connection, scratch) = self._running
            self._running = None
            connection.close()
            process.kill()
            process.wait()
            shutil.rmtree(scratch, ignore_errors=True)

    def _start(self) -> None:
        self._log.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.mkdtemp(prefix="pave-")
        (ours, theirs) = socket.socketpair()
        usual = {"PYTHONUNBUFFERED": "1", **self.usual_variables}
        variables = usual | {name: value for name, value in os.environ.items() if name not in _OF_OUR_PYTHON}
        with theirs, self._log.open("ab") as log:
            process = subprocess.Popen(
                [self._python, "-c", _BOOT, Path(__file__).with_name("hosts"), self._module, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._checkout or scratch,
                env=variables | {"PAVE_SCRATCH": scratch},
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C must reach only PAVE, or it would look like a simulator's fault.
            )
        self._running = process, Connection(ours.detach()), scratch
        self.versions = self._ask(self._arguments)["versions"]

    def _ask(self, request: dict[str, object]) -> dict[str, Any]:
        answer = {"error": f"it gave no answer in {self.patience_s:.0f} s"}
        try:
            if self._running:
                connection = self._running[1]
                send(connection, request)
                answer = receive(connection) if connection.poll(self.patience_s) else answer
        except (EOFError, OSError):
            answer = {"error": "its process ended"}
        if self._dismissed:
            raise PaveError(f"{self._title} was dismissed")
        if "error" in answer:
            self.close()
            raise self.error(f"{self._title} failed: {answer['error'][:500]}; see {self._log}")
        return answer
