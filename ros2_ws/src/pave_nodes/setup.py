"""The colcon build of pave_nodes."""

from setuptools import find_packages, setup

setup(
    name="pave_nodes",
    version="0.1.0",
    packages=find_packages(),
    package_data={"pave_nodes": ["py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pave_nodes"]),
        ("share/pave_nodes", ["package.xml"]),
    ],
    entry_points={
        "console_scripts": [
            "console = pave_nodes.nodes.console_node:main",
            "controller = pave_nodes.nodes.controller_node:main",
            "driver = pave_nodes.nodes.driver_node:main",
            "operator = pave_nodes.nodes.operator_node:main",
            "policy = pave_nodes.nodes.policy_node:main",
            "recorder = pave_nodes.nodes.recorder_node:main",
        ],
        "pave.checks": ["robot = pave_nodes.doctor:checks"],
        "pave.live": ["capture = pave_nodes.clients.listening:capture"],
        "pave.commands": [
            "bench.control = pave_nodes.commands.bench:app",
            "commission = pave_nodes.commands.commission:app",
            "launch = pave_nodes.commands.launch:app",
            "posture = pave_nodes.commands.posture:app",
            "replay = pave_nodes.commands.replay:app",
            "trials = pave_nodes.commands.trials:app",
        ],
    },
)
