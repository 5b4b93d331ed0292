"""Starts the policy on a workstation, for a robot that was launched with policy:=remote."""

import runpy
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    """`--show-args` lists the arguments."""
    launching = runpy.run_path(str(Path(get_package_share_directory("pave_bringup"), "nodes", "launching.py")))
    return launching["describe"]("POLICY_ARGUMENTS", "policy_nodes")
