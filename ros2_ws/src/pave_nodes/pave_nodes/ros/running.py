"""Runs a node as a process, on one thread and with a clean shutdown."""

from __future__ import annotations

import faulthandler
import gc
import os
import signal
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from pave_core.errors import PaveError
from pave_core.system.interrupts import noted_interrupts
from pave_core.system.transport import udp_only
from pave_nodes.ros import parameters

TEARDOWN_S = 10


class Program(Protocol):
    """The work of one node. It must have a timer, so that the executor wakes and notices a signal."""

    def close(self) -> None:
        """Leave things safe before the process ends. ROS still works during this call."""
        ...


def go_first(node: Node) -> None:
    """Give this thread a real-time priority if the user is allowed to, so that it runs before inference and recording.

    Its children do not inherit the priority.
    """
    priority = int(parameters.number(node, "realtime_priority", 20, "under SCHED_FIFO; 0 leaves it as it is", 0, 98))
    try:
        if priority:
            os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(priority))
    except PermissionError:
        node.get_logger().info("not allowed a real-time priority, so a busy computer can delay it; see `ulimit -r`")


def end_soon() -> None:
    """End the process in `TEARDOWN_S` at the latest, with a traceback of whatever hangs.

    Call it once all is safe and written, so that no library can keep the process alive.
    """
    faulthandler.register(signal.SIGALRM, chain=True)
    signal.alarm(TEARDOWN_S)


def run(name: str, build: Callable[[Node], Program], stops_robot: bool = False) -> None:
    """Run a node until Ctrl-C, SIGTERM or a closed terminal. A `PaveError` ends it with its message and status 1.

    A node that `stops_robot` must never wait for its log: it drops the lines that nobody reads, and writes no file.
    """
    # rclpy's own handler shuts ROS down under a running callback, which could cut a bag or a last stop.
    signals = noted_interrupts()
    arguments = list(sys.argv)
    if stops_robot:
        _never_wait_for_output()
        arguments += ["--ros-args", "--disable-external-lib-logs"]
    try:
        with udp_only(rclpy.get_rmw_implementation_identifier()):
            rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
            node = Node(name)
        _spin(node, build, signals)
    except PaveError as error:
        sys.exit(f"{name}: {error}")


def _spin(node: Node, build: Callable[[Node], Program], signals: list[int]) -> None:
    # The multi-threaded executor starves timers when messages are many.
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        program = build(node)
        gc.freeze()  # A full collection of all that was imported takes longer than a tick.
        try:
            while not signals:
                executor.spin_once()
        finally:
            program.close()
    finally:
        end_soon()
        executor.shutdown()
        node.destroy_node()
        rclpy.shutdown()


def _never_wait_for_output() -> None:
    """Make standard output and error non-blocking, if they are terminals or pipes.

    A paused terminal, a stalled ssh session or a frozen launcher would otherwise block the next line of the log.
    """
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.isatty(descriptor) or stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                # It is opened anew, because the shell and the other nodes share the flags of the inherited one.
                own = os.open(f"/proc/self/fd/{descriptor}", os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
                os.dup2(own, descriptor)
                os.close(own)
