"""Bags written by the real bag writer, tick by tick, so that a test can plant one fault at a time."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import uuid
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import yaml
from rosbags.rosbag2 import StoragePlugin, Writer

from pave_bags.writer import BagWriter
from pave_core.episode import EpisodeFacts, Kind, Outcome, Platform, Source
from pave_core.messages.ros_types import typestore
from pave_core.messages.values import ChunkRequest, Episode, Event, Origin, Step
from pave_core.messages.wire import header
from pave_core.observation import Observer
from pave_core.profile import Profile
from pave_core.sensing.images import encode_jpeg
from pave_train import open_dataset
from pave_train.data.convert.conversion import convert

TIMEOUT_S = 600
TRAINING_COMMANDS = {"benchmark", "cache", "diagnose", "export", "label", "model", "round", "study", "train"}
ROBOT = {
    "name": "toy",
    "rate_hz": 10,
    "cameras": {"head": {"topic": "/head/image"}, "wrist": {"topic": "/wrist/image"}},
    "state": [{"topic": "/joint_states", "names": ["a", "b"]}],
    "action": [{"topic": "/joint_commands", "names": ["a", "b"]}],
    "posture": [{"topic": "/joint_states", "names": ["torso"]}],
    "tasks": {"tidy": {"step_limit": 100, "posture": {"torso": 0.5}}},
}
START_NS = 1_700_000_000_000_000_000
MS = 1_000_000


class Sensors:
    """Writes standard messages. Joints and images carry a number, so a test can tell which message a frame took."""

    def __init__(self, folder, profile, write):
        self.folder, self.profile, self._write = folder, profile, write
        self.observer = Observer(profile)
        self.now_ns = START_NS

    @staticmethod
    def jpeg(number):
        return encode_jpeg(np.full((16, 16, 3), (number % 256, 100, 200), np.uint8))

    def publish(self, topic, msgtype, stamp_ns=None, live=True, recorded=True, **fields):
        """`live` is whether the policy received the message, and `recorded` whether the recorder did."""
        types = typestore().types
        stamp = header(self.now_ns if stamp_ns is None else stamp_ns, types.__getitem__)
        stamped = {"header": stamp} if "header" in types[msgtype].__dataclass_fields__ else {}
        message = types[msgtype](**stamped, **fields)
        if recorded:
            self._write(topic, msgtype, bytes(typestore().serialize_cdr(message, msgtype)), self.now_ns)
        if live and topic in self.profile.observation_topics:
            self.observer.add(topic, message, self.now_ns)

    def joints(self, topic, positions, **options):
        values, none = np.array(list(positions.values()), np.float64), np.empty(0)
        fields = {"name": list(positions), "position": values, "velocity": none, "effort": none}
        self.publish(topic, "sensor_msgs/msg/JointState", **fields, **options)

    def image(self, topic, data, **options):
        self.publish(topic, "sensor_msgs/msg/CompressedImage", format="jpg", data=np.frombuffer(data, "u1"), **options)


class Take(Sensors):
    """One episode of the toy robot. On tick n its joint `a` measures n, and is sent n + 0.5."""

    def __init__(self, folder, profile, **facts):
        usual = {"kind": Kind.ROLLOUT, "platform": Platform.TWIN, "step_limit": 100, "id": str(uuid.uuid4())}
        self.facts = EpisodeFacts(**({"task": "tidy", "instruction": "tidy up"} | usual | facts))
        self.writer = BagWriter(folder, profile, self.facts.id)
        super().__init__(folder, profile, self.writer.write)
        self.source = Source.DEMONSTRATION if self.facts.kind == Kind.DEMONSTRATION else Source.POLICY
        self.sequence = self.chunk_id = 0
        self.writer.write_record(Episode(self.now_ns, self.facts), self.now_ns)

    def sense(self, torso=0.5, head=None, **options):
        self.joints("/joint_states", {"torso": torso, "b": -1, "a": self.sequence}, **options)
        self.image("/head/image", head or self.jpeg(self.sequence), **options)
        self.image("/wrist/image", self.jpeg(255 - self.sequence), **options)

    def step(self, lost=False, **changes):
        sent = np.array([self.sequence + 0.5, 0.5])
        policy_id = "p1" * (changes.get("source", self.source) == Source.POLICY)
        control = self.facts.id, self.source, False, False, "", policy_id
        step = Step(self.now_ns, "", "t", self.sequence, 0, *control, 0, 0, sent * 4, sent, sent)
        if not lost:
            self.writer.write_record(replace(step, **changes), self.now_ns)
        self.sequence += 1
        if self.sequence % 10 == 0:  # As the recorder does now and then.
            self.writer.flush()
        self.now_ns += self.profile.period_ns

    def run(self, ticks, **changes):
        for _ in range(ticks):
            self.sense()
            self.step(**changes)
        return self

    def infer(self, lost=False, **changes):
        """Answer a request from what the policy has received, and return that observation."""
        self.chunk_id += 1
        observation = self.observer.at(self.now_ns)
        request = ChunkRequest(self.now_ns, self.facts.id, self.chunk_id, self.facts.instruction)
        chunk = request.answer("p1", self.now_ns, observation, np.zeros((5, 2)))
        if not lost:
            self.writer.write_record(replace(chunk, **changes), self.now_ns)
        return observation

    def execute(self, ticks):
        for index in range(ticks):
            self.run(1, chunk_id=self.chunk_id, chunk_index=index)

    def event(self, kind, cause="", episode_id=None):
        episode_id = self.facts.id if episode_id is None else episode_id
        about = "", episode_id, "", self.sequence, self.source, *[np.empty(0)] * 3
        self.writer.write_record(Event(self.now_ns, "id", kind, cause, Origin.GUARD, *about), self.now_ns)
        return self

    def end(self, outcome=Outcome.SUCCESS, **facts):
        ending = self.facts.model_copy(update={"ended": True, "outcome": outcome, **facts})
        self.writer.write_record(Episode(self.now_ns, ending), self.now_ns)
        self.writer.close()
        return self.folder


@pytest.fixture
def profile():
    return Profile.model_validate(ROBOT)


@pytest.fixture
def profile_file(tmp_path):
    path = tmp_path / "toy.yaml"
    path.write_text(yaml.safe_dump(ROBOT))
    return path


@pytest.fixture
def take(tmp_path, profile):
    """Start an episode in a new bag under `bags/`."""
    numbers = count()
    return lambda robot=profile, **facts: Take(tmp_path / "bags" / f"take{next(numbers)}", robot, **facts)


@pytest.fixture(scope="session")
def toy():
    """The toy robot's settings, and the class that records it, for fixtures that outlive a test."""
    return ROBOT, Take


@pytest.fixture
def sensors():
    return Sensors


@pytest.fixture
def foreign(tmp_path):
    """Write a bag as another recorder would, here with `rosbags`."""

    @contextmanager
    def start(profile, name="bag", storage=StoragePlugin.MCAP):
        with Writer(tmp_path / name, version=9, storage_plugin=storage) as writer:
            connections = {}

            def write(topic, msgtype, cdr, time_ns):
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, msgtype, typestore=typestore())
                writer.write(connections[topic], time_ns, cdr)

            yield Sensors(tmp_path / name, profile, write)

    return start


@pytest.fixture
def converted(tmp_path):
    """Convert one bag into a dataset of its own, and give its episode."""
    numbers = count()

    def run(bag, profile=None, **options):
        out = tmp_path / f"dataset{next(numbers)}"
        convert([bag], profile, out, **options).check()
        (episode,) = open_dataset(out)
        return episode

    return run


@pytest.fixture
def one_core(monkeypatch):
    """Spare the start of worker processes where they are not what is tested."""
    monkeypatch.setattr("pave_core.system.parallel.MAX_WORKERS", 1)


def run_forked(arguments, folder):
    """In a process of its own, forked from one that has spent five seconds on importing the training's libraries."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "onnx", "peft", "transformers.modeling_utils"])
    outputs = folder / "stdout", folder / "stderr"
    command = {"arguments": arguments, "environment": dict(os.environ), "outputs": outputs}
    script = str(Path(__file__).with_name("forked_command.py"))
    process = context.Process(target=runpy.run_path, args=(script, {"command": command}))
    process.start()
    process.join(TIMEOUT_S)
    process.kill()
    assert process.exitcode is not None, f"pave {arguments[0]} did not end"
    return subprocess.CompletedProcess(arguments, process.exitcode, *(path.read_text() for path in outputs))


@pytest.fixture
def pave(tmp_path_factory):
    def run(*arguments):
        words = list(map(str, arguments))
        if TRAINING_COMMANDS.intersection(words[:1]):
            result = run_forked(words, tmp_path_factory.mktemp("outputs"))
        else:
            command = [Path(sys.executable).with_name("pave"), *words]
            result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
        assert "Traceback" not in result.stderr
        return result

    return run
