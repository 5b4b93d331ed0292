"""The driver that commands an S1 through the Astribot SDK.

The SDK runs in a process of its own, because it can end its process without warning, and cannot be made to give up the
control rights.
"""

from __future__ import annotations

import json
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from rclpy.node import Node

from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.profile import Profile
from pave_core.robots import s1
from pave_nodes.drivers.rivals import SDK_NODE
from pave_nodes.drivers.s1 import S1Driver
from pave_nodes.drivers.sdk_import import sdk_environment
from pave_nodes.ros.timing import Waiter

START_S = 30
SILENT_S = 0.5
COMMAND_LASTS_S = 0.1
STALE_TARGET_RAD = 0.05
"""If the SDK's own target is further than this from a joint, that has sunk, and its filter would snatch it back."""
ARMS = ("arm_left", "arm_right")


def arm_joints(state_joints: Floats) -> Floats:
    """Return the joints [14] of `ARMS` among an S1's state joints [16], which include the grippers."""
    return np.concatenate([state_joints[s1.COMMANDED_PARTS[arm]] for arm in ARMS])


class SdkProcess:
    """A child process that runs one instance of the SDK. `sdk_process.py` is its program."""

    def __init__(self, rate_hz: float, node_name: str = SDK_NODE, watched: Sequence[str] = ARMS) -> None:
        """Start the process. `watched` names the robot's parts for which its status gives the SDK's own target."""
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.setblocking(False)
        settings = {
            "socket": theirs.fileno(),
            "rate_hz": rate_hz,
            "node_name": node_name,
            "watched": [f"astribot_{part}" for part in watched],
            "middleware": rclpy.get_rmw_implementation_identifier(),
        }
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("sdk_process.py"), json.dumps(settings)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,  # Never closed: the SDK takes the end of its input for "yes, seize control".
                env=sdk_environment(),
                start_new_session=True,  # Ctrl-C must leave it alive while the driver brakes.
            )
        self.pid = self._process.pid
        self.status: dict[str, Any] = {}
        self._asked_s = 0.0

    def tell(self, **message: object) -> None:
        """Send the fields to the SDK's process as one JSON message, without blocking."""
        with suppress(OSError):  # `failure` reports the cause.
            self._socket.send(json.dumps(message).encode())

    def command(self, parts: dict[str, list[float]]) -> None:
        """Send joint positions by the vendor's part names. If still unsent, they expire after `COMMAND_LASTS_S`."""
        self.tell(parts=parts, until_s=time.monotonic() + COMMAND_LASTS_S)

    def listen(self) -> None:
        """Merge every message that the SDK's process has sent into `status`."""
        while True:
            try:
                data = self._socket.recv(1 << 16)
            except ConnectionResetError:
                # It ended with commands unread. Linux reports that once, and only then delivers its last messages.
                continue
            except OSError:
                return
            if not data:
                return
            self.status |= json.loads(data)

    def ask(self) -> None:
        """Request a status, unless a request is pending. The answer comes after all earlier commands are handled."""
        if not self.awaited_s():
            self._asked_s = time.monotonic()
            self.tell(asked_s=self._asked_s)

    def awaited_s(self) -> float:
        """Return how long the last status request has gone unanswered, or 0 once it is answered."""
        self.listen()
        return time.monotonic() - self._asked_s if self.status.get("asked_s", 0) < self._asked_s else 0

    def starts_from(self, measured_rad: Floats) -> bool:
        """Return whether the SDK's own target, as of its last status, is within `STALE_TARGET_RAD` of the robot.

        `measured_rad` has the joints of the watched parts, in their order.
        """
        return bool(np.abs(np.concatenate(self.status["desired"]) - measured_rad).max() <= STALE_TARGET_RAD)

    def failure(self) -> str:
        """Return the error that the SDK's process reported, or how it ended, or an empty string if it is well."""
        ended = self._process.poll()
        self.listen()
        if "error" in self.status:
            return str(self.status["error"])
        return (
            "" if ended is None else f"the SDK ended by itself with status {ended}, as it does when it loses the robot"
        )

    def end(self) -> None:
        """Close the socket, and kill the process unless it ends at once."""
        self._socket.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.05)
        self._process.kill()
        self._process.communicate()


class AstribotSdk(S1Driver):
    """Commands an S1 through the SDK. Only `engage` constructs the SDK, since that takes control and undoes a stop."""

    def __init__(self, node: Node, profile: Profile, waiter: Waiter) -> None:
        super().__init__(node, profile, waiter)
        self._sdk: SdkProcess | None = None

    async def engage(self, measured: Floats) -> None:
        self._refuse_rivals()
        arms_rad = arm_joints(measured)
        if not (self._sdk and await self._answers(self._sdk, SILENT_S) and self._sdk.starts_from(arms_rad)):
            self.close()
            await self._check_silence()
            self._refuse_rivals()
            self._sdk = SdkProcess(self._settings.rate_hz)
            self._rivals.add_own_sdk(self._sdk.pid)
        sdk = self._sdk
        sdk.tell(restart=True)
        if not await self._answers(sdk, START_S):
            failure = sdk.failure() or f"the SDK did not start within {START_S} s"
            self.close()
            raise PaveError(failure)
        # A new SDK looks for an owner for only 0.2 s, and then takes the rights beside any that it has missed.
        owner = self._rivals.owner()
        if owner:
            self.close()
            raise PaveError(owner)
        if not sdk.starts_from(arms_rad):
            self.close()
            raise PaveError(
                f"the SDK's own target is more than {STALE_TARGET_RAD} rad from the arms; are they at rest?"
            )

    def send(self, joints: Floats) -> None:
        if self._sdk is not None:
            parts = {f"astribot_{part}": joints[where].tolist() for part, where in s1.COMMANDED_PARTS.items()}
            self._sdk.command(parts)

    def fault(self) -> str:
        if self._sdk is None:
            return "the SDK is not running"
        failure = self._sdk.failure()
        if not failure and self._sdk.awaited_s() > SILENT_S:
            failure = f"the SDK has not answered for {SILENT_S} s"
        if failure:
            self.close()
            return failure
        self._sdk.ask()
        return super().fault()

    def close(self) -> None:
        if self._sdk is not None:
            self._sdk.end()
        self._sdk = None

    def _refuse_rivals(self) -> None:
        objection = self.rival()
        if objection:
            raise PaveError(objection)

    async def _answers(self, sdk: SdkProcess, timeout_s: float) -> bool:
        """Return whether the SDK answers in time. Ask twice, since the first answer may be to an older request."""
        for _ in range(2):
            sdk.ask()
            if not await self._waiter.until(lambda: sdk.failure() or not sdk.awaited_s(), timeout_s) or sdk.failure():
                return False
        return True
