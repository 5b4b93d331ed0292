"""The layouts of ros2_control's and the video transports' messages, for bags that do not define their types.

Only Humble's SQLite files and recorded action goals need them, so a layout that has changed since is Humble's.
"""

from __future__ import annotations

from rosbags.interfaces import Nodetype
from rosbags.interfaces.typing import FieldDesc, Typesdict
from rosbags.typesys import get_types_from_msg

_HEADER = "std_msgs/Header header"
_POINTS = ("reference", "feedback", "error", "output", "desired", "actual")
_FIELDS = {
    "control_msgs/msg/JointTrajectoryControllerState": [
        _HEADER,
        "string[] joint_names",
        *(f"trajectory_msgs/JointTrajectoryPoint {name}" for name in _POINTS),
        "string[] multi_dof_joint_names",
        *(f"trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_{name}" for name in _POINTS),
    ],
    "control_msgs/msg/GripperCommand": ["float64 position", "float64 max_effort"],
    "control_msgs/msg/MultiDOFCommand": ["string[] dof_names", "float64[] values", "float64[] values_dot"],
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": [
        _HEADER,
        "int32 width",
        "int32 height",
        "string encoding",
        "uint64 pts",
        "uint8 flags",
        "bool is_bigendian",
        "uint8[] data",
    ],
    "foxglove_msgs/msg/CompressedVideo": [
        "builtin_interfaces/Time timestamp",
        "string frame_id",
        "uint8[] data",
        "string format",
    ],
    "service_msgs/msg/ServiceEventInfo": [
        "uint8 event_type",
        "builtin_interfaces/Time stamp",
        "uint8[16] client_gid",
        "int64 sequence_number",
    ],
}
_GRIPPER_GOALS = {
    "control_msgs/action/GripperCommand": "control_msgs/msg/GripperCommand",
    "control_msgs/action/ParallelGripperCommand": "sensor_msgs/msg/JointState",
}


def common_types() -> Typesdict:
    """Return the definitions of these types, in the form that `rosbags` registers."""
    types: Typesdict = {}
    for name, fields in _FIELDS.items():
        types.update(get_types_from_msg("\n".join(fields), name))
    for action, command in _GRIPPER_GOALS.items():
        types.update(_goal_events(action, command))
    return types


def _goal_events(action: str, command: str) -> Typesdict:
    """Return the types in which ROS 2 publishes an action's goals when its introspection is on."""

    def one(name: str) -> FieldDesc:
        return Nodetype.NAME, name

    def at_most_one(name: str) -> FieldDesc:
        return Nodetype.SEQUENCE, ((Nodetype.NAME, name), 1)

    service = f"{action}_SendGoal"
    request = [("goal_id", one("unique_identifier_msgs/msg/UUID")), ("goal", one(f"{action}_Goal"))]
    response: list[tuple[str, FieldDesc]] = [
        ("accepted", (Nodetype.BASE, ("bool", 0))),
        ("stamp", one("builtin_interfaces/msg/Time")),
    ]
    event = [
        ("info", one("service_msgs/msg/ServiceEventInfo")),
        ("request", at_most_one(f"{service}_Request")),
        ("response", at_most_one(f"{service}_Response")),
    ]
    return {
        f"{action}_Goal": ([], [("command", one(command))]),
        f"{service}_Request": ([], request),
        f"{service}_Response": ([], response),
        f"{service}_Event": ([], event),
    }
