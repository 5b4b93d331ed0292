"""Declares and reads ROS parameters, including the three that every node shares: `robot`, `platform` and `mode`."""

from __future__ import annotations

from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from pave_control.state_folder import StateFolder, default_path
from pave_core.episode import Platform, Word, word
from pave_core.errors import PaveError
from pave_core.io.files import key_of
from pave_core.profile import Profile, load_profile
from pave_core.system.isolation import check_twin_domain
from pave_nodes.ros import timing


class Mode(Word):
    """Whether PAVE commands the robot."""

    COMMAND = "command"
    DRY_RUN = "dry_run"
    WATCH = "watch"


class Setup(NamedTuple):
    """What the nodes of one stack must agree on."""

    profile: Profile
    platform: Platform
    mode: Mode

    def key(self, node: str) -> str:
        """Return a hash of the part of the setup that matters to the node named `node`.

        The policy's leaves out the limits and the driver, so that a remote policy need not learn of every new limit.
        """
        if node == "driver":
            return key_of(self.profile, self.platform, self.mode)
        if node == "policy":
            return key_of(self.profile.portable().model_dump(mode="json", exclude={"limits", "driver"}), self.platform)
        return key_of(self.profile.model_dump(mode="json"), self.platform)


def _declare(node: Node, name: str, default: object, description: str) -> Any:  # noqa: ANN401
    descriptor = ParameterDescriptor(description=description, read_only=True, dynamic_typing=True)
    return node.declare_parameter(name, default, descriptor).value


def text(node: Node, name: str, default: str, description: str) -> str:
    """Declare and read a text parameter. Integers are accepted, since a name such as `2026` reaches a node as one."""
    value = _declare(node, name, default, description)
    if type(value) not in (str, int):
        raise PaveError(f"the parameter {name} is {value!r}, not text: {description}")
    return str(value)


def number(node: Node, name: str, default: float, description: str, lowest: float = 1, highest: float = 1e6) -> float:
    """Declare and read a number from `lowest` to `highest`, which may be written as an integer or a float."""
    value = _declare(node, name, default, description)
    if type(value) not in (int, float) or not lowest <= value <= highest:
        raise PaveError(f"the parameter {name} is {value!r}, not a number from {lowest:g} to {highest:g}")
    return float(value)


def setup(node: Node) -> Setup:
    """Declare and read the parameters `robot`, `platform` and `mode`, and on the twin `twin_task`.

    The platform defaults to hardware, whose rules are stricter.
    """
    profile = load_profile(text(node, "robot", "s1", "a built-in robot profile, or the path of one"))
    platform = word(Platform, "platform", text(node, "platform", "hardware", "twin or hardware"))
    mode = word(
        Mode, "mode", text(node, "mode", "command", "command, dry_run, or watch for the vendor's teleoperation")
    )
    if platform == Platform.TWIN:
        check_twin_domain(node.context.get_domain_id())
        task = text(node, "twin_task", "", "the twin's task, which then replaces the profile's")
        if task:
            profile = entry_points(group="pave.twin")["profile"].load()(profile, task)
    if platform == Platform.HARDWARE and timing.simulated(node):
        raise PaveError("use_sim_time is for the twin: on hardware, a clock that stops would stop the watchdogs")
    return Setup(profile, platform, mode)


def state_folder(node: Node, platform: Platform) -> StateFolder:
    """Return the folder that the parameter `state` names, and create it if it is missing."""
    usual = default_path(platform, node.get_namespace())
    given = text(node, "state", str(usual), "the folder of the stop latch, safety log and commissioning record")
    folder = StateFolder(Path(given or usual))
    folder.prepare()
    return folder
