"""The only program that constructs the Astribot SDK. It is run as a script, and ends when its socket closes."""

from __future__ import annotations

import io
import json
import os
import socket
import sys
import time
from contextlib import suppress
from typing import Any, NoReturn

from pave_core.system.transport import udp_only
from pave_nodes.drivers.sdk_import import ImportFault, import_client


def _end(driver: socket.socket, error: str) -> NoReturn:
    with suppress(OSError):
        driver.send(json.dumps({"error": error[:2000]}).encode())
    os._exit(1)  # The SDK's threads would keep the process alive, and it would keep the control rights.


class _NoAnswer(io.TextIOBase):
    """A replacement for standard input that ends the process when it is read.

    The SDK's only question is whether to seize the robot, and it takes a read error for a yes.
    """

    def __init__(self, driver: socket.socket) -> None:
        self._driver = driver

    def readline(self, _: int | None = -1, /) -> NoReturn:
        _end(self._driver, "another program holds the robot's control rights")

    read = readline


def _imported_client(driver: socket.socket) -> type[Any]:
    try:
        return import_client()
    except BaseException as error:
        fault = ImportFault.of(error)
        _end(driver, f"the Astribot SDK cannot be imported: {fault.cause}; {fault.remedy}")


def _serve(driver: socket.socket, robot: Any, watched: list[str]) -> None:  # noqa: ANN401
    while data := driver.recv(1 << 16):
        request = json.loads(data)
        # Without the rights, the SDK drops commands and says nothing.
        if not robot.get_control_rights_status():
            _end(driver, "the SDK does not have the robot's control rights")
        if "restart" in request:
            robot.restart_robot()
        elif "asked_s" in request:
            desired = [[float(value) for value in part] for part in robot.get_desired_joints_position(watched)]
            driver.send(json.dumps({"asked_s": request["asked_s"], "desired": desired}).encode())
        elif time.monotonic() < request["until_s"]:
            names = list(request["parts"])
            position = list(request["parts"].values())
            # By default it would also send the torso home.
            robot.set_joints_position(names, position, control_way="filter", use_wbc=False, add_default_torso=False)


def main() -> None:
    """Construct the SDK, which takes control of the robot, and pass commands to it."""
    settings = json.loads(sys.argv.pop())
    driver = socket.socket(fileno=settings["socket"])
    sys.path.pop(0)  # This folder's modules must not shadow the SDK's.
    sys.stdin = _NoAnswer(driver)
    try:
        # Every command passes through this process, so no other may be able to stall it.
        with udp_only(settings["middleware"]):
            client = _imported_client(driver)
            # With high_control_rights it would seize the robot unasked.
            robot = client(freq=settings["rate_hz"], high_control_rights=False, node_name=settings["node_name"])
        _serve(driver, robot, settings["watched"])
    except BaseException as error:
        _end(driver, f"the SDK failed: {type(error).__name__}: {error}")
    os._exit(0)


if __name__ == "__main__":
    main()
