"""Turns one of the node lists into a launch description."""

import runpy
import tempfile
from pathlib import Path

import yaml
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

_LISTS = runpy.run_path(str(Path(__file__).with_name("s1_nodes.py")))
_FILES = tempfile.TemporaryDirectory(prefix="pave-launch-")


def _parameter_file(executable: str, parameters: dict[str, object]) -> str:
    # launch_ros would read each text value as YAML, and so mangle a name such as `no` or a path with a colon.
    path = Path(_FILES.name, f"{executable}.yaml")
    values = "".join(f"    {name}: {_scalar(value)}\n" for name, value in parameters.items())
    path.write_text(f"/**:\n  ros__parameters:\n{values}", encoding="utf-8")
    return str(path)


def _scalar(value: object) -> str:
    style = '"' if isinstance(value, str) else None
    return yaml.safe_dump(value, default_style=style, width=1 << 20).splitlines()[0]


def describe(arguments: str, node_list: str) -> LaunchDescription:
    """Return a launch description that declares some launch arguments and then starts a list of nodes.

    Args:
        arguments: The name of the table of launch arguments in `s1_nodes.py`.
        node_list: The name of the function in `s1_nodes.py` that returns the nodes.
    """

    def start(context: LaunchContext) -> list[Node]:
        given = {name: context.launch_configurations[name] for name in _LISTS[arguments]}
        return [
            Node(
                package=spec.package,
                executable=spec.executable,
                namespace=spec.namespace,
                # The launch arguments come last, so that no parameter file can turn a dry run into a real one.
                parameters=[*spec.parameter_files, _parameter_file(spec.executable, spec.parameters)],
                remappings=spec.remappings,
                additional_env=spec.environment,
                output="screen",
                sigterm_timeout="30",  # Closing a long bag takes a while.
            )
            for spec in _LISTS[node_list](**given)
        ]

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in _LISTS[arguments].items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
