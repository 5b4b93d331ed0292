"""Freezes one node at a time, at any point of its work, and measures whether the controller or the driver waits."""

from __future__ import annotations

import signal
from dataclasses import dataclass, field

import numpy as np
from sensor_msgs.msg import JointState, Joy

from pave_control.teleop import gamepad
from pave_core.io.files import Model
from pave_msgs.msg import Step
from pave_nodes.clients.client import Client
from pave_nodes.perf import robot
from pave_nodes.perf.processes import Processes
from pave_nodes.ros import graph
from pave_nodes.ros.polling import Polled

FROZEN_NODES = ("recorder", "policy", "console", "operator", "driver")
FREEZE_S = 0.12
"""The length of one freeze. It is well over two ticks, but too short for a watchdog to end the episode."""
_THAW_S = (0.05, 0.11)


class Gaps(Model):
    """What the freezes of one node did to the control path."""

    freezes: int
    longest_step_gap_ms: float
    longest_command_gap_ms: float | None
    """The longest gap between the driver's commands. It is None when the driver itself is the frozen node."""
    late_steps: int
    """How many steps came more than two ticks after the one before."""


@dataclass
class Tally:
    """The gaps that have been seen for one node, in ns."""

    freezes: int = 0
    step_gaps_ns: list[int] = field(default_factory=list)
    command_gaps_ns: list[int] = field(default_factory=list)

    def summary(self, period_ns: int) -> Gaps:
        """Summarise the gaps, for ticks of this period."""
        return Gaps(
            freezes=self.freezes,
            longest_step_gap_ms=round(max(self.step_gaps_ns, default=0) / 1e6, 1),
            longest_command_gap_ms=round(max(self.command_gaps_ns) / 1e6, 1) if self.command_gaps_ns else None,
            late_steps=sum(gap_ns > 2 * period_ns for gap_ns in self.step_gaps_ns),
        )


class Freezer:
    """Freezes nodes with SIGSTOP. It measures gaps by the times of sending, so a delay of this process adds none."""

    def __init__(self, client: Client, processes: Processes) -> None:
        """Subscribe, and publish an untouched gamepad, without which the operator's node would block arming."""
        self._client = client
        self._processes = processes
        self._rng = np.random.default_rng(0)
        self._steps = Polled(client.node, Step, "pave/step", graph.RELIABLE)
        self._commands = Polled(client.node, JointState, robot.COMMAND_TOPIC, graph.RELIABLE)
        pad = client.node.create_publisher(Joy, "joy", 10)
        untouched = Joy(axes=[0.0] * gamepad.AXES, buttons=[0] * gamepad.BUTTONS)
        client.node.create_timer(0.02, lambda: pad.publish(untouched))

    def freeze(self, name: str, count: int, tally: Tally) -> None:
        """Freeze a node `count` times while the robot is armed, or until it is stopped, and add the gaps to `tally`."""
        self._client.pause(0.3)
        steps_ns = _sent_ns(self._steps)[-1:]
        commands_ns = _sent_ns(self._commands)[-1:]
        for _ in range(count):
            self._processes.signal(name, signal.SIGSTOP)
            try:
                self._client.pause(FREEZE_S)
            finally:
                self._processes.signal(name, signal.SIGCONT)
            self._client.pause(self._rng.uniform(*_THAW_S))
            tally.freezes += 1
            steps_ns += _sent_ns(self._steps)
            commands_ns += _sent_ns(self._commands)
            if self._client.step.stopped:
                break
        # A stall that the last freeze began shows only in the step that ends it.
        self._client.let_pass(0)
        steps_ns += _sent_ns(self._steps)
        tally.step_gaps_ns += np.diff(steps_ns).tolist()
        if name != "driver":
            tally.command_gaps_ns += np.diff(commands_ns).tolist()


def _sent_ns(topic: Polled) -> list[int]:
    return [taken.sent_ns for taken in topic.take()]
