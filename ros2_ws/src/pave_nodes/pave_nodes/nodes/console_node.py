"""The console's node: it serves the operator's page, and tells the controller whether that page is supervising."""

from __future__ import annotations

from contextlib import ExitStack

from rclpy.node import Node

from pave_console.opening import open_console
from pave_console.seat import PAGE_TIMEOUT_MS
from pave_core.io.files import user_path
from pave_nodes.nodes.console_stack import RosStack
from pave_nodes.ros import parameters, running, timing
from pave_nodes.ros.heartbeat import Heartbeat
from pave_ops.access import CONSOLE_ADDRESS

_LOOK_S = 0.04


class ConsoleNode:
    """Serves the operator's page, and reports its supervision in the heartbeat.

    The web server runs on a second thread and the heartbeat on the node's own, so a hang in either stops the robot.
    """

    def __init__(self, node: Node) -> None:
        setup = parameters.setup(node)
        address = parameters.text(node, "address", CONSOLE_ADDRESS, "of the page; beyond loopback, it needs a token")
        bags = parameters.text(node, "bags", "bags", "the recorder's folder, whose episodes count toward the round")
        evaluation = parameters.text(node, "evaluation", "", "a folder that `pave protocol plan` wrote")
        page_ms = parameters.number(node, "page_timeout_ms", PAGE_TIMEOUT_MS, "a page that is silent this long is lost")
        node_ms = parameters.number(node, "node_timeout_ms", 500, "a node that is silent for this long is lost")
        self._stack = RosStack(node, setup, node_ms / 1e3)
        self._cleanup = ExitStack()
        folders = user_path(bags), user_path(evaluation) if evaluation else None
        self._console = self._cleanup.enter_context(open_console(self._stack, address, *folders, page_ms))
        self._heartbeat = Heartbeat(node, "console", setup, self._status)
        self._told = ""
        timing.steady_timer(node, _LOOK_S, self._look)

    def close(self) -> None:
        """Tell the controller at once that the console is gone, and shut the server down."""
        self._heartbeat.farewell()
        self._cleanup.close()

    def _status(self) -> dict[str, object]:
        self._told, lapse = self._console.seat.supervision()
        return {"token": self._told, "warning": lapse}

    def _look(self) -> None:
        if self._console.seat.supervision().token != self._told:
            self._heartbeat.beat()
        self._stack.look(watched=bool(self._console.viewers))


def main() -> None:
    """Run the node."""
    running.run("pave_console", ConsoleNode)
