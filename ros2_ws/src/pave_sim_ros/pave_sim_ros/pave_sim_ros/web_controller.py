"""The S1's web controller as the ROS graph shows it: an instance of the SDK, in a process that never ends.

It takes the control rights when the drives are activated, and lets go when the control source is switched to PC. Its
publishers of commands stay in the graph either way. On some units its nodes never announce their names.
"""

from __future__ import annotations

import os
import select
import subprocess
import sys
import tempfile
from contextlib import suppress

import rclpy
from astribot_msgs.msg import RobotJointController
from astribot_msgs.srv import RawRequest
from rclpy.node import Node

from pave_core.robots import s1
from pave_core.system.isolation import stay_on_this_computer
from pave_core.system.transport import PROFILES_VARIABLE

_TAKE = b"t"
_RELEASE = b"r"
_NAMELESS = "--nameless"
_UNHEARD_NAMES = """<profiles><data_writer profile_name="ros_discovery_info">
<qos><partition><names><name>unheard</name></names></partition></qos>
</data_writer></profiles>"""
"""A Fast DDS profile that hides node names, by announcing them in a partition to which nobody listens."""


class WebController:
    """A child process that imitates the web controller. It ends when this process does."""

    def __init__(self, nameless: bool) -> None:
        command = [sys.executable, "-m", __name__, *([_NAMELESS] if nameless else [])]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)

    def hold_rights(self, held: bool) -> None:
        """Make the process take the control rights, or give them up."""
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # One that has been killed holds nothing.
            self._process.stdin.write(_TAKE if held else _RELEASE)


def _complain(_: RawRequest.Request, response: RawRequest.Response) -> RawRequest.Response:
    print("A service of the web controller was called; a real one would have let go or ended.", file=sys.stderr)
    return response


def _obey(node: Node) -> None:
    rights = None
    while True:
        rclpy.spin_once(node, timeout_sec=0)
        if not select.select([sys.stdin], [], [], 0.1)[0]:
            continue
        order = os.read(sys.stdin.fileno(), 1)
        if not order:
            return
        if order == _TAKE and rights is None:
            rights = node.create_service(RawRequest, s1.CONTROL_RIGHTS_SERVICE, _complain)
        elif order == _RELEASE and rights is not None:
            node.destroy_service(rights)
            rights = None


def main() -> None:
    """Run the process until its input closes."""
    stay_on_this_computer()
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as profiles:
        profiles.write(_UNHEARD_NAMES if _NAMELESS in sys.argv else "<profiles/>")
        profiles.flush()
        os.environ[PROFILES_VARIABLE] = profiles.name
        rclpy.init(args=[])
        node = Node(f"{s1.WEB_CONTROLLER.lstrip('/')}{os.getpid()}", start_parameter_services=False)
    node.create_service(RawRequest, s1.SDK_EXIT_SERVICE, _complain)
    nodes = [node]
    for part in s1.COMMANDED_PARTS:
        part_node = Node(f"{s1.PART_NODE.lstrip('/')}{part}", start_parameter_services=False)
        part_node.create_publisher(RobotJointController, s1.part_topic(part, "joint_space_command"), 10)
        nodes.append(part_node)
    _obey(node)
    for each in nodes:
        each.destroy_node()
    rclpy.shutdown()


if __name__ == "__main__":
    main()
