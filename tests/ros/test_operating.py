"""A 6-axis mouse, a pedal, the way to a task's posture, and a task other than the tabletop."""

import itertools

import numpy as np
import pytest
from astribot_msgs.msg import RobotJointController
from sensor_msgs.msg import Joy

from pave_control.teleop import gamepad
from pave_core.seeds import layout_group

PEDAL = "--pedal", "pedal", "--pedal-button", 1


def head_rad(done):
    """Where `pave posture` says that the head has turned to."""
    assert done.returncode == 0, done.stderr
    (line,) = [line for line in done.stdout.splitlines() if line.startswith("astribot_head_joint_1")]
    return float(line.split()[3])


def publish_joy(stack, topic, **fields):
    """Keep publishing a device's reading. Returns the message, which the test may change, and its timer."""
    joy = Joy(**fields)
    publisher = stack.node.create_publisher(Joy, topic, 1)
    return joy, stack.every(0.02, lambda: publisher.publish(joy))


def keep_pressing(stack, pedal):
    """Press anew every two seconds, since a press that began before a command listened does not count."""
    beats = itertools.count()

    def press():
        in_takeover = stack.client.step.source != "none"
        pedal.buttons = [0, int(in_takeover or next(beats) % 4 > 0)]

    stack.every(0.5, press)


def test_a_mouse_turns_a_wrist_while_pouring_and_its_silence_is_a_stop(stack, pad):
    mouse, timer = publish_joy(stack, "spacenav/joy", axes=[0.0] * 6)
    client = stack.launch(teleop="mouse", twin_task="pouring", patience_ms=1500, camera_rate_hz=2)
    episode_id = stack.begin("demonstration")
    client.wait("the episode's facts", lambda: episode_id in client.episodes)
    assert client.episodes[episode_id].task == "pouring"
    assert client.episodes[episode_id].group == layout_group("pouring", 0)
    client.wait("the scripted operator's grasp", lambda: "red" in client.call("twin/judge").gripped)
    client.call("release")
    client.call("twin/scripted_operator", data=False)

    pad.hold(gamepad.LB)
    client.wait("the takeover", lambda: not client.step.held)
    start = np.array(client.step.action_sent)
    mouse.axes[3] = 0.2
    client.wait("the wrist to roll", lambda: abs(client.step.action_sent[3] - start[3]) > 0.05)
    np.testing.assert_allclose(client.step.action_sent[:3], start[:3], atol=2e-3)
    np.testing.assert_allclose(client.step.action_sent[7:], start[7:], atol=2e-3)
    mouse.axes[3] = 0.0
    timer.cancel()
    assert stack.logged_stop(episode_id, "the operator's input is older than").source == "operator"


def test_the_posture_goes_through_the_sdk_but_never_undoes_a_stop(stack, hardware):
    client = hardware(camera_rate_hz=2)
    pedal, _ = publish_joy(stack, "pedal", buttons=[0, 0])
    keep_pressing(stack, pedal)
    client.call("twin/spoil", fault="drift", amount=0.1)
    client.call("stop")
    assert "the robot is stopped" in stack.pave("posture", *PEDAL).stderr
    assert not (stack.folder / "calls").read_text()
    client.call("reset")
    assert head_rad(stack.pave("posture", *PEDAL)) == pytest.approx(0, abs=0.02)
    assert "HAZARD" not in (stack.folder / "calls").read_text()


def test_the_posture_is_not_sent_to_an_sdk_whose_filter_would_snatch_the_robot(stack, hardware):
    client = hardware(camera_rate_hz=2)
    pedal, _ = publish_joy(stack, "pedal", buttons=[0, 0])
    keep_pressing(stack, pedal)
    client.call("twin/spoil", fault="drift", amount=0.1)
    heard = []
    stack.node.create_subscription(RobotJointController, "/astribot_head/joint_space_command", heard.append, 10)
    (stack.folder / "stale target").touch()
    assert "the SDK's own target is more than 0.05 rad from the robot" in stack.pave("posture", *PEDAL).stderr
    assert not heard


def test_the_twin_takes_its_posture_only_under_the_pedal_which_also_enables_commissioning(stack):
    client = stack.launch(camera_rate_hz=2)
    pedal, _ = publish_joy(stack, "pedal", buttons=[0, 1])
    stack.ready().call("twin/spoil", fault="drift", amount=0.05)
    heard = []
    stack.node.create_subscription(RobotJointController, "/astribot_head/joint_space_command", heard.append, 10)
    prompts = []

    def operator():
        """Stands on the pedal from before the prompt, which must not count, and only later presses it anew."""
        if "Hold the pedal" in (stack.folder / "err").read_text():
            prompts.append(len(heard))
        if len(prompts) == 5:
            keep_pressing(stack, pedal)

    (stack.folder / "err").touch()
    timer = stack.every(0.2, operator)
    assert head_rad(stack.pave("posture", *PEDAL)) == pytest.approx(0, abs=0.02)
    timer.cancel()
    assert prompts[4] == 0
    client.insist("arm")
    client.call("twin/spoil", fault="drop", topic="/astribot_arm_left/joint_space_command")
    assert "astribot_arm_left_joint_1: it moved" in stack.pave("commission", *PEDAL).stderr
