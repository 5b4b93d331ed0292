"""Starts one of pave_bringup's node lists as child processes, as `ros2 launch` would."""

from __future__ import annotations

import ctypes
import json
import os
import runpy
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ament_index_python.packages import PackageNotFoundError, get_package_prefix

from pave_core.errors import PaveError, choices_hint
from pave_core.system.interrupts import noted_interrupts

END_S = 30
"""How long the nodes get to end before they are killed. Closing a long bag takes a while."""
_LISTS = {"s1": ("ARGUMENTS", "nodes"), "policy": ("POLICY_ARGUMENTS", "policy_nodes")}
_REMEDIES = {
    "joy": "install ros-$ROS_DISTRO-joy, or give joy:=false",
    "pave_sim_ros": "make twin; source scripts/robot-env --twin",
}
_PR_SET_PDEATHSIG = 1

NodeSpec = Any
"""The `NodeSpec` class of `s1_nodes.py`, which is installed as a data file and cannot be imported."""


class NodeList:
    """The arguments and the nodes of one launch file."""

    def __init__(self, name: str) -> None:
        """Load the list of the launch file `name`, given with or without `.launch.py`."""
        name = name.removesuffix(".launch.py")
        if name not in _LISTS:
            raise PaveError(f"no node list {name!r}; {choices_hint(name, _LISTS)} Arguments are written NAME:=VALUE")
        self._module = runpy.run_path(str(_prefix("pave_bringup") / "share/pave_bringup/nodes/s1_nodes.py"))
        arguments, self._function = _LISTS[name]
        self.arguments: Mapping[str, tuple[str, str]] = self._module[arguments]
        """The default and the description of each launch argument, by name."""

    def specs(self, words: Sequence[str]) -> list[NodeSpec]:
        """Return the processes for arguments of the form NAME:=VALUE. A misspelt name raises `PaveError`."""
        given = {}
        for word in words:
            name, separator, value = word.partition(":=")
            if not separator:
                raise PaveError(f"{word!r} is no launch argument; write it as NAME:=VALUE")
            if name not in self.arguments:
                raise PaveError(f"no launch argument {name!r}; {choices_hint(name, self.arguments)}")
            given[name] = value
        try:
            return list(self._module[self._function](**given))
        except self._module["BadArgument"] as error:
            raise PaveError(str(error)) from None


def command_of(spec: NodeSpec, folder: Path) -> list[str]:
    """Return a node's command line, and write its parameters to a file in `folder`.

    In a file, a text value such as `no` stays text.
    """
    program = _prefix(spec.package) / "lib" / spec.package / spec.executable
    if not program.exists():
        raise PaveError(f"{program}: no such program; {_REMEDIES.get(spec.package, 'make robot')}")
    parameters = folder / f"{spec.executable}.yaml"
    text = json.dumps({"/**": {"ros__parameters": spec.parameters}}, ensure_ascii=False)
    parameters.write_text(text, encoding="utf-8")
    command = [str(program), "--ros-args", "-r", f"__ns:={spec.namespace}"]
    for old, new in spec.remappings:
        command += ["-r", f"{old}:={new}"]
    # The launch arguments come last, so that no parameter file can turn a dry run into a real one.
    for file in (*spec.parameter_files, parameters):
        command += ["--params-file", str(file)]
    return command


def run(specs: Sequence[NodeSpec], folder: Path) -> list[str]:
    """Run the nodes until Ctrl-C or until all have ended, and return the names of those that failed.

    No node is respawned. Their parameter files are written to `folder`.
    """
    commands = [command_of(spec, folder) for spec in specs]  # A missing program must leave nothing running.
    interrupts = noted_interrupts()
    running: dict[str, subprocess.Popen[bytes]] = {}
    failed: list[str] = []
    try:
        for spec, command in zip(specs, commands, strict=True):
            environment = os.environ | spec.environment
            running[spec.executable] = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, preexec_fn=_end_with_parent
            )
        while running and not interrupts:
            failed += _reap(running)
            time.sleep(0.1)
    finally:
        failed += _end(running)
    return failed


def _prefix(package: str) -> Path:
    try:
        return Path(get_package_prefix(package))
    except (PackageNotFoundError, OSError):
        remedy = _REMEDIES.get(package, "make robot; source scripts/robot-env")
        raise PaveError(f"the ROS package {package} is not installed; {remedy}") from None


def _end_with_parent() -> None:
    """Have Linux send this child SIGTERM when the launcher dies.

    Nobody could end the nodes of a launcher that was killed, so they must stop the robot and end by themselves.
    """
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _reap(running: dict[str, subprocess.Popen[bytes]]) -> list[str]:
    """Remove the nodes that have ended from `running`, and return the names of those that failed."""
    failed = []
    for name, process in list(running.items()):
        status = process.poll()
        if status is not None:
            del running[name]
        if status:
            print(f"pave: the {name} has ended with status {status}", file=sys.stderr, flush=True)
            failed.append(name)
    return failed


def _end(running: dict[str, subprocess.Popen[bytes]]) -> list[str]:
    for process in running.values():
        process.send_signal(signal.SIGINT)
    deadline_s = time.monotonic() + END_S
    for process in running.values():
        try:
            process.wait(max(deadline_s - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
    return _reap(running)
