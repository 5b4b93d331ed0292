"""One small motion, made only while the operator holds the enable button."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pave_control.teleop.presses import BOUNCE_NS, Held
from pave_control.teleop.takeover import Form
from pave_core.arrays import Floats
from pave_core.episode import Source
from pave_core.errors import PaveError
from pave_core.observation import stamp_ns
from pave_core.profile import Profile
from pave_msgs.msg import Button
from pave_nodes.clients.client import Client
from pave_nodes.clients.enable import Enable
from pave_nodes.clients.steering import Steering
from pave_nodes.ros import graph

DEVICE = "commission"
PATIENCE_S = 600
"""The timeout for the operator to respond."""


@dataclass
class Trace:
    """The state joints as commanded and as measured, each with its time in s."""

    commanded: list[tuple[float, Floats]] = field(default_factory=list)
    measured: list[tuple[float, Floats]] = field(default_factory=list)


class HeldMotion:
    """Moves the robot along a path for as long as the operator holds the enable button.

    It answers each message of the operator's device with one of its own, under the same stamp. So the controller judges
    the freshness of the real button, and this program cannot move the robot without it.
    """

    def __init__(self, client: Client, profile: Profile, say: Callable[[str], None], enable: Enable) -> None:
        self._client = client
        self._say = say
        self.steering = Steering(client, profile, DEVICE)
        self._buttons = client.node.create_publisher(Button, graph.BUTTON_TOPIC, 10)
        self._enable = enable
        enable.subscribe(client.node, self._on_button)
        self._seen_up = set[str]()
        self._holder: str | None = None
        self._up_ns: list[int] = []
        self._target: Callable[[], tuple[Form, Floats]] | None = None

    def need_new_press(self) -> None:
        """Ignore a button that is still down until it is pressed again. Call this after the operator has been busy."""
        self._client.pause(0.2)
        self._seen_up = set()
        self._holder = None

    @property
    def _enabled(self) -> bool:
        return self._holder is not None

    def run(
        self,
        form: Form,
        path: Callable[[float], Floats],
        duration_s: float,
        interrupted: Callable[[Trace], bool] = lambda _: False,
    ) -> Trace:
        """Follow a path under the held button, and return the trace of the last attempt.

        Letting go holds the robot, and the next press starts the path over.

        Args:
            form: Whether the path's targets are joints or tool poses.
            path: Returns the target for a time in s since the motion began.
            duration_s: How long to follow the path.
            interrupted: Is called with the growing trace while the robot moves. Returning true ends the motion.
        """
        client = self._client
        while True:
            if not self._enabled:
                self._say(f"Hold {self._enable.name}. If it is down already, let go first.")
            client.wait("the enable button", self._may_press, PATIENCE_S)
            try:
                trace = self._attempt(form, path, duration_s, interrupted)
            finally:
                self._target = None
            if trace:
                # The caller may end or fall silent next. With this program's button down, that would stop the robot.
                client.wait("the release", lambda: client.step.stopped or client.step.source == Source.NONE)
                return trace

    def _attempt(
        self, form: Form, path: Callable[[float], Floats], duration_s: float, interrupted: Callable[[Trace], bool]
    ) -> Trace | None:
        client = self._client
        trace = Trace()
        started_s = float("inf")
        self._target = lambda: (form, path(max(self._now_s() - started_s, 0)))
        client.wait("the takeover", lambda: self._moving() or not self._enabled, 5)
        started_s = self._now_s()
        seen = None
        while self._now_s() - started_s < duration_s:
            if not (self._moving() and self._enabled):
                return None
            if client.step is not seen:
                seen = client.step
                trace.commanded.append((stamp_ns(seen) / 1e9, np.array(seen.joint_target)))
            measured = self.steering.measured()
            if measured:
                trace.measured.append((self._now_s(), measured[0]))
                if interrupted(trace):
                    break
            client.pause(0.005)
        return trace

    def _now_s(self) -> float:
        return graph.now_ns(self._client.node) / 1e9

    def _moving(self) -> bool:
        step = self._client.step
        if step.stopped or not step.token:
            raise PaveError(f"the robot was stopped: {self._client.last_stop_cause}; reset, arm and run this again")
        return bool(step.source != Source.NONE and not step.held)

    def _may_press(self) -> bool:
        up_for_long = bool(self._up_ns) and self._up_ns[-1] - self._up_ns[0] > 1.2 * BOUNCE_NS
        return not self._moving() and self._enabled and up_for_long

    def _on_button(self, button: Button) -> None:
        # Ignore other devices, such as an open console: they must neither release the hold nor keep it fresh.
        if button.device == DEVICE or self._holder not in (None, button.device):
            return
        if not button.held:
            self._seen_up.add(button.device)
        self._holder = button.device if button.device in self._seen_up and button.held == Held.ENABLE else None
        target = self._target if self._enabled else None
        read_ns = stamp_ns(button) or graph.now_ns(self._client.node)
        self._up_ns = [] if target else [*self._up_ns[:1], read_ns]
        held = Held.TAKE_OVER.value if target else ""
        self._buttons.publish(Button(header=button.header, device=DEVICE, held=held))
        if target is not None:
            self.steering.send(*target(), read_ns)
