"""The stack as it is launched for hardware: the SDK's driver against a fake, commissioning, and other robots."""

import json
import os
import signal
from array import array
from pathlib import Path

import numpy as np
import pytest
import yaml
from astribot_msgs.srv import RawRequest
from sensor_msgs.msg import CompressedImage, JointState
from std_msgs.msg import Float64MultiArray

from pave_control.safety.commissioning import Commissioning, check_names
from pave_control.teleop import gamepad
from pave_control.teleop.takeover import Form
from pave_core.io.files import read_json, write_json
from pave_core.policy import Policy
from pave_core.profile import load_profile
from pave_core.robots import s1
from pave_core.sensing.images import encode_jpeg
from pave_msgs import srv
from pave_msgs.msg import Button
from pave_nodes.clients.client import Refused
from pave_nodes.clients.steering import Steering
from pave_nodes.drivers.sdk import SdkProcess
from pave_nodes.ros import graph

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/generic_robot.yaml"


def sdk_calls(stack):
    return [line.split(" ", 1) for line in (stack.folder / "calls").read_text().splitlines()]


def nudge(stack):
    """Turn the left wrist a little, and wait until the twin has."""
    steering, target = Steering(stack.client, load_profile("s1")), stack.joints() + np.eye(16)[6] * 0.05
    timer = stack.every(0.03, lambda: steering.send(Form.JOINT, target))
    stack.client.call("take_over", absolute=True)
    stack.moves(0.04)
    stack.client.call("release")
    timer.cancel()


def test_an_sdk_that_ends_with_commands_unread_still_gives_its_reason(tmp_path, monkeypatch):
    (tmp_path / "astribot_sdk").mkdir()
    (tmp_path / "astribot_sdk/__init__.py").write_text("raise RuntimeError('a broken install')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    sdk = SdkProcess(rate_hz=100)
    sdk.ask()
    os.waitid(os.P_PID, sdk.pid, os.WEXITED | os.WNOWAIT)
    assert "a broken install" in sdk.failure()
    sdk.end()


def test_the_sdk_is_made_only_on_an_arm_request_and_none_of_its_hazards_gets_through(stack, hardware):
    client = hardware(patience_ms=2500)

    def made():
        return [int(pid) for pid, call in sdk_calls(stack) if call == "constructed S1 False"]

    def rearm():
        count = len(made())
        client.pause(0.5)
        assert len(made()) == count
        client.call("reset")
        client.insist("arm")
        nudge(stack)
        assert len(made()) == count + 1

    client.call("twin/spoil", fault="other_owner")
    stack.driver_warns("pave_twin holds")
    stack.refuses("arm", "pave_twin holds the robot's control rights", for_s=3)
    assert not sdk_calls(stack)
    client.call("twin/spoil")
    stack.driver_warns("")
    (stack.folder / "late owner").touch()  # One that appears after the driver has looked.
    with pytest.raises(Refused, match="another program holds"):
        client.call("arm")
    assert [call for _, call in sdk_calls(stack)] == ["constructed S1 False"]
    (stack.folder / "late owner").unlink()
    rearm()
    client.call("reset")
    client.call("arm")
    assert len(made()) == 2

    rival = stack.node.create_client(RawRequest, s1.CONTROL_RIGHTS_SERVICE)
    client.wait("the SDK's service", rival.service_is_ready)
    client.pause(0.5)
    rival.call_async(RawRequest.Request())
    stack.logged_stop("", "the SDK does not have the robot's control rights")
    stack.node.destroy_client(rival)
    rearm()

    client.call("twin/spoil", fault="drop", topic="/astribot_error_code/control_driver")
    stack.logged_stop("", "the SDK ended by itself with status 0")
    client.call("twin/spoil")
    rearm()

    os.kill(made()[-1], signal.SIGSTOP)
    stack.logged_stop("", "the SDK has not answered")
    rearm()

    client.call("twin/spoil", fault="e_stop")
    stack.moves(0.1)
    client.call("twin/spoil")
    sunk = stack.rests()
    client.call("reset")
    (stack.folder / "stale target").touch()
    with pytest.raises(Refused, match="the SDK's own target"):
        client.insist("arm", patience_s=0)
    (stack.folder / "stale target").unlink()
    client.insist("arm")
    held = stack.rests()
    stack.is_at(sunk, within_rad=0.02)
    # The grippers count from 0 to 100, and the fingers still sway by 0.03 of that as the arms come to rest.
    np.testing.assert_allclose(held[[7, 15]], sunk[[7, 15]], atol=1)
    assert len(made()) == 7

    assert set(stack.interrupt().values()) == {0}
    assert not [pid for pid in made() if Path(f"/proc/{pid}").exists()]
    assert [call for _, call in sdk_calls(stack) if call.startswith(("HAZARD", "let go"))] == ["let go"]


def test_a_policy_drives_hardware_only_after_commissioning(stack, hardware, bundle, copy_bundle, pad):
    client = hardware(copy_bundle("real", lineage={"platforms": ["hardware"]}), teleop="gamepad", patience_ms=2500)
    facts = {"kind": "rollout", "instruction": Policy(bundle).manifest.lineage.instructions[0]}
    client.insist("arm")
    stack.refuses("start_episode", "no commissioning record", for_s=1, **facts)

    unpressed, unheeded = [], []

    def operator():
        """Does what the command last asked for."""
        words = (stack.folder / "err").read_text().strip().rpartition("\n")[2]
        if words.startswith("Hold") and not pad.down:
            unpressed.append(stack.client.step.held)
        pad.down = {gamepad.RIGHT} if words.startswith("Hold") and len(unpressed) % 5 == 0 else pad.down
        # The command takes no press that began before it listened.
        unheeded[:] = (
            [*unheeded, words] if words.startswith("Hold") and pad.down and client.step.source == "none" else []
        )
        if len(unheeded) > 50 or words.startswith(
            ("Did", "Is that", "What did", "Reset and", "An arm will move, and the")
        ):
            pad.down = set()
        if words.startswith(("Unplug", "The link is lost")):
            client.clients["twin/spoil"].call_async(srv.SpoilTwin.Request(fault="lost_link" * ("Unplug" in words)))

    (stack.folder / "err").touch()
    bystander = stack.node.create_publisher(Button, graph.BUTTON_TOPIC, 1)
    stack.every(0.05, lambda: bystander.publish(Button(device="an open page")))
    stack.every(0.1, operator)
    done = stack.pave("commission", answers="n\n")
    assert "astribot_gripper_left_joint_1: its polarity" in done.stderr
    assert all(unpressed)
    stack.logged_stop("", "commissioning: astribot_gripper_left_joint_1: its polarity")
    client.call("reset")
    client.insist("arm")
    with pytest.raises(Refused, match="'astribot_gripper_left_joint_1' has not passed"):
        client.call("start_episode", **facts)

    pad.down = set()
    ways_of_stopping = "They stayed.\ny\n" + "y\nThey stayed.\ny\n" + "y\ny\nThey stayed.\ny\n"
    done = stack.pave("commission", "--operator", "Operator 1", "--json", answers="y\n" * 4 + ways_of_stopping)
    assert done.returncode == 0, done.stderr
    assert "astribot_arm_left_joint_1" not in done.stderr
    checks = json.loads(done.stdout)["checks"]
    assert checks["astribot_arm_right_joint_4"]["measured"]["gain"] == pytest.approx(1, abs=0.15)
    assert checks["killed driver"]["measured"]["speed_rad_s"] >= 0.05
    assert (checks["lost link"]["note"], checks["stop"]["operator"]) == ("They stayed.", "Operator 1")

    assert stack.processes["driver"].wait(10) == -signal.SIGKILL
    stack.logged_stop("", "the driver has gone silent")
    stack.restart("driver")
    client.call("reset")
    client.insist("arm")
    episode_id = client.insist("start_episode", **facts).episode_id
    stack.moves()
    assert client.episodes[episode_id].platform == "hardware"


def keep_enabling(stack, pad):
    def press_until_it_counts():
        """The command takes no press that began before it listened."""
        if stack.client.step.source == "none":
            pad.down = set() if pad.down else {gamepad.RIGHT}

    stack.every(2, press_until_it_counts)


def mark_every_check_passed(stack):
    path = stack.state / "commissioning.json"
    record = read_json(Commissioning, path)
    passed = record.checks["astribot_arm_left_joint_1"].model_copy(update={"passed": True})
    all_passed = dict.fromkeys(check_names(load_profile("s1")), passed)
    write_json(path, record.model_copy(update={"checks": all_passed}))


def test_commissioning_fails_a_lag_that_repeats_and_passes_one_late_swing(stack, pad):
    client = stack.launch(teleop="gamepad")
    stack.ready().insist("arm")
    client.call("twin/spoil", fault="delay", topic="/astribot_arm_left/joint_space_command", amount=0.2)
    keep_enabling(stack, pad)
    assert "astribot_arm_left_joint_1: it lags by" in stack.pave("commission").stderr

    def mend_after_the_first_swing():
        if "twice more" in (stack.folder / "err").read_text():
            client.clients["twin/spoil"].call_async(srv.SpoilTwin.Request())

    mark_every_check_passed(stack)
    client.call("reset")
    client.insist("arm")
    (stack.folder / "err").write_text("")
    stack.every(0.05, mend_after_the_first_swing)
    done = stack.pave("commission", "--again", "astribot_arm_left_joint_1")
    assert "twice more" in done.stderr
    assert done.returncode == 0, done.stderr
    # The command has let go of the robot, so its end is no cause for a stop.
    client.let_pass(100_000_000)
    assert client.step.source == "none"
    stops = [entry.cause for entry in stack.log() if entry.kind == "stop"]
    assert [cause.partition(" lags by")[0] for cause in stops] == ["commissioning: astribot_arm_left_joint_1: it"]


def test_commissioning_finds_a_deaf_arm_and_the_twin_does_not_pass_for_hardware(stack, pad):
    client = stack.launch(teleop="gamepad")
    stack.ready().insist("arm")
    client.call("twin/spoil", fault="drop", topic="/astribot_arm_left/joint_space_command")
    keep_enabling(stack, pad)
    assert "astribot_arm_left_joint_1: it moved" in stack.pave("commission").stderr

    mark_every_check_passed(stack)
    client.call("reset")
    client.insist("arm")
    done = stack.pave("commission", "--again", "stop", answers="They stayed.\ny\n")
    assert "stop: astribot_arm_left_joint_1 did not move, so it was not interrupted" in done.stderr
    assert not [entry for entry in stack.log() if "a stop in motion" in entry.cause]
    stack.interrupt()
    stack.add("nodes", sim="false")
    stack.start("twin")
    stack.ready().call("reset")
    stack.refuses("arm", "the twin is running, but the platform is hardware", for_s=6)


@pytest.mark.parametrize("kind", ["joint_state", "position_controller"])
def test_another_robot_follows_a_leaders_joints(stack, pad, kind):
    settings, names = yaml.safe_load(EXAMPLE.read_text()), ["gripper", "wrist", "elbow", "shoulder"]
    settings["driver"] |= {"kind": kind, "commands": [{"topic": "/commands", "names": names}]}
    (robot := stack.folder / "generic.yaml").write_text(yaml.safe_dump(settings))
    state, leader = (
        JointState(name=names, position=[0.04, 0.0, 0.5, 0.0]),
        JointState(name=names, position=[0.04, 1.0, 1.0, 1.0]),
    )
    image = CompressedImage(format="jpeg", data=array("B", encode_jpeg(np.zeros((16, 16, 3), np.uint8))))
    for topic, message in (
        ("/joint_states", state),
        ("pave/operator/joints", leader),
        ("/camera/image_raw/compressed", image),
    ):
        publisher = stack.node.create_publisher(type(message), topic, 1)
        stack.every(0.03, lambda publisher=publisher, message=message: publisher.publish(message))
    commands = []

    def obey(command):
        state.position = command.position if kind == "joint_state" else command.data
        commands.append(state.position[2])

    stack.node.create_subscription(JointState if kind == "joint_state" else Float64MultiArray, "/commands", obey, 100)
    client = stack.launch(robot=robot, sim="false", teleop="joints")
    stack.ready().insist("arm")
    episode_id = client.insist("start_episode", kind="demonstration", instruction="reach").episode_id
    pad.hold(gamepad.LB)
    client.wait("the takeover", lambda: not client.step.held)
    leader.position = [0.0, -9.0, 1.3, 1.0]
    client.wait("the robot to follow", lambda: np.allclose(state.position, [0, -1.5, 0.8, 0], atol=1e-3))
    assert len({elbow for elbow in commands if 0.5 < elbow < 0.79}) > 60
    client.call("end_episode", outcome="success")
    stack.closed_bags(1)
    episode = stack.convert()[episode_id]
    assert all(episode.valid)
    assert (episode.action_asked[-1][2], episode.action[-1][2]) == pytest.approx((-10, -1.5))


def test_the_benchmark_measures_a_stack_under_load(stack):
    done = stack.pave("bench", "control", "--seconds", 2, "--stops", 3, "--freezes", 2, "--json")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["ratio"] == pytest.approx(result["baseline_jitter"]["p99_ms"] / result["jitter"]["p99_ms"], abs=0.01)
    assert result["messages"] > 3000
    assert 0 < result["stop"]["p50_ms"] <= result["stop"]["max_ms"]
    assert set(result["memory_mb"]) == {"controller", "driver", "recorder"}
    assert set(result["freezes"]) == {"recorder", "policy", "console", "operator", "driver"}
    for name, gaps in result["freezes"].items():
        assert gaps["freezes"] == 2
        assert gaps["longest_step_gap_ms"] > 0.9 * result["tick_ms"]
        assert (gaps["longest_command_gap_ms"] is None) == (name == "driver")
