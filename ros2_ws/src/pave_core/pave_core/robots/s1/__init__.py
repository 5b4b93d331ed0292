"""The Astribot S1's links, joint ranges and names, from the vendor's published descriptions. Units are m and rad.

The modules beside this compute with them: `kinematics`, `clearances`, and `model`, which joins the two.
"""

from __future__ import annotations

from math import pi
from typing import NamedTuple

import numpy as np

H = pi / 2
SIDES = ("left", "right")
GRIPPER_OPEN = 0.0
GRIPPER_CLOSED = 100.0
FRAME = "chassis"
"""The frame of every tool pose. Its origin is on the floor, with x forward and z up."""
DOMAIN = 25
"""The ROS domain of a real S1."""
CAMERA_SERVICE = "/astribot_camera_control"
JOY_NODE = "joy_node"
"""The name of the S1's own joystick node, which opens /dev/input/js0."""
CONTROL_RIGHTS_SERVICE = "/astribot/control_rights"
"""The service of whoever controls the robot. Any call makes that owner stop and let go: only check that it exists."""
SDK_EXIT_SERVICE = "/simu_real_switch_service"
"""The service of every instance of the SDK, with or without control rights. Any call ends that instance's process."""
WEB_CONTROLLER = "/web_astribot_"
"""The start of the name of the vendor's web controller, which is an instance of the SDK. Its PID follows."""
PART_NODE = "/robotics_library_astribot_"
"""The start of the names of the nodes that the SDK makes, one for each part."""


class Link(NamedTuple):
    """A body's place in its parent. Rotation is Rz(yaw) Ry(pitch) Rx(roll); a jointed body turns about its own z."""

    name: str
    xyz: tuple[float, float, float]
    rpy: tuple[float, float, float]
    jointed: bool = True


TORSO = (
    Link("base", (0, 0, 0.097), (0, 0, 0), jointed=False),
    Link("t1", (0, 0, 0.12), (-H, H, 0)),
    Link("t2", (-0.38, 0, 0), (0, 0, 0)),
    Link("t3", (-0.39, 0, 0), (0, 0, 0)),
    Link("t4", (0, 0, 0), (H, 0, -H)),
    Link("chest", (0, 0, 0.34475), (0, 0, 0), jointed=False),
)
HEAD = (Link("h1", (0, 0, 0.1229), (0, 0, 0)), Link("h2", (0, 0, 0), (-H, 0, 0)))
_ARM = (
    Link("a1", (0, 0, 0.091), (0, 0, 0)),
    Link("a2", (0, 0, 0), (H, 0, 0)),
    Link("a3", (0, 0.05, 0), (H, 0, -H)),
    Link("a4", (0.03, 0, 0.309), (-H, 0, 0)),
    Link("a5", (0, 0, 0), (H, 0, 0)),
    Link("a6", (0, 0, 0.277), (-H, 0, 0)),
    Link("a7", (0, 0, 0), (0, H, 0)),
    Link("tool", (0, -0.15, 0), (0, 0, 0), jointed=False),
)
ARMS = {
    "left": (Link("mount", (0, 0.06449, 0.02348), (0, -1.22173, -H), jointed=False), *_ARM),
    "right": (Link("mount", (0, -0.06449, 0.02348), (0, -1.22173, H), jointed=False), *_ARM),
}

# Two published models disagree about the ranges; these lie inside both.
TORSO_RANGE = np.array([(0, 1.3), (-2.3, 0), (0, 2.3), (-1.2, 1.2)])
HEAD_RANGE = np.array([(-1.57, 1.57), (-1, 1)])
_LEFT_RANGE = np.array(
    [(-3.087, 1.517), (-1.517, 0.46), (-3.08, 1.517), (0, 2.55), (-2.37, 2.37), (-0.76, 0.76), (-1.53, 1.53)]
)
MIRROR = np.array([-1, 1, -1, 1, -1, 1, -1])
"""Multiply the left arm's joints by this to get the right arm's mirror pose."""
ARM_RANGE = {"left": _LEFT_RANGE, "right": np.sort(_LEFT_RANGE * MIRROR[:, None], axis=1)}

TORSO_HOME = np.array([0.29, -0.58, 0.29, 0])
_LEFT_HOME = np.array([0.159, -0.022, -1.42, 1.66, -0.345, 0.115, 0.125])
ARM_HOME = {"left": _LEFT_HOME, "right": _LEFT_HOME * MIRROR}

PARTS = {"torso": 4, "arm_left": 7, "gripper_left": 1, "arm_right": 7, "gripper_right": 1, "head": 2}
"""The parts above the chassis, in the vendor's order, with their joint counts."""
COMMANDED_PARTS = {
    "arm_left": slice(0, 7),
    "gripper_left": slice(7, 8),
    "arm_right": slice(8, 15),
    "gripper_right": slice(15, 16),
}
"""Where each part lies in the state joints."""
POSITION_MODE = 1
"""The value of `mode` in `astribot_msgs/RobotJointController` that commands positions."""


def part_joints(part: str) -> tuple[str, ...]:
    """Return the names of a part's joints."""
    return tuple(f"astribot_{part}_joint_{i + 1}" for i in range(PARTS[part]))


def part_topic(part: str, leaf: str) -> str:
    """Return a part's topic. `leaf` is `joint_space_states`, `joint_space_command` or `joint_space_command_recv`."""
    return f"/astribot_{part}/{leaf}"


def force_service(side: str) -> str:
    """Return the name of the service that sets a gripper's force. It takes `{"gripper_max_force": N}`."""
    return f"/gripper_{side}_max_force"


STATE_JOINTS = tuple(name for part in COMMANDED_PARTS for name in part_joints(part))
"""The 16 commanded joints: left arm, left gripper, right arm, right gripper."""
POSTURE_JOINTS = part_joints("torso") + part_joints("head")
