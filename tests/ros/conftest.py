"""The launch file's node list as ordinary processes, over real DDS on this computer alone."""

import itertools
import json
import os
import pickle
import re
import runpy
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from sensor_msgs.msg import Joy

from pave_control.safety import safety_log
from pave_core.episode import Kind
from pave_core.io.files import file_digest
from pave_core.profile import load_profile
from pave_msgs import srv
from pave_nodes.clients.client import Refused, connect
from pave_nodes.clients.trials import start_trial
from pave_nodes.launcher import command_of
from pave_nodes.ros import graph

PATIENT_MS = 5000
"""These tests share their cores with other work, so a stall must not be taken for a fault."""
PAVE = "-c", "from pave_core.cli import main; main()"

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


def apart_rad(first, second):
    """How far the arms' joints differ at most. The grippers do not count."""
    return np.delete(np.abs(first - second), [7, 15]).max()


class Stack:
    def __init__(self, folder, node_list, client):
        self.folder, self.bags, self.state = folder, folder / "bags", folder / "state"
        self.profile, self.node, self.client = folder / "robot.yaml", client.node, client
        self.processes, self.specs = {}, {}
        self.extra_words, self.wrappers, self.environment = {}, {}, {"PYTHONFAULTHANDLER": "1"}
        """By node: more ROS arguments, and a command to run it under. For all: more variables."""
        self.outputs = {}
        """By node: the file that gets what it prints."""
        self.node_list = node_list

    def launch(self, bundle="", robot="s1_demo", patience_ms=PATIENT_MS, step_limit=2000, limits=None, **options):
        """`options` are launch arguments, or else parameters.

        With `shipped_timeouts` the nodes keep their own, and the topic `shipped_age` keeps its limit of age.
        Without `start` only their files are written.
        """
        start = options.pop("start", True)
        shipped_timeouts = options.pop("shipped_timeouts", False)
        shipped_age = options.pop("shipped_age", "")
        profile = load_profile(robot).model_dump(mode="json")
        streams = [*profile["cameras"].values(), *profile["state"], *profile["action"], *profile["posture"]]
        for stream in filter(None, [*streams, profile["chassis"], *profile["driver"]["fault_topics"][:1]]):
            if stream["topic"] != shipped_age:
                stream["max_age_ms"] = patience_ms
        profile["max_hold_ms"], profile["stop_margin_ms"] = 4 * PATIENT_MS, patience_ms + 200
        waits = dict.fromkeys(("inference_timeout_ms", "camera_skew_ms", "clock_offset_ms"), 2 * patience_ms)
        profile["limits"] |= {**waits, "tracking_error_rad": 1.5, **(limits or {})}
        for task in profile["tasks"].values():
            task["step_limit"] = step_limit
        self.profile.write_text(yaml.safe_dump(profile, sort_keys=False))

        self.arguments = {"sim": "true", "joy": "false", "bundle": bundle, "bags": self.bags, "state": self.state}
        self.arguments["console"] = "none"
        self.arguments |= {name: options.pop(name) for name in list(options) if name in self.node_list["ARGUMENTS"]}
        self.arguments |= {"robot": self.profile, "params": self.folder / "params.yaml"}
        if not bundle and "evaluation" not in self.arguments:
            self.arguments.setdefault("policy", "remote")
        timeouts = dict.fromkeys([f"{what}_timeout_ms" for what in ("operator", "step", "node", "page")], patience_ms)
        if shipped_timeouts:
            timeouts = {}
        parameters = {**timeouts, "max_unsynced_ms": 60_000, "least_free_mb": 10, "camera_rate_hz": 15, **options}
        self.arguments["params"].write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
        if start:
            self.add("nodes")
        return self.client

    def add(self, node_list, only=None, **arguments):
        given = {name: str(value) for name, value in (self.arguments | arguments).items()}
        specs = [spec for spec in self.node_list[node_list](**given) if only in (None, spec.executable)]
        self.specs |= {spec.executable: spec for spec in specs}
        self.start(*(spec.executable for spec in specs))

    def start(self, *names):
        for name in names:
            spec = self.specs[name]
            command = [*self.wrappers.get(name, ()), *command_of(spec, self.folder), *self.extra_words.get(name, ())]
            environment = os.environ | spec.environment | self.environment
            output = self.outputs.get(name)
            self.processes[name] = subprocess.Popen(command, env=environment, stdout=output, stderr=output)

    def ready(self, *names):
        """Wait for the heartbeats of the present processes."""
        for name in names or self.processes.keys() - {"twin"}:
            process = self.processes[name]

            def heard(name=name, process=process):
                assert process.poll() is None, f"the {name} has ended"
                return getattr(self.client.statuses.get(name), "pid", 0) == process.pid

            self.client.wait(f"the {name}", heard)
        return self.client

    def begin(self, kind="rollout", seed=0, **fields):
        return start_trial(self.ready(), Kind(kind), seed, **fields)

    def refuses(self, service, pattern, for_s=0, **fields):
        """Ask until the refusal has this cause, since nodes that have not found each other yet give others.

        The request must never be granted, and must still have that cause `for_s` later.
        """

        def has_the_cause():
            with pytest.raises(Refused) as refusal:
                self.client.call(service, **fields)
            self.client.pause(0.1)
            return re.search(pattern, str(refusal.value))

        self.client.wait(f"a refusal with {pattern!r}", has_the_cause)
        if for_s:
            with pytest.raises(Refused, match=pattern):
                self.client.insist(service, patience_s=for_s, **fields)

    def interrupt(self):
        """Ctrl-C. Returns each process's exit status."""
        for process in self.processes.values():
            process.send_signal(signal.SIGINT)
        for name, process in self.processes.items():
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:  # `ros2 launch` kills it then. This way, it also says where it hung.
                process.send_signal(signal.SIGABRT)
                warnings.warn(f"the {name} did not end after Ctrl-C", stacklevel=1)
        return {name: process.wait(30) for name, process in self.processes.items()}

    def kill(self, *names):
        for name in names or self.processes:
            self.processes[name].kill()
            self.processes[name].wait()

    def restart(self, name):
        """Kill a node, if that has not been done, and start it anew."""
        self.kill(name)
        self.start(name)
        self.ready(name)

    def closed_bags(self, count):
        self.client.wait(f"{count} closed bags", lambda: len(list(self.bags.glob("*/checksums.json"))) == count)
        return sorted(self.bags.iterdir())

    def log(self):
        path, damage = self.state / "safety.jsonl", []
        return list(safety_log.read(path, damage)) if path.exists() else []

    def logged_stop(self, episode_id, words):
        def found():
            return [e for e in self.log() if (e.kind, e.episode_id) == ("stop", episode_id) and words in e.cause]

        try:
            self.client.wait("the stop", found, 30)
        except Exception as error:
            causes = [entry.cause for entry in self.log() if entry.episode_id == episode_id]
            raise AssertionError(f"no {words!r} in the safety log, but {causes}") from error
        return found()[0]

    def driver_warns(self, words):
        """Each process discovers the graph at its own pace, so only the driver can say what it knows.

        Without words, wait until it warns of nothing.
        """

        def warns():
            warning = self.client.statuses["driver"].warning
            return words in warning if words else not warning

        self.client.wait(f"the driver to warn of {words or 'nothing'}", warns)

    def joints(self):
        return np.array(self.client.call("twin/judge").joints)

    def is_at(self, joints, within_rad=0.01):
        assert apart_rad(self.joints(), joints) < within_rad

    def moves(self, by_rad=0.01):
        start = self.joints()
        self.client.wait("motion", lambda: apart_rad(self.joints(), start) > by_rad)

    def rests(self):
        """Wait until the twin has not moved for half a second; fail if that takes long."""
        deadline_s = time.monotonic() + 10
        while True:
            before = self.joints()
            self.client.pause(0.5)
            if apart_rad(self.joints(), before) < 1e-3:
                return before
            assert time.monotonic() < deadline_s, "the twin is still moving"

    def every(self, period_s, callback):
        return self.node.create_timer(period_s, callback)

    def pave(self, *arguments, answers=""):
        """Run a command in the robot's environment, while this test's timers go on."""
        with (self.folder / "out").open("w+") as out, (self.folder / "err").open("w+") as err:
            command = [sys.executable, *PAVE, *map(str, arguments)]
            environment = os.environ | self.environment
            process = subprocess.Popen(
                command, env=environment, stdin=subprocess.PIPE, stdout=out, stderr=err, text=True
            )
            try:
                process.stdin.write(answers)
                process.stdin.close()
                self.client.wait(f"pave {arguments[0]}", lambda: process.poll() is not None, 240)
            finally:
                process.kill()
        stdout, stderr = ((self.folder / name).read_text() for name in ("out", "err"))
        assert "Traceback" not in stderr, stderr
        return SimpleNamespace(returncode=process.returncode, stdout=stdout, stderr=stderr)

    def on_workstation(self, *arguments, program=PAVE):
        python = from_environment("PAVE_WORKSTATION_PYTHON")
        # A sourced ROS would put the robot's packages in front of the workstation's.
        clean = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
        subprocess.run([python, *program, *map(str, arguments)], env=clean, check=True, timeout=120)

    def convert(self, horizon=3):
        """Every bag's episode, by id, as the workstation reads it."""
        dataset, dump = self.folder / "dataset", self.folder / "episodes.pickle"
        self.on_workstation("convert", self.bags, "--out", dataset)
        self.on_workstation(dataset, horizon, dump, program=[Path(__file__).with_name("dump_episodes.py")])
        return {key: SimpleNamespace(**fields) for key, fields in pickle.loads(dump.read_bytes()).items()}


class Pad:
    """A gamepad, as game_controller_node publishes it."""

    def __init__(self, stack):
        self.down, self.axes, self.late_s, self._stack = set(), [0.0] * 6, 0, stack
        self._publisher = stack.node.create_publisher(Joy, "joy", 10)
        self.timer = stack.every(0.03, self._publish)

    def _publish(self):
        joy = Joy(axes=[float(axis) for axis in self.axes], buttons=[int(i in self.down) for i in range(21)])
        joy.header = graph.header(time.time_ns() - self.late_s * 10**9)
        self._publisher.publish(joy)

    def hold(self, *buttons):
        self.down = set()
        self._stack.client.pause(0.4)
        self.down = set(buttons)

    def press_until(self, button, what, done):
        for _ in range(20):
            self.hold(button)
            self._stack.client.pause(0.4)
            if done():
                self.down = set()
                return
        raise AssertionError(f"the button did not {what}")


@pytest.fixture(autouse=True)
def _own_domain(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_DOMAIN_ID", str(30 + next(_DOMAINS) % 70))
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg"))
    if os.environ.get("ROS_DISTRO") == "humble":
        monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")


@pytest.fixture
def node_list():
    return runpy.run_path(str(installed("share/pave_bringup/nodes/s1_nodes.py")))


@pytest.fixture
def namespace():
    return ""


@pytest.fixture
def stack(tmp_path, node_list, namespace):
    with connect("test", namespace) as client:
        stack = Stack(tmp_path, node_list, client)
        try:
            yield stack
            for process in stack.processes.values():
                process.send_signal(signal.SIGCONT)
            stack.interrupt()  # The driver ends its SDK, and the twin its helpers.
        finally:
            stack.kill()


@pytest.fixture
def hardware(stack):
    """Launches for hardware, with the twin behind the fake SDK. The twin hides, or the controller would refuse it."""

    def launch(bundle="", **options):
        stack.environment |= {
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).with_name("fake_sdk")), os.environ["PYTHONPATH"]]),
            "FAKE_SDK_CALLS": str(stack.folder / "calls"),
            "FAKE_SDK_STALE": str(stack.folder / "stale target"),
            "FAKE_SDK_OWNER": str(stack.folder / "late owner"),
            "FAKE_SDK_BLIND": str(stack.folder / "slow discovery"),
        }
        (stack.folder / "calls").touch()
        stack.launch(bundle, sim="false", **options)
        stack.add("nodes", only="twin", sim="true", namespace="robot")
        for name, service in (("judge", srv.JudgeTwin), ("spoil", srv.SpoilTwin)):
            stack.client.clients[f"twin/{name}"] = stack.node.create_client(service, f"/robot/pave/twin/{name}")
        return stack.ready()

    return launch


@pytest.fixture
def pad(stack):
    return Pad(stack)


@pytest.fixture
def bundle():
    return from_environment("PAVE_TEST_BUNDLE")


@pytest.fixture
def copy_bundle(bundle, tmp_path):
    def copy(policy_id, lineage=None, interface=None, wrong_by=0):
        """The test bundle under another id, with other claims in its manifest."""
        (folder := tmp_path / policy_id).mkdir()
        manifest = json.loads((bundle / "bundle.json").read_text()) | {"policy_id": policy_id}
        for name in manifest["sha256"]:
            (folder / name).symlink_to(bundle / name)
        if wrong_by:
            reference = dict(np.load(path := folder / "reference.npz"))
            path.unlink()
            np.savez(path, **reference | {"actions": reference["actions"] + wrong_by})
            manifest["sha256"][path.name] = file_digest(path)
        manifest["lineage"] |= lineage or {}
        manifest["interface"] |= interface or {}
        del manifest["checksum"]
        (folder / "bundle.json").write_text(json.dumps(manifest))
        return folder

    return copy


@pytest.fixture
def crawl():
    """So slow that no policy, however poor, reaches the table or the other arm and causes a stop of its own."""
    return {"tool_speed_m_s": 0.015, "tool_turn_rad_s": 0.05}


@pytest.fixture
def run_installed():
    def run(package, executable, *arguments):
        command = [installed(f"lib/{package}/{executable}"), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    return run
