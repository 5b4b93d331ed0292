"""What every node's process does: parameters, one thread, and a clean end."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable
from typing import Protocol, TypeVar

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from pave_core.episode import Platform, Word
from pave_core.errors import PaveError, choices_hint
from pave_core.profile import Profile, load_profile

S1_DOMAIN = 25

W = TypeVar("W", bound=Word)


class Program(Protocol):
    """The work of one node. It has a timer, so the executor wakes to see a signal."""

    def close(self) -> None:
        """Leave things safe. ROS still works."""
        ...


def run(name: str, build: Callable[[Node], Program]) -> None:
    """Run a node until Ctrl-C or SIGTERM. A `PaveError` ends the process with its message and status 1."""
    signals: list[int] = []
    # rclpy's own handler shuts ROS down under a running callback, which could cut a bag or a last stop.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = Node(name)
    # The multi-threaded executor starves timers when messages are many.
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        program = build(node)
        try:
            while not signals:
                executor.spin_once()
        finally:
            program.close()
    except PaveError as error:
        sys.exit(f"{name}: {error}")
    finally:
        executor.shutdown()
        node.destroy_node()
        rclpy.shutdown()


def text_parameter(node: Node, name: str, default: str, description: str) -> str:
    """Declare and read a parameter that must not be empty."""
    try:
        value = node.declare_parameter(
            name, default, ParameterDescriptor(description=description, read_only=True)
        ).value
    except InvalidParameterTypeException:
        raise PaveError(f"the parameter {name} must be text: {description}") from None
    if not value:
        raise PaveError(f"the parameter {name} is needed: {description}")
    return str(value)


def number_parameter(node: Node, name: str, default: float, description: str, lowest: float = 1) -> float:
    """Declare and read a parameter that may be written as an integer or with a point."""
    descriptor = ParameterDescriptor(description=description, read_only=True, dynamic_typing=True)
    value = node.declare_parameter(name, default, descriptor).value
    if type(value) not in (int, float) or not lowest <= value <= 1e6:
        raise PaveError(f"the parameter {name} is {value!r}, not a number from {lowest:g} to a million")
    return float(value)


def word(words: type[W], name: str, value: str) -> W:
    """A member of an enumeration, or an error that lists them."""
    try:
        return words(value)
    except ValueError:
        raise PaveError(f"no {name} {value!r}; {choices_hint(value, map(str, words))}") from None


def profile_parameter(node: Node) -> Profile:
    """The profile that the parameter `robot` names."""
    return load_profile(text_parameter(node, "robot", "", "a built-in robot profile, or the path of one"))


def platform_parameter(node: Node) -> Platform:
    """The parameter `platform`. It defaults to hardware, for which the rules are stricter."""
    platform = word(Platform, "platform", text_parameter(node, "platform", "hardware", "twin or hardware"))
    if platform == Platform.TWIN and node.context.get_domain_id() == S1_DOMAIN:
        raise PaveError(f"ROS domain {S1_DOMAIN} is the real S1's; set ROS_DOMAIN_ID to another for the twin")
    return platform


def twin_only(platform: Platform) -> Platform:
    """Refuse to be part of commanding a real robot."""
    if platform != Platform.TWIN:
        raise PaveError("this release drives only the twin: the safeguards that hardware needs are not all built")
    return platform
