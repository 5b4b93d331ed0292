"""Nodes are killed and frozen, streams spoilt and the disk filled, in mid-episode.

Each time the twin comes to rest, the cause is in the safety log, and the bag converts with the right masks.
"""

import shutil
import signal
import subprocess
from collections import deque
from pathlib import Path

import numpy as np
import pytest

from pave_control.teleop import gamepad
from pave_msgs.msg import Chunk, Step
from pave_nodes.clients.client import Refused

PATIENCE_MS = 1000
HORIZON = 3
CAMERA = "/astribot_camera/left_wrist_rgbd/color_compress/compressed"
JOINTS = "/astribot_arm_right/joint_space_states"
CODES = "/astribot_error_code/control_driver"
COMMANDS = "/astribot_arm_left/joint_space_command"


def under_way(stack, frames=8):
    episode_id, seen = stack.begin(), set()

    def enough():
        if stack.client.step.episode_id == episode_id and not stack.client.step.held:
            seen.add(stack.client.step.sequence)
        return len(seen) >= frames

    stack.moves()
    stack.client.wait("frames", enough)
    return episode_id


def check_masks(episode, known_outcome=False):
    """Nothing follows the stop, what was recorded long before it trains prediction, and no return is made up."""
    valid, length = np.array(episode.valid), len(episode.valid)
    assert episode.facts["outcome"] == ("failure" if known_outcome else "unknown")
    assert all(frame >= length or not valid[frame:].any() for kind, frame in episode.events if kind == "stop")
    assert valid[:3].all()
    segment = episode.segment + [-1] * HORIZON
    assert episode.local_mask == [valid[t] and segment[t] == segment[t + 2] for t in range(length)]
    whole = [valid[t] and segment[t] == segment[t + HORIZON - 1] for t in range(length)]
    assert episode.chunk_mask == [known_outcome and each for each in whole]
    assert episode.value_mask == [known_outcome and each for each in valid]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_each_node_is_lost_in_mid_episode(stack, bundle, crawl, pad, how):
    client = stack.launch(bundle, patience_ms=PATIENCE_MS, limits=crawl, teleop="gamepad")
    episodes = {}
    for name in ("operator", "policy", "recorder", "driver", "controller"):
        episode_id = episodes[name] = under_way(stack)
        stack.processes[name].send_signal(how)
        stop = stack.logged_stop(episode_id, "steps ceased" if name == "controller" else f"the {name} has gone silent")
        assert (stop.source, stop.policy_id) == (
            name.replace("controller", "driver"),
            client.statuses["policy"].policy_id,
        )
        at_rest = stack.rests()
        if name in ("operator", "policy"):
            client.call("reset", caused_by="other")
            with pytest.raises(Refused, match=f"the {name} is not running"):
                client.call("arm")
            client.call("stop")
        if how == signal.SIGKILL:
            stack.restart(name)
        else:
            stack.processes[name].send_signal(signal.SIGCONT)
        if name == "controller":
            stack.logged_stop(episode_id, "ended while the robot was armed" if how == signal.SIGKILL else "missed its")
        client.pause(1)
        with pytest.raises(Refused, match="the robot is stopped"):
            client.call("arm")
        stack.is_at(at_rest)
    client.call("reset", caused_by="other")
    assert set(stack.interrupt().values()) == {0}

    converted = stack.convert(HORIZON)
    for name, episode_id in episodes.items():
        check_masks(episode := converted[episode_id])
        assert episode.facts["ended"] != (how == signal.SIGKILL and name in ("recorder", "controller"))
    assert "stop by the driver" in converted[episodes["driver"]].invalid_reason[-1]
    recovered = any("recovered" in note for note in converted[episodes["recorder"]].notes)
    assert recovered == (how == signal.SIGKILL)


@pytest.mark.parametrize(
    "faults",
    [
        [(fault, CAMERA, CAMERA) for fault in ("drop", "delay", "corrupt")]
        + [(fault, JOINTS, JOINTS) for fault in ("drop", "delay", "corrupt")],
        [(fault, CODES, "could hide a fault") for fault in ("drop", "delay", "corrupt")]
        + [(fault, COMMANDS, "tracking error: astribot_arm_left") for fault in ("drop", "delay", "corrupt")]
        + [("drift", "", "astribot_head_joint_1 is at"), ("roll", "", "the chassis has moved")],
    ],
    ids=["sensors", "codes, commands and posture"],
)
def test_each_of_the_robots_streams_is_spoilt(stack, bundle, crawl, faults):
    # With stale joints, a tight limit would be the first to trip.
    tight = {"tracking_error_rad": 0.04} if any(topic == COMMANDS for _, topic, _ in faults) else {}
    client = stack.launch(bundle, patience_ms=PATIENCE_MS, limits=crawl | tight)
    episodes = []
    for fault, topic, words in faults:
        episodes.append(under_way(stack, frames=18 if fault == "corrupt" else 8))
        client.call("twin/spoil", fault=fault, topic=topic, amount=0.2 if not topic else 20.0)
        stack.logged_stop(episodes[-1], words)
        stack.rests()
        client.call("twin/spoil")
        client.call("reset", caused_by="policy" if fault == "delay" else "other")
    stack.interrupt()
    converted = stack.convert(HORIZON)
    for (fault, topic, _), episode_id in zip(faults, episodes, strict=True):
        check_masks(converted[episode_id], known_outcome=fault == "delay")
        # The policy may be the first to meet a corrupt image, before any frame has.
        if (fault, topic) != ("corrupt", CAMERA):
            assert converted[episode_id].valid[-1] == (topic in (COMMANDS, ""))


class Relay:
    """Stands between a topic and one node that listens to it."""

    def __init__(self, stack, kind, topic, listener, corrupt):
        self.fault, self._corrupt, self._held = "", corrupt, deque()
        stack.extra_words[listener] = "-r", f"/{topic}:=/relayed/{topic}"
        self._publisher = stack.node.create_publisher(kind, f"/relayed/{topic}", 100)
        stack.node.create_subscription(kind, topic, self._pass, 100)

    def _pass(self, message):
        if self.fault == "corrupt":
            self._corrupt(message)
        if self.fault != "drop":
            self._held.append(message)
        while self._held and self.fault != "delay":
            self._publisher.publish(self._held.popleft())


def test_steps_chunks_and_the_operators_input_are_spoilt(stack, bundle, crawl, pad):
    def poison(values):
        values[:1] = type(values)("d", [float("nan")])

    steps = Relay(stack, Step, "pave/step", "driver", lambda step: poison(step.joint_target))
    chunks = Relay(stack, Chunk, "pave/chunk", "controller", lambda chunk: poison(chunk.actions))
    client = stack.launch(bundle, patience_ms=PATIENCE_MS, limits=crawl, teleop="gamepad")
    episodes = []
    for relay, late, damaged in ((steps, "steps ceased", "finite numbers"), (chunks, "no usable chunk", "not finite")):
        for fault in ("drop", "delay", "corrupt"):
            episodes.append(under_way(stack, frames=18 if fault == "corrupt" else 8))
            relay.fault = fault
            stack.logged_stop(episodes[-1], damaged if fault == "corrupt" else late)
            at_rest = stack.rests()
            relay.fault = ""  # What was delayed arrives now, and must move nothing.
            client.pause(0.5)
            stack.is_at(at_rest)
            client.call("reset", caused_by="other")

    corrections = []
    for fault, words in (("drop", "gamepad is silent"), ("delay", "older than"), ("corrupt", "an axis is not")):
        corrections.append(under_way(stack))
        pad.hold(gamepad.LB)
        pad.axes[3] = 1
        client.wait("the takeover", lambda: client.step.source == "correction")
        client.let_pass(600_000_000)
        pad.axes[0], pad.late_s = float("nan") if fault == "corrupt" else 0, 5 * (fault == "delay")
        if fault == "drop":
            pad.timer.cancel()
        stop = stack.logged_stop(corrections[-1], "")
        assert stop.source == "operator"
        assert words in stop.cause or (fault == "drop" and "older than" in stop.cause)
        stack.rests()
        pad.axes, pad.down, pad.late_s = [0] * 6, set(), 0
        pad.timer.reset()
        client.call("reset", caused_by="other")
    stack.interrupt()

    converted = stack.convert(HORIZON)
    for episode_id in episodes:
        check_masks(converted[episode_id])
    for episode in map(converted.get, corrections):
        trained = {source for source, chunk in zip(episode.source, episode.chunk_mask, strict=True) if chunk}
        assert (trained, any(episode.value_mask)) == ({"correction"}, False)


def test_no_rollout_starts_while_the_policys_chunks_miss_the_recorder(stack, bundle, crawl):
    chunks = Relay(stack, Chunk, "pave/chunk", "recorder", None)
    chunks.fault = "drop"
    client = stack.launch(bundle, patience_ms=PATIENCE_MS, limits=crawl)
    instruction = stack.ready().insist("twin/reset", seed=0).instruction
    client.insist("arm")
    stack.refuses(
        "start_episode", "the recorder has not heard from the policy", for_s=4, kind="rollout", instruction=instruction
    )
    chunks.fault = ""
    under_way(stack, frames=1)


def test_a_write_error_is_a_logged_stop_and_earlier_bags_stay_whole(stack, bundle, crawl):
    stack.wrappers["recorder"] = shutil.which("prlimit"), "--fsize=1500000"
    client = stack.launch(bundle, patience_ms=PATIENCE_MS, limits=crawl)
    earlier = under_way(stack, frames=1)
    client.call("end_episode", outcome="success")
    stack.closed_bags(1)
    cut = under_way(stack)
    assert stack.logged_stop(cut, "cannot be written").source == "recorder"
    stack.rests()
    client.call("reset", caused_by="other")
    stack.interrupt()
    assert "cut, so the outcome is unknown" in stack.pave("bag", "recover", stack.bags).stdout
    converted = stack.convert(HORIZON)
    assert (converted[earlier].facts["outcome"], all(converted[earlier].valid)) == ("success", True)
    check_masks(converted[cut])


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 40 MB, mounted in a namespace of its own."""
    script = 'mount -t tmpfs -o size=40m tmpfs "$0" && echo mounted && read line'
    (point := tmp_path / "disk").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "-Urm", "sh", "-c", script, point], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system allows no user namespace; the test of a write error covers the recorder")
        yield Path(f"/proc/{holder.pid}/root{point}")


def test_a_full_disk_stops_the_robot_blocks_the_next_start_and_is_still_logged(small_disk, stack, bundle, crawl):
    stack.bags, stack.state = small_disk / "bags", small_disk / "state"
    client = stack.launch(bundle, patience_ms=PATIENCE_MS, limits=crawl)
    episode_id = under_way(stack)
    with pytest.raises(OSError, match="No space left"):
        (small_disk / "filler").write_bytes(bytes(50_000_000))
    assert str(stack.bags) in stack.logged_stop(episode_id, "the recorder says").cause
    stack.rests()
    assert "the recorder says" in (stack.state / "latch.json").read_text()
    client.call("reset", caused_by="other")
    client.insist("arm")
    stack.refuses(
        "start_episode", "the disk has less than 10 MB free", for_s=1, kind="demonstration", instruction="tidy up"
    )
    (small_disk / "filler").unlink()
    stack.interrupt()
    assert stack.pave("bag", "recover", stack.bags).returncode == 0
    stack.bags = shutil.copytree(stack.bags, stack.folder / "bags")
    check_masks(stack.convert(HORIZON)[episode_id])
