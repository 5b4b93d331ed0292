"""The nodes without a policy: a demonstration, stops from outside the controller, and Ctrl-C."""

import numpy as np
import pytest
from astribot_msgs.msg import RobotJointState
from rclpy.qos import qos_profile_sensor_data
from rosbags.highlevel import AnyReader
from std_msgs.msg import Int32MultiArray

from pave_core.episode import Kind
from pave_core.profile import load_profile
from pave_msgs.msg import Step
from pave_sim_ros.remote import Refused
from pave_sim_ros.trials import run_trial


def test_the_scripted_operator_demonstrates_the_task_and_replaying_it_moves_nothing(stack):
    steps, arm = [], []
    stack.node.create_subscription(Step, "pave/step", steps.append, 1000)
    states = "/astribot_arm_left/joint_space_states"
    stack.node.create_subscription(RobotJointState, states, arm.append, qos_profile_sensor_data)
    remote = stack.launch(step_limit=400)
    remote.call("twin/scripted_operator", data=True)
    facts = run_trial(remote, 0, Kind.DEMONSTRATION)
    assert (facts.outcome, facts.reason) == ("success", "")
    with AnyReader(stack.closed_bags(1)) as reader:
        assert set(load_profile("s1").observation_topics) < set(reader.topics)
        assert not [topic for topic in reader.topics if topic.endswith("joint_space_command")]
        connection, _, cdr = next(reader.messages(reader.topics[states].connections))
        assert reader.deserialize(cdr, connection.msgtype).position.shape == (7,)

    ready = np.reshape(load_profile("s1").task("tabletop").ready, (2, 8))[:, :7]
    remote.call("home")
    remote.wait("home", lambda: np.allclose(np.reshape(remote.step.joint_target, (2, 8))[:, :7], ready, atol=1e-5))

    recorded = [step for step in steps if step.episode_id == facts.id]
    remote.call("reset")
    remote.call("twin/reset", seed=0)
    remote.let_pass(500_000_000)
    remote.call("arm")
    with pytest.raises(Refused, match="the policy has not been heard from"):
        remote.call("start_episode", kind="rollout", instruction="tidy up")
    player, first = stack.node.create_publisher(Step, "pave/step", 1000), len(arm)
    remote.wait("the driver, the recorder and this test to listen", lambda: player.get_subscription_count() >= 4)
    for step in recorded[: len(recorded) // 2]:
        step.sequence, step.expiry_ns = step.sequence + 10**6, 2**62  # Only the token is left to tell.
        player.publish(step)
    remote.let_pass(1_000_000_000)
    assert np.ptp([state.position for state in arm[first:]], axis=0).max() < 0.01


def test_a_fault_code_and_a_lost_driver_stop_the_robot_and_ctrl_c_closes_the_bag(stack):
    codes = stack.node.create_publisher(Int32MultiArray, "/astribot_error_code/device_driver", 10)
    remote = stack.launch()
    remote.call("twin/scripted_operator", data=True)
    with pytest.raises(Refused, match="did you mean rollout"):
        remote.call("start_episode", kind="rolout", instruction="tidy up")

    pressed = remote.start("demonstration", seed=1, absolute=True)
    button = stack.node.create_timer(0.2, lambda: codes.publish(Int32MultiArray(data=[12000000, 12000000, 12200100])))
    remote.wait("the stop", lambda: pressed in remote.stops)
    button.cancel()
    assert (remote.stops[pressed].origin, remote.stops[pressed].cause) == (
        "robot",
        "the e-stop is pressed (code 12200100)",
    )
    with pytest.raises(Refused, match="e-stop"):
        remote.call("arm")

    orphaned = remote.start("demonstration", seed=2, absolute=True)
    assert remote.episodes[pressed].outcome == "unknown"
    driver = stack.processes.pop("driver")
    driver.kill()
    driver.wait()
    remote.wait("the stop", lambda: orphaned in remote.stops)
    assert remote.stops[orphaned].cause == "the driver has gone silent"

    assert set(stack.interrupt().values()) == {0}
    (bag,) = stack.bags.glob(f"*_{orphaned[:8]}")
    assert (bag / "checksums.json").is_file()
    with AnyReader([bag]) as reader:
        episodes = reader.messages(reader.topics["/pave/episode"].connections)
        assert {reader.deserialize(cdr, connection.msgtype).ended for connection, _, cdr in episodes} == {False}
