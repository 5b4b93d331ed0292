"""What the `pave` fixture runs in a forked process, with the global `command`."""

import os
import sys

from pave_core.cli import main


def run(arguments, environment, outputs):
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["pave", *arguments]
    main()


run(**globals()["command"])
