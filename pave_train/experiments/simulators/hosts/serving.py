"""A simulator's process: it makes one host, and calls its methods as PAVE asks."""

from __future__ import annotations

import importlib
import sys
import traceback
from multiprocessing.connection import Connection

from .wire import receive, send


def main(module: str, descriptor: str) -> None:
    """Serve calls of a module's `Host` over the socket with this file descriptor, until the connection closes.

    The first message holds the arguments of the `Host`.
    """
    connection = Connection(int(descriptor))
    host = None
    answer: dict[str, object]
    while True:
        try:
            request = receive(connection)
        except (EOFError, OSError):
            return
        try:
            if host is None:
                host = importlib.import_module(f".{module}", __package__).Host(**request)
                answer = {"versions": {"python": sys.version.split()[0], **host.versions()}}
            else:
                answer = getattr(host, request.pop("call"))(**request)
        except (Exception, SystemExit) as error:  # RoboTwin calls exit() over a missing file.
            traceback.print_exc()
            answer = {"error": f"{type(error).__name__}: {error}"}
        send(connection, answer)
