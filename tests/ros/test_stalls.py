"""No other process can make the control path wait, and the timeouts that PAVE ships hold through the real nodes."""

import fcntl
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from pave_control.teleop.takeover import Form
from pave_core.messages.values import ChunkRequest
from pave_core.observation import stamp_ns
from pave_core.profile import load_profile
from pave_core.system import transport
from pave_msgs.msg import Step
from pave_nodes.clients.client import Refused
from pave_nodes.clients.steering import Steering
from pave_nodes.ros import graph
from pave_nodes.ros.polling import Polled

MS = 1_000_000
PROFILE = load_profile("s1_demo")
USERS_PROFILES = """<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles"><profiles>
  <transport_descriptors>
    <transport_descriptor><transport_id>memory</transport_id><type>SHM</type></transport_descriptor>
    <transport_descriptor>
      <transport_id>cable</transport_id><type>UDPv4</type>
      <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="users" is_default_profile="true"><rtps>
    <useBuiltinTransports>false</useBuiltinTransports>
    <userTransports><transport_id>memory</transport_id><transport_id>cable</transport_id></userTransports>
  </rtps></participant>
</profiles></dds>"""
OTHER_PROGRAM = """
import os, rclpy
from rclpy.wait_for_message import wait_for_message
from pave_core.system.transport import shared_queues
from pave_msgs.msg import Step
rclpy.init()
node = rclpy.create_node("other")
heard, _ = wait_for_message(Step, node, "pave/step", time_to_wait=60)
print(heard, bool(shared_queues(os.getpid())))
node.destroy_node()
rclpy.shutdown()
"""


def udp_addresses(pid):
    """The addresses to which a process's UDP sockets are bound."""
    sockets = {str(path.readlink()) for path in Path(f"/proc/{pid}/fd").iterdir() if path.exists()}
    rows = [line.split() for line in Path("/proc/net/udp").read_text().splitlines()[1:]]
    own = [row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in sockets]
    return {".".join(map(str, bytes.fromhex(address)[::-1])) for address in own}


def test_no_node_shares_memory_or_leaves_loopback_and_other_programs_still_hear_them(stack, pad):
    stack.launch(teleop="gamepad", policy="local", console="127.0.0.1:0")
    stack.ready().insist("arm")
    assert set(stack.processes) == {"controller", "driver", "recorder", "operator", "policy", "console", "twin"}
    for name, process in stack.processes.items():
        assert not transport.shared_queues(process.pid), name
        assert udp_addresses(process.pid) == {"127.0.0.1"}, name
    other = subprocess.run([sys.executable, "-c", OTHER_PROGRAM], capture_output=True, text=True, timeout=120)
    assert other.stdout.split() == ["True", "True"], other.stderr


def test_the_users_own_profiles_keep_their_interfaces_and_lose_shared_memory(stack):
    profiles = stack.folder / "users.xml"
    profiles.write_text(USERS_PROFILES)
    stack.launch(sim="false", start=False)
    # The file alone now keeps this node on loopback.
    stack.environment |= {
        transport.PROFILES_VARIABLE: str(profiles),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "ROS_LOCALHOST_ONLY": "",
    }
    stack.add("nodes", only="controller")
    stack.ready()
    pid = stack.processes["controller"].pid
    assert not transport.shared_queues(pid)
    assert udp_addresses(pid) == {"127.0.0.1", "239.255.0.1"}


def test_a_log_that_nobody_reads_holds_up_neither_the_controller_nor_the_driver(stack):
    reader, writer = os.pipe()
    with open(reader, "rb"), open(writer, "wb", buffering=0) as full_pipe:  # noqa: PTH123
        full_pipe.write(bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
        stack.outputs = {"controller": full_pipe, "driver": full_pipe}
        client = stack.launch()
        stack.ready().insist("arm")
        client.call("twin/spoil", fault="other_owner")
        assert stack.logged_stop("", "control rights").source == "driver"
        client.call("twin/spoil")
        client.call("reset")
        client.insist("arm")
        assert set(stack.interrupt().values()) == {0}


class Timeline:
    """Bounds are in the nodes' own stamps and ticks, so they hold however slow the computer is."""

    def __init__(self, stack):
        self._stack = stack
        self._steps = Polled(stack.node, Step, "pave/step", graph.RELIABLE)

    def until_stop(self, episode_id, words):
        """The stop's event, and the episode's steps before it."""
        client = self._stack.client
        self._stack.logged_stop(episode_id, words)
        client.wait("the stop's event", lambda: client.stop_of(episode_id))
        stop = client.stop_of(episode_id)
        assert words in stop.cause
        steps = [taken.message for taken in self._steps.take()]
        return stop, [step for step in steps if step.episode_id == episode_id and not step.stopped]


@pytest.fixture
def timeline(stack):
    return Timeline(stack)


def test_the_shipped_timeouts_stop_the_robot_neither_early_nor_late(stack, timeline):
    client = stack.launch(shipped_timeouts=True, camera_rate_hz=2)
    steering = Steering(client, PROFILE)
    stack.ready()

    def begin():
        client.call("reset")
        client.insist("arm")
        episode_id = client.insist("start_episode", kind="demonstration", instruction="tidy up").episode_id
        client.let_pass(300 * MS)
        return episode_id

    # The operator's input may be 100 ms old.
    episode_id = begin()
    client.call("take_over")
    sent_ns = graph.now_ns(stack.node)
    steering.send(Form.RATE, np.zeros(14), sent_ns)
    stop, steps = timeline.until_stop(episode_id, "the operator's input is older than 100 ms")
    pressed_ns = stamp_ns(next(event for event in client.events if event.kind == "takeover"))
    assert stamp_ns(stop) - pressed_ns >= 99 * MS
    assert stamp_ns(steps[-1]) - sent_ns <= 101 * MS

    # A node may be silent for 500 ms, from the tick at which the controller last heard it.
    for name in ("recorder", "driver"):
        episode_id = begin()
        stack.processes[name].send_signal(signal.SIGSTOP)
        client.pause(0.05)
        frozen_ns = graph.now_ns(stack.node)
        stop, steps = timeline.until_stop(episode_id, f"the {name} has gone silent")
        assert stamp_ns(stop) - stamp_ns(client.statuses[name]) >= 499 * MS
        later_ns = [stamp_ns(step) for step in steps if stamp_ns(step) > frozen_ns]
        assert all(each - later_ns[1] <= 501 * MS for each in later_ns[1:])
        stack.processes[name].send_signal(signal.SIGCONT)

    # A step outlives its tick by 200 ms, and the driver then holds the robot by itself.
    episode_id = begin()
    stack.processes["controller"].send_signal(signal.SIGSTOP)
    stop, steps = timeline.until_stop(episode_id, "steps ceased")
    assert stop.origin == "driver"
    assert steps[-1].expiry_ns - stamp_ns(steps[-1]) == PROFILE.period_ns + 200 * MS
    assert stamp_ns(stop) >= steps[-1].expiry_ns - MS


@pytest.mark.parametrize(
    ("topic", "age_ms"),
    [("/astribot_arm_right/joint_space_states", 100), (PROFILE.cameras["head"].topic, 200)],
    ids=["joints", "camera"],
)
def test_a_stream_that_ceases_stops_the_robot_within_its_shipped_age(stack, timeline, topic, age_ms):
    client = stack.launch(shipped_age=topic)
    stack.ready()

    started = []

    def begin():
        """On a busy computer the twin itself can be late by that much, and stop the robot before the episode."""
        client.pause(0.1)
        with suppress(Refused):
            client.call("reset")
            client.call("arm")
            started.append(client.call("start_episode", kind="demonstration", instruction="tidy up").episode_id)
        return started

    client.wait("an episode", begin)
    client.call("twin/spoil", fault="drop", topic=topic)
    stale_ns = graph.now_ns(stack.node) + age_ms * MS
    _, steps = timeline.until_stop(started[0], f"{topic}: the newest message is older than {age_ms} ms")
    # One tick may have looked at the stream just before that time, and been stamped after it.
    assert len([step for step in steps if stamp_ns(step) > stale_ns]) <= 1


def test_a_policy_that_hangs_stops_the_robot_at_the_shipped_inference_timeout(stack, timeline, bundle, crawl):
    client = stack.launch(bundle, limits=crawl | {"inference_timeout_ms": PROFILE.limits.inference_timeout_ms})
    asked_ns = {}

    def on_request(request):
        if request.episode_id:  # The probes of the policy's latency have none, and their own numbers.
            asked_ns[request.chunk_id] = request.stamp_ns

    graph.subscribe_records(stack.node, ChunkRequest, on_request)
    episode_id = stack.begin()
    client.wait("a step of the policy", lambda: client.step.episode_id == episode_id and not client.step.held)
    stack.processes["policy"].send_signal(signal.SIGSTOP)
    stop, steps = timeline.until_stop(episode_id, "no usable chunk came within 1000 ms")
    stack.processes["policy"].send_signal(signal.SIGCONT)
    unanswered = 1 + max(step.chunk_id for step in steps if not step.held)
    client.wait("the request", lambda: unanswered in asked_ns)
    assert stamp_ns(stop) - asked_ns[unanswered] >= 999 * MS
    assert len([step for step in steps if step.held and stamp_ns(step) - asked_ns[unanswered] > 1001 * MS]) <= 1
