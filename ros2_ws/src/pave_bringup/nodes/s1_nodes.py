"""The nodes of the S1's stack, as plain data. The launch file and the tests both start this list.

It imports only the standard library, for `ros2 launch` may run on another interpreter than the nodes.
"""

import json
import os
from pathlib import Path
from typing import NamedTuple

S1_DOMAIN = 25

ARGUMENTS = {
    "sim": ("false", "true runs the twin. false, a real robot, is refused by this release"),
    "bundle": ("", "the policy bundle. Without one, only demonstrations can be recorded"),
    "robot": ("", "a built-in robot profile or the path of one. Default: the bundle's robot, or else s1"),
    "bags": ("bags", "the folder that gets one bag for each episode"),
    "runtime": ("onnx", "what executes the bundle's graph"),
    "params": ("", "a ROS parameter file for the nodes' other parameters"),
}
"""Each launch argument's default and description."""


class BadArgument(Exception):
    """The stack cannot be started as asked."""


class NodeSpec(NamedTuple):
    """One process."""

    package: str
    executable: str
    parameters: dict[str, str]
    parameter_files: list[str]
    environment: dict[str, str]


def nodes(**given: str) -> list[NodeSpec]:
    """The processes for these launch arguments."""
    arguments = {name: default for name, (default, _) in ARGUMENTS.items()} | given
    if arguments["sim"].lower() not in ("true", "false"):
        raise BadArgument(f"sim:={arguments['sim']} must be true or false")
    if arguments["sim"].lower() == "false":
        raise BadArgument(
            "this release drives only the twin: the safeguards that hardware needs are not all built. Pass sim:=true"
        )
    if os.environ.get("ROS_DOMAIN_ID", "").strip() == str(S1_DOMAIN):
        raise BadArgument(f"ROS domain {S1_DOMAIN} is the real S1's; set ROS_DOMAIN_ID to another for the twin")
    if arguments["params"] and not Path(_absolute(arguments["params"])).is_file():
        raise BadArgument(f"{arguments['params']}: no such parameter file")

    trained_for = _robot_of(Path(_absolute(arguments["bundle"]))) if arguments["bundle"] else "s1"
    robot = {"robot": str(Path(arguments["robot"] or trained_for).expanduser())}
    on_twin = {**robot, "platform": "twin"}
    processes = [
        ("pave_sim_ros", "twin", robot),
        ("pave_nodes", "controller", on_twin),
        ("pave_nodes", "driver", on_twin),
        ("pave_nodes", "recorder", {**robot, "bags": _absolute(arguments["bags"])}),
    ]
    if arguments["bundle"]:
        policy = {"bundle": _absolute(arguments["bundle"]), "runtime": arguments["runtime"]}
        processes.append(("pave_nodes", "policy", on_twin | policy))

    # The twin's topics are the robot's own, so none of its traffic may leave this computer.
    environment = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    if os.environ.get("ROS_DISTRO") == "humble":
        environment["ROS_LOCALHOST_ONLY"] = "1"
    files = [_absolute(arguments["params"])] if arguments["params"] else []
    return [NodeSpec(*process, files, environment) for process in processes]


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())


def _robot_of(bundle: Path) -> str:
    try:
        return str(json.loads((bundle / "bundle.json").read_bytes())["interface"]["robot"])
    except (OSError, ValueError, KeyError, TypeError):
        raise BadArgument(
            f"{bundle}: not a policy bundle with a readable bundle.json; `pave export` makes one"
        ) from None
