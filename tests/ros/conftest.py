"""The launch file's node list as ordinary processes, over real DDS on this computer alone."""

import itertools
import json
import os
import runpy
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from pave_core.profile import load_profile
from pave_sim_ros.remote import Remote
from pave_sim_ros.session import local_session

PATIENT_MS = 5000
"""These tests share their cores with other work, so a stall must not be taken for a fault."""

# One for each test, since DDS remembers a killed node for a while.
_DOMAINS = itertools.count(os.getpid())


def installed(relative):
    paths = [Path(prefix, relative) for prefix in os.environ["AMENT_PREFIX_PATH"].split(os.pathsep)]
    found = [path for path in paths if path.exists()]
    assert found, f"{relative} is not built; run: make twin"
    return found[0]


def from_environment(name):
    assert os.environ.get(name), f"{name} is not set; `make test` sets it"
    return Path(os.environ[name])


class Stack:
    def __init__(self, folder, node_list, session):
        self.folder, self.bags, self.profile = folder, folder / "bags", folder / "robot.yaml"
        self.node, self.remote = session.node, Remote(session)
        self.processes = {}
        self._node_list = node_list

    def launch(self, bundle="", step_limit=2000, limits=None, **parameters):
        robot = json.loads((bundle / "bundle.json").read_text())["interface"]["robot"] if bundle else "s1_demo"
        profile = load_profile(robot).model_dump(mode="json")
        for stream in (*profile["cameras"].values(), *profile["state"], *profile["posture"]):
            stream["max_age_ms"] = PATIENT_MS
        profile["max_hold_ms"] = 4 * PATIENT_MS
        profile["limits"] |= {"inference_timeout_ms": 2 * PATIENT_MS, "tracking_error_rad": 1.5, **(limits or {})}
        profile["tasks"]["tabletop"]["step_limit"] = step_limit
        self.profile.write_text(yaml.safe_dump(profile, sort_keys=False))
        timeouts = dict.fromkeys(("operator_timeout_ms", "step_timeout_ms", "node_timeout_ms"), PATIENT_MS)
        params = self.folder / "params.yaml"
        params.write_text(yaml.safe_dump({"/**": {"ros__parameters": timeouts | parameters}}))

        arguments = {"bundle": bundle, "robot": self.profile, "bags": self.bags, "params": params}
        for spec in self._node_list["nodes"](sim="true", **{name: str(value) for name, value in arguments.items()}):
            command = [installed(f"lib/{spec.package}/{spec.executable}"), "--ros-args"]
            command += [word for name, value in spec.parameters.items() for word in ("-p", f"{name}:={value}")]
            command += [word for file in spec.parameter_files for word in ("--params-file", file)]
            self.processes[spec.executable] = subprocess.Popen(command, env=os.environ | spec.environment)
        self.remote.wait_for_nodes(*self.processes.keys() - {"twin"})
        return self.remote

    def interrupt(self):
        """Ctrl-C. Returns each process's exit status."""
        for process in self.processes.values():
            process.send_signal(signal.SIGINT)
        return {name: process.wait(60) for name, process in self.processes.items()}

    def kill(self):
        for process in self.processes.values():
            process.kill()
            process.wait()

    def closed_bags(self, count):
        self.remote.wait(f"{count} closed bags", lambda: len(list(self.bags.glob("*/checksums.json"))) == count)
        return sorted(self.bags.iterdir())


@pytest.fixture(autouse=True)
def _own_domain(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", str(30 + next(_DOMAINS) % 70))
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    if os.environ.get("ROS_DISTRO") == "humble":
        monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")


@pytest.fixture
def node_list():
    return runpy.run_path(str(installed("share/pave_bringup/nodes/s1_nodes.py")))


@pytest.fixture
def stack(tmp_path, node_list):
    with ExitStack() as cleanup:
        for number in (signal.SIGINT, signal.SIGTERM):
            cleanup.callback(signal.signal, number, signal.getsignal(number))
        stack = Stack(tmp_path, node_list, cleanup.enter_context(local_session("test")))
        cleanup.callback(stack.kill)
        yield stack
        stack.interrupt()  # Killed processes would leave DDS's shared memory behind.


@pytest.fixture
def bundle():
    return from_environment("PAVE_TEST_BUNDLE")


@pytest.fixture
def run_installed():
    def run(package, executable, *arguments):
        command = [installed(f"lib/{package}/{executable}"), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture
def run_on_workstation():
    def run(*arguments):
        python = from_environment("PAVE_WORKSTATION_PYTHON")
        # A sourced ROS would put the robot's packages in front of the workstation's.
        environment = {
            name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")
        }
        subprocess.run([python, *map(str, arguments)], env=environment, check=True, timeout=120)

    return run
