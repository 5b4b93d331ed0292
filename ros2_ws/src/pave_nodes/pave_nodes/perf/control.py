"""Measures stops, ticks, losses and memory, each from outside the node that is measured."""

from __future__ import annotations

import json
import math
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
from mcap import records
from sensor_msgs.msg import JointState

from pave_bags.layout import CHECKSUMS
from pave_bags.storage.mcap_scan import Scan, only_mcap
from pave_control.teleop.takeover import Form
from pave_core.arrays import Floats
from pave_core.errors import PaveError
from pave_core.io.files import Model
from pave_core.io.progress import track
from pave_core.observation import stamp_ns
from pave_msgs.msg import Step
from pave_nodes.clients.client import Client, Refused
from pave_nodes.clients.steering import Steering
from pave_nodes.perf import baseline, robot
from pave_nodes.perf.freezes import FROZEN_NODES, Freezer, Gaps, Tally
from pave_nodes.perf.processes import Processes
from pave_nodes.ros import graph
from pave_nodes.ros.polling import Polled

EPISODE_S = 20
NODES = ("controller", "driver", "recorder")
_WRIST, _WRIST_RAD_S = 6, 0.2
"""The joint that moves during a stop, and its speed. At this speed, braking takes less than one command."""
_WARM_UP_S = 3
_DISCOVERY_S = 2
_FREEZES_PER_EPISODE = 100


class Spread(Model):
    """The count, median, 99th percentile and maximum of some durations, in ms."""

    count: int
    p50_ms: float
    p99_ms: float
    max_ms: float

    @classmethod
    def of(cls, times_ns: Sequence[float]) -> Spread:
        """Summarise durations that are given in ns. Raise `PaveError` if there are none."""
        if not times_ns:
            raise PaveError("nothing could be measured; is the computer overloaded?")
        p50, p99, most = (np.percentile(times_ns, [50, 99, 100]) / 1e6).round(2).tolist()
        return cls(count=len(times_ns), p50_ms=p50, p99_ms=p99, max_ms=most)


class ControlTiming(Model):
    """The output of `pave bench control`."""

    ratio: float
    """The baseline's p99 tick jitter divided by PAVE's."""
    tick_ms: float
    stop: Spread
    """The time from a stop request until the robot receives a command that no longer advances."""
    jitter: Spread
    """How far the time between two ticks is from the period."""
    sent_jitter: Spread
    """The jitter of the moments at which the ticks' steps are sent, after the guard's work."""
    messages: int
    lost: int
    """The number of messages missing from the bags, by the sequence numbers that the robot gave them."""
    unasked_stops: list[str]
    baseline_jitter: Spread
    baseline_lost: int
    memory_mb: dict[str, list[float]]
    """Each node's resident memory after every episode."""
    freezes: dict[str, Gaps]
    """The gaps for each node that was frozen, by its name. It is empty unless freezes were asked for."""


class ControlBench:
    """The control benchmark, in which a scripted operator moves both tools through the guard in recorded episodes."""

    def __init__(self, client: Client, folder: Path) -> None:
        self._client = client
        self._bags = folder / "bags"
        self._profile = robot.bench_profile()
        (folder / "bench.yaml").write_text(self._profile.model_dump_json())
        paths = {"robot": folder / "bench.yaml", "bags": self._bags, "state": folder / "state"}
        parameters: dict[str, object] = {"platform": "twin", "least_free_mb": 500, "address": "127.0.0.1:0"}
        self.processes = Processes(folder, parameters | {name: str(path) for name, path in paths.items()})
        self._unasked: list[str] = []
        self._messages = self._lost = 0
        self._began_jitter_ns = list[int]()
        self._sent_jitter_ns = list[int]()

    def run(self, seconds: float, stops: int, freezes: int) -> ControlTiming:
        """Run the baseline, then episodes for `seconds`, then the stops, and last the freezes of each other node."""
        client = self._client
        processes = self.processes
        _need_empty_domain(client)
        processes.start("robot", "perf.robot")
        processes.start("baseline", "perf.baseline")
        client.wait("the baseline", (self._bags / "baseline").exists)
        client.pause(_WARM_UP_S + min(seconds, 3 * EPISODE_S))
        processes.check()
        processes.end("baseline")
        ticks_ns = json.loads((self._bags / baseline.TICKS).read_text())[round(_WARM_UP_S * self._profile.rate_hz) :]
        baseline_jitter = Spread.of(self._jitter_ns(ticks_ns))
        baseline_lost = _count(self._bags / "baseline")[1]

        for name in NODES:
            processes.start(name, f"nodes.{name}_node")
        client.wait_for_nodes("driver", "recorder")
        self._steering = Steering(client, self._profile)
        self._steps = Polled(client.node, Step, "pave/step", graph.RELIABLE)
        memory_mb = defaultdict(list)
        episodes = math.ceil(seconds / EPISODE_S)
        for _ in track(range(episodes), "Episodes", episodes):
            self._episode(seconds / episodes)
            for name in NODES:
                memory_mb[name].append(round(processes.memory_mb(name), 1))
        self._commands = Polled(client.node, JointState, robot.COMMAND_TOPIC, graph.RELIABLE)
        rng = np.random.default_rng(0)
        stops_ns = [self._stop((-1) ** i, 0.4 + rng.random() / 10) for i in track(range(stops), "Stops", stops)]
        gaps = self._freezes(freezes) if freezes else {}
        jitter = Spread.of(self._began_jitter_ns)
        return ControlTiming(
            ratio=round(baseline_jitter.p99_ms / max(jitter.p99_ms, 0.01), 2),
            tick_ms=round(self._profile.period_ns / 1e6, 2),
            stop=Spread.of([each for each in stops_ns if each is not None]),
            jitter=jitter,
            sent_jitter=Spread.of(self._sent_jitter_ns),
            messages=self._messages,
            lost=self._lost,
            unasked_stops=self._unasked,
            baseline_jitter=baseline_jitter,
            baseline_lost=baseline_lost,
            memory_mb=memory_mb,
            freezes=gaps,
        )

    def _freezes(self, count: int) -> dict[str, Gaps]:
        """Freeze each node beside the controller `count` times, in recorded episodes in which the robot holds still."""
        freezer = Freezer(self._client, self.processes)
        for name in FROZEN_NODES:
            if name not in NODES:
                self.processes.start(name, f"nodes.{name}_node")
        self._client.wait_for_nodes(*FROZEN_NODES)
        gaps = {}
        for name in track(FROZEN_NODES, "Freezes", len(FROZEN_NODES)):
            tally = Tally()
            while tally.freezes < count:
                episode_id = self._begin()
                freezer.freeze(name, min(count - tally.freezes, _FREEZES_PER_EPISODE), tally)
                self._finish(episode_id)
            gaps[name] = tally.summary(self._profile.period_ns)
        return gaps

    def _episode(self, seconds: float) -> None:
        episode_id = self._begin()
        began_ns = list[int]()
        sent_ns = list[int]()
        sway = np.array([0.03, 0.03, 0.02, 0.1, 0.1, 0.1, 0] * 2)

        def path(time_s: float) -> Floats:
            for taken in self._steps.take():
                if taken.message.episode_id == episode_id and not taken.message.held:
                    began_ns.append(stamp_ns(taken.message))
                    sent_ns.append(taken.sent_ns)
            return np.asarray(sway * math.sin(2 * math.pi * math.ceil(seconds / 2) * time_s / seconds))

        self._follow(Form.TOOL, path, seconds)
        self._finish(episode_id)
        self._began_jitter_ns += self._jitter_ns(began_ns)
        self._sent_jitter_ns += self._jitter_ns(sent_ns)

    def _stop(self, direction: int, after_s: float) -> int | None:
        """Stop a moving wrist, and return the time in ns until its command held.

        Return None if the command never held, or if the episode had an unasked stop.
        """
        client = self._client
        episode_id = self._begin()
        self._follow(Form.JOINT, lambda time_s: np.eye(16)[_WRIST] * direction * _WRIST_RAD_S * time_s, after_s)
        before = list(self._commands.take())[-1:]
        asked_ns = time.time_ns()
        client.call("stop", cause="the benchmark")
        client.pause(0.25)
        commands = [(ns, direction * command.position[_WRIST]) for command, ns, *_ in (*before, *self._commands.take())]
        held_ns = next((ns for (_, old), (ns, new) in pairwise(commands) if ns > asked_ns and new <= old), None)
        return held_ns - asked_ns if self._finish(episode_id) and held_ns else None

    def _begin(self) -> str:
        self.processes.check()
        self._client.insist("arm")
        episode_id = self._client.insist("start_episode", kind="demonstration", instruction="sway").episode_id
        return str(episode_id)

    def _follow(self, form: Form, path: Callable[[float], Floats], seconds: float) -> None:
        self._client.call("take_over")
        started_s = time.monotonic()
        while (time_s := time.monotonic() - started_s) < seconds:
            self._steering.send(form, path(time_s))
            time.sleep(0.01)

    def _finish(self, episode_id: str) -> bool:
        """End the episode, count its bag's messages and delete the bag. Return whether it had no unasked stop."""
        client = self._client
        with suppress(Refused):
            client.call("end_episode", outcome="success")
        client.call("reset")
        pattern = f"*_{episode_id[:8]}/{CHECKSUMS}"
        client.wait("the bag", lambda: any(self._bags.glob(pattern)))
        messages, lost = _count(next(self._bags.glob(pattern)).parent)
        self._messages += messages
        self._lost += lost
        stop = client.stop_of(episode_id)
        if stop is None or stop.cause == "the benchmark":
            return True
        self._unasked.append(stop.cause)
        return False

    def _jitter_ns(self, ticks_ns: list[int]) -> list[int]:
        return [abs(later - earlier - self._profile.period_ns) for earlier, later in pairwise(ticks_ns)]


def _need_empty_domain(client: Client) -> None:
    """Raise `PaveError` if another node runs in this ROS domain.

    Another stack would hear the benchmark's requests to arm, and its messages would spoil the counts.
    """
    client.pause(_DISCOVERY_S)
    others = client.node.get_node_names()
    others.remove(client.node.get_name())
    # A leading underscore marks ROS's own tools, such as the daemon of `ros2`.
    others = [name for name in others if not name.startswith("_")]
    if others:
        raise PaveError(f"the node {others[0]} runs in this ROS domain; end it, or give another --domain")


def _count(bag: Path) -> tuple[int, int]:
    """Return how many of the robot's messages a bag holds, and how many are missing between them. Delete the bag."""
    numbers: dict[int, set[int]] = {}
    with only_mcap(bag).open("rb") as file:
        for record in Scan(file):
            if isinstance(record, records.Channel) and record.topic.startswith("/bench/"):
                numbers[record.id] = set()
            elif isinstance(record, records.Message) and record.channel_id in numbers:
                numbers[record.channel_id].add(robot.number_of(record.data))
    shutil.rmtree(bag)
    held = sum(map(len, numbers.values()))
    return held, sum(max(each) - min(each) + 1 for each in numbers.values()) - held
