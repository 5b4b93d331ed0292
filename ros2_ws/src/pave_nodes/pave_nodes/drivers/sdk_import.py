"""Imports the Astribot SDK, and explains how to fix an import that fails.

Run as a program, it only tries the import.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any, NamedTuple

IMPORT_S = 60
_SOURCE_IT = "source the vendor's env.sh before scripts/robot-env"
_REMEDIES = {
    "No module named 'astribot": _SOURCE_IT,
    "no attribute 'float'.*transforms3d": (
        "Ubuntu 22.04's transforms3d is too old for this numpy; `make robot` installs a newer one"
    ),
    "No module named 'tf_transformations'": "sudo apt-get install ros-humble-tf-transformations",
    "No module named": "install it into .venv-robot; the vendor's install.sh lists filterpy, h5py and tabulate",
    "cannot open shared object file": f"{_SOURCE_IT}, and install the system packages of its install.sh",
}
"""The remedy for each regular expression in an import's error. The first that matches is used."""
_OTHERWISE = "see that the SDK is the one for this processor, Humble and Python 3.10; ASTRIBOT_LOG=1 shows its messages"


class ImportFault(NamedTuple):
    """Why the SDK cannot be imported, and what to do about it."""

    cause: str
    remedy: str

    @classmethod
    def of(cls, error: BaseException) -> ImportFault:
        """Describe an exception that the import raised."""
        # numpy raises the error for a removed alias itself, so the file to blame is the one that asked for it.
        files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        blamed = [file for file in files if "/numpy/" not in file and not file.startswith("<")][-1]
        first_line = str(error).partition("\n")[0]
        cause = f"{type(error).__name__}: {first_line}"
        if blamed != __file__:
            cause += f" (in {blamed})"
        remedies = (remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, cause))
        return cls(cause, next(remedies, _OTHERWISE))


def sdk_environment() -> dict[str, str]:
    """Return the environment variables for a process that imports the SDK."""
    return {"ROBOT_TYPE": "S1", **os.environ}


def import_client() -> type[Any]:
    """Import and return the SDK's class. That loads the vendor's binaries, but only its constructor takes control."""
    package = importlib.util.find_spec("astribot_sdk")
    folders = package.submodule_search_locations if package else None
    for folder in folders or ():
        # The binaries import their neighbours by bare names, and the vendor's env.sh leaves this folder off the path.
        sys.path.append(str(Path(folder, "core/common")))
    from astribot_sdk.core.astribot_api.astribot_client import Astribot

    client: type[Any] = Astribot
    return client


def try_import() -> ImportFault | None:
    """Import the SDK in a child process, since the import may crash or hang. Return the fault, if there is one."""
    # The SDK redirects its output while it is imported, so the answer comes in a file.
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as answer:
        command = [sys.executable, "-m", __name__, answer.name]
        try:
            child = subprocess.run(command, input=b"", capture_output=True, env=sdk_environment(), timeout=IMPORT_S)
        except subprocess.TimeoutExpired:
            return ImportFault(f"the import did not end within {IMPORT_S} s", _OTHERWISE)
        written = answer.read()
    if written:
        fault = json.loads(written)
        return ImportFault(*fault) if fault else None
    end = signal.strsignal(-child.returncode) if child.returncode < 0 else f"status {child.returncode}"
    return ImportFault(f"the import ended its process: {end}", _OTHERWISE)


def main() -> None:
    """Write the import's fault, or null, into the file that the argument names."""
    answer = Path(sys.argv.pop())
    fault = None
    try:
        import_client()
    except BaseException as error:  # The SDK may also call `sys.exit`.
        fault = ImportFault.of(error)
    answer.write_text(json.dumps(fault), encoding="utf-8")
    os._exit(0)  # Threads of the SDK's binaries could keep the process alive.


if __name__ == "__main__":
    main()
