"""Starts PAVE on the Astribot S1's twin: ros2 launch pave_bringup s1.launch.py sim:=true bundle:=PATH"""

import runpy
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

_LIST = runpy.run_path(str(Path(get_package_share_directory("pave_bringup"), "nodes", "s1_nodes.py")))


def _nodes(context: LaunchContext) -> list[Node]:
    arguments = {name: context.launch_configurations[name] for name in _LIST["ARGUMENTS"]}
    return [
        Node(
            package=spec.package,
            executable=spec.executable,
            parameters=[spec.parameters, *spec.parameter_files],
            additional_env=spec.environment,
            output="screen",
        )
        for spec in _LIST["nodes"](**arguments)
    ]


def generate_launch_description() -> LaunchDescription:
    """Declare the arguments, then start the node list."""
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in _LIST["ARGUMENTS"].items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_nodes)])
