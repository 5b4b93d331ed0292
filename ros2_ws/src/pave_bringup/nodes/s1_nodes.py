"""The nodes of the S1's stack, as plain data. The launch files, `pave launch` and the tests all start these lists.

It imports only the standard library, because `ros2 launch` may run on a different interpreter from the nodes.
"""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

S1_DOMAIN = 25
_USUAL_TWIN_TASK = "tabletop"

ARGUMENTS = {
    "sim": ("false", "true runs the twin instead of a real robot"),
    "dry_run": ("false", "true runs everything, and commands nothing"),
    "bundle": ("", "a policy bundle, a policy file, ws://HOST:PORT, or none. Default: what `pave promote` chose"),
    "policy": ("local", "local, or remote to leave the policy to policy.launch.py on a workstation"),
    "runtime": ("auto", "tensorrt or onnx; auto is tensorrt wherever there is an NVIDIA GPU, and else onnx"),
    "precision": ("auto", "bf16, fp16, tf32 or fp32, or by stage as in bf16,language=tf32; auto is bf16 on a GPU"),
    "execution": ("auto", "real_time, or wait for each chunk as the paper does; auto is real_time if it was trained"),
    "robot": ("", "a built-in profile or the path of one. Default: the taught one, the plan's, the bundle's or s1"),
    "teleop": ("none", "what moves the arms in a takeover: gamepad, mouse, pose, joints or none. vendor only records"),
    "joy": ("true", "false if something else publishes sensor_msgs/Joy for teleop"),
    "joy_device": ("", "the name or the number of the gamepad, where there are several. Default: the first"),
    "console": ("127.0.0.1:8710", "the address of the operator's page, or none. Beyond this computer it needs a token"),
    "evaluation": ("", "a folder that `pave protocol plan` wrote; the console then runs its trials"),
    "operator": ("", "the operator's name, for the safety log"),
    "bags": ("bags", "the folder that gets one bag for each episode"),
    "state": (
        "",
        "the folder of the stop latch, safety log, commissioning and calibration. Default: ~/.local/state/pave/...",
    ),
    "namespace": ("", "moves the nodes, and all topics and services under pave/"),
    "twin_cameras": ("", "a folder from `pave calibrate cameras`, whose lenses and poses the twin then takes"),
    "twin_task": ("", "the twin's task: tabletop, pouring, or one in PAVE_TASKS. Default: the plan's, or tabletop"),
    "twin_look": ("plain", "cluttered gives the twin textures, clutter, noise, and light and cameras that vary"),
    "use_sim_time": ("false", "true runs every node on the twin's /clock"),
    "params": ("", "a ROS parameter file for the nodes' other parameters"),
}
"""Each argument of s1.launch.py, with its default and description."""

_OF_POLICY = ("runtime", "precision", "execution")
POLICY_ARGUMENTS = {
    **{
        name: ARGUMENTS[name]
        for name in ("bundle", *_OF_POLICY, "robot", "state", "namespace", "use_sim_time", "params", "twin_task")
    },
    "sim": ("false", "true if the stack runs the twin, which is then on this computer"),
}
"""Each argument of policy.launch.py, with its default and description."""

_CHOICES = {
    **dict.fromkeys(("sim", "dry_run", "joy", "use_sim_time"), ("true", "false")),
    "twin_look": ("plain", "cluttered"),
    "policy": ("local", "remote"),
    "execution": ("auto", "real_time", "wait"),
    "teleop": ("none", "gamepad", "mouse", "pose", "joints", "vendor"),
}
_PRECISION = r" *((vision|language|decoder) *= *)?(bf16|fp16|tf32|fp32) *"
# The controller stops for input older than 100 ms. A dead zone here would let a trembling stick suppress the repeats.
_JOY = {"autorepeat_rate": 100.0, "deadzone": 0.0}
_OWN_JOY = [("joy", "pave/operator/joy")]
"""The remapping to PAVE's own Joy topic.

An S1 runs its own gamepad node. If both used one topic, each stack would obey the other's gamepad.
"""
_ADDRESS = re.compile(r"[A-Za-z]+://")


class BadArgument(Exception):
    """The stack cannot be started as asked."""


class NodeSpec(NamedTuple):
    """One process to start. No process is ever respawned: a driver that came back unasked could take the robot."""

    package: str
    executable: str
    namespace: str
    parameters: dict[str, object]
    parameter_files: list[str]
    environment: dict[str, str]
    remappings: list[tuple[str, str]]


def nodes(**given: str) -> list[NodeSpec]:
    """Return the processes of s1.launch.py for the given launch arguments, or raise `BadArgument`."""
    arguments = _resolved(_checked(given))
    watching = arguments["teleop"] == "vendor"
    local = arguments["policy"] == "local"
    if not local and (chosen := [name for name in _OF_POLICY if arguments[name] != "auto"]):
        raise BadArgument(f"{chosen[0]}:= has no use here: give it to policy.launch.py")
    if watching and arguments["dry_run"] == "true":
        raise BadArgument("teleop:=vendor commands nothing as it is; leave out dry_run")
    mode = {"mode": "watch" if watching else "dry_run" if arguments["dry_run"] == "true" else "command"}
    state = {"state": _absolute(arguments["state"])}
    # Loading a bundle can silence the policy's node before the controller has ever heard it.
    needs = {"teleop": arguments["teleop"], "policy": "required" if arguments["bundle"] else ""}
    processes: list[tuple[str, str, dict[str, object]]] = [
        ("pave_nodes", "controller", {**mode, **state, "operator": arguments["operator"], **needs}),
        ("pave_nodes", "recorder", {**state, "bags": _absolute(arguments["bags"])}),
    ]
    if not watching:
        processes.append(("pave_nodes", "driver", {**mode, **state}))
    if not watching and arguments["teleop"] != "none":
        processes.append(("pave_nodes", "operator", {"teleop": arguments["teleop"]}))
        if arguments["joy"] == "true":
            processes.append(("joy", "game_controller_node", _joy_parameters(arguments["joy_device"])))
    if arguments["console"].lower() != "none":
        folders = {name: _absolute(arguments[name]) for name in ("bags", "evaluation")}
        processes.append(("pave_nodes", "console", {**mode, **folders, "address": arguments["console"]}))
    if arguments["sim"] == "true":
        twin: dict[str, object] = {"cameras": _absolute(arguments["twin_cameras"]), "look": arguments["twin_look"]}
        processes.append(("pave_sim_ros", "twin", twin))
    specs = [_spec(arguments, *process) for process in processes]
    if local and not watching:
        specs.append(_policy(arguments))
    return specs


def policy_nodes(**given: str) -> list[NodeSpec]:
    """Return the one process of policy.launch.py for the given launch arguments, or raise `BadArgument`."""
    return [_policy(_resolved(_checked(given | {"policy": "local", "teleop": "none"})))]


def _checked(given: dict[str, str]) -> dict[str, str]:
    """Return all arguments, with defaults filled in. Raise `BadArgument` if any are invalid or conflict."""
    arguments = {name: default for name, (default, _) in ARGUMENTS.items()} | given
    for name, choices in _CHOICES.items():
        if arguments[name].lower() not in choices:
            raise BadArgument(f"{name}:={arguments[name]} must be {' or '.join(choices)}")
        arguments[name] = arguments[name].lower()
    arguments["precision"] = arguments["precision"].lower()
    if not re.fullmatch(f"auto|{_PRECISION}(,{_PRECISION})*", arguments["precision"]):
        raise BadArgument(f"precision:={arguments['precision']} must be {ARGUMENTS['precision'][1]}")
    if arguments["sim"] == "true" and os.environ.get("ROS_DOMAIN_ID", "").strip() == str(S1_DOMAIN):
        raise BadArgument(f"ROS domain {S1_DOMAIN} is the real S1's; set ROS_DOMAIN_ID to another for the twin")
    if arguments["use_sim_time"] == "true" and arguments["sim"] == "false":
        raise BadArgument("use_sim_time:=true needs sim:=true")
    if arguments["twin_look"] != "plain" and arguments["sim"] == "false":
        raise BadArgument("twin_look:= needs sim:=true")
    if arguments["twin_task"] and arguments["sim"] == "false":
        raise BadArgument("twin_task:= needs sim:=true")
    if arguments["joy_device"] and (arguments["joy"] == "false" or arguments["teleop"] in ("none", "vendor")):
        raise BadArgument("joy_device:= has no use here, since this launch opens no gamepad")
    if arguments["twin_cameras"] and arguments["sim"] == "false":
        raise BadArgument("twin_cameras:= needs sim:=true")
    if not re.fullmatch(r"(/?[A-Za-z]\w*(/[A-Za-z]\w*)*)?", arguments["namespace"], re.ASCII):
        raise BadArgument(f"namespace:={arguments['namespace']} is not a ROS namespace")
    if arguments["params"] and not Path(_absolute(arguments["params"])).is_file():
        raise BadArgument(f"{arguments['params']}: no such parameter file")
    if arguments["evaluation"] and arguments["console"].lower() == "none":
        raise BadArgument("evaluation:= needs the console")
    return arguments


def _resolved(given: dict[str, str]) -> dict[str, str]:
    """Return the arguments with the bundle, the robot profile and the twin's task that the stack will use."""
    arguments = dict(given)
    runs_policy = arguments["teleop"] != "vendor" and arguments["policy"] == "local"
    if arguments["bundle"].lower() == "none":
        arguments["bundle"] = ""
    elif runs_policy:
        arguments["bundle"] = arguments["bundle"] or ("" if arguments["evaluation"] else _promoted(arguments))
    elif arguments["bundle"]:
        raise BadArgument(
            "bundle:= has no use here: with teleop:=vendor no policy runs, and a remote one loads its own"
        )
    trained_for = _robot_of(_located(arguments["bundle"])) if arguments["bundle"] else "s1"
    if arguments["evaluation"]:
        trained_for, planned_task = _planned_robot_and_task(Path(_absolute(arguments["evaluation"])))
        if arguments["sim"] == "true" and planned_task != (arguments["twin_task"] or _USUAL_TWIN_TASK):
            if arguments["twin_task"]:
                raise BadArgument(f"{arguments['evaluation']}: planned for twin_task:={planned_task}")
            arguments["twin_task"] = planned_task
    # A bundle names only the built-in profile, whose limits are those of the twin's table.
    taught = _state_folder(arguments) / "calibration/robot.yaml"
    robot = arguments["robot"] or (taught if taught.exists() else trained_for)
    if not robot:
        raise BadArgument(f"{arguments['bundle']}: does not say which robot it is for; give robot:=")
    return arguments | {"robot": str(Path(robot).expanduser())}


def _joy_parameters(device: str) -> dict[str, object]:
    if device.isdecimal():
        return {**_JOY, "device_id": int(device)}
    return {**_JOY, "device_name": device}


def _policy(arguments: dict[str, str]) -> NodeSpec:
    parameters: dict[str, object] = {"bundle": _located(arguments["bundle"])}
    parameters |= {name: arguments[name] for name in _OF_POLICY if arguments[name] != "auto"}
    return _spec(arguments, "pave_nodes", "policy", parameters)


def _spec(arguments: dict[str, str], package: str, executable: str, parameters: dict[str, object]) -> NodeSpec:
    environment = {}
    twin = arguments["sim"] == "true"
    if twin:  # The twin uses the real robot's topic names, so none of its traffic may leave this computer.
        environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        if os.environ.get("ROS_DISTRO") == "humble":
            environment["ROS_LOCALHOST_ONLY"] = "1"
    shared = {
        "robot": arguments["robot"],
        "platform": "twin" if twin else "hardware",
        "use_sim_time": arguments["use_sim_time"] == "true",
        "twin_task": arguments["twin_task"],
    }
    given = {name: value for name, value in (shared | parameters).items() if value != ""}
    files = [_absolute(arguments["params"])] if arguments["params"] else []
    on_own_joy = arguments["joy"] == "true" and executable in ("operator", "game_controller_node")
    return NodeSpec(
        package=package,
        executable=executable,
        namespace="/" + arguments["namespace"].lstrip("/"),
        parameters=given,
        parameter_files=files,
        environment=environment,
        remappings=_OWN_JOY if on_own_joy else [],
    )


def _absolute(path: str) -> str:
    return path and str(Path(path).expanduser().absolute())


def _located(policy: str) -> str:
    """Return a policy server's address unchanged, or a policy's path as an absolute path."""
    return policy if _ADDRESS.match(policy) else _absolute(policy)


def _state_folder(arguments: dict[str, str]) -> Path:
    """Return the state folder that the controller will use."""
    name = "-".join(
        ["twin" if arguments["sim"] == "true" else "hardware", *filter(None, arguments["namespace"].split("/"))]
    )
    usual = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "pave", name)
    return Path(_absolute(arguments["state"]) or usual)


def _promoted(arguments: dict[str, str]) -> str:
    """Return the path of the bundle that `pave promote` chose, or an empty string if there is none."""
    record = _state_folder(arguments) / "policies/promoted.json"
    if not record.exists():
        return ""
    try:
        stored = json.loads(record.read_bytes())
        if stored["format_version"] != 1:
            raise BadArgument(f"{record}: written by a later release; upgrade PAVE")
        return str(record.with_name(stored["bundles"][-1]["folder"])) if stored["bundles"] else ""
    except (OSError, ValueError, KeyError, TypeError):
        raise BadArgument(f"{record}: cannot be read; name a bundle with bundle:=, or give bundle:=none") from None


def _planned_robot_and_task(folder: Path) -> tuple[str, str]:
    try:
        plan = json.loads((folder / "plan.json").read_bytes())
        return str(plan["robot"]), str(plan["configurations"][0]["task"])
    except (OSError, ValueError, LookupError, TypeError):
        raise BadArgument(f"{folder}: holds no readable plan.json; `pave protocol plan` makes one") from None


def _robot_of(policy: str) -> str:
    """Return the profile that a bundle or a promoted policy names, or an empty string for an address or a file."""
    folder = Path(policy)
    if _ADDRESS.match(policy) or folder.is_file():
        return ""
    try:
        if (folder / "policy.json").exists():
            return str(json.loads((folder / "policy.json").read_bytes())["robot"])
        return str(json.loads((folder / "bundle.json").read_bytes())["interface"]["robot"])
    except (OSError, ValueError, KeyError, TypeError):
        raise BadArgument(
            f"{policy}: not a policy bundle with a readable bundle.json, a policy file or ws://HOST:PORT; "
            "`pave export` makes a bundle"
        ) from None
