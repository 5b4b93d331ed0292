"""The fake of the SDK's binary library, which has a ROS context of its own and a node for each part."""

import rclpy
from astribot_msgs.msg import RobotJointController
from rclpy.signals import SignalHandlerOptions

NODES = []


def command_publishers(parts):
    context = rclpy.Context()
    rclpy.init(context=context, signal_handler_options=SignalHandlerOptions.NO)
    publishers = {}
    for part in parts:
        node = rclpy.create_node(f"robotics_library_{part}", context=context, start_parameter_services=False)
        publishers[part] = node.create_publisher(RobotJointController, f"/{part}/joint_space_command", 10)
        NODES.append(node)
    return publishers
