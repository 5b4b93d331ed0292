"""The nodes without a policy: demonstrations, replays, stops in contact, an e-stop, and the other modes."""

import json

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from rosbags.highlevel import AnyReader

from pave_control.teleop import gamepad
from pave_control.teleop.takeover import Form
from pave_core.kinematics import tools_from_joints
from pave_core.profile import load_profile
from pave_core.robots import s1
from pave_msgs.msg import Step
from pave_nodes.clients.client import Refused
from pave_nodes.clients.steering import Steering
from pave_nodes.ros import graph

PROFILE = load_profile("s1_demo")
TORSO = np.array(list(PROFILE.task("tabletop").posture.values())[:4])
COMMANDS = "/astribot_arm_left/joint_space_command"


def steer(stack, target):
    """Take over, and keep asking for a tool-space target. Returns the timer that does."""
    steering = Steering(stack.client, PROFILE)
    timer = stack.every(0.03, lambda: steering.send(Form.TOOL, target))
    stack.client.call("take_over", absolute=True)
    return timer


def activity(client):
    return client.statuses["controller"].activity


def test_a_demonstration_is_recorded_and_its_bag_moves_nothing_but_pave_replay_repeats_it(stack):
    client = stack.launch(step_limit=400)
    stack.ready()
    refused = stack.pave("trials", "--kind", "demonstration", "--first-seed", 899_999_999, "--count", 2)
    assert (refused.returncode, "kept for evaluation" in refused.stderr) == (1, True)
    done = stack.pave("trials", "--kind", "demonstration", "--count", 1, "--json")
    assert done.returncode == 0, done.stderr
    (facts,) = json.loads(done.stdout)["episodes"]
    assert (facts["seed"], facts["outcome"], facts["reason"]) == (0, "success", "")
    (bag,) = stack.closed_bags(1)
    client.insist("arm")
    client.call("home")
    client.pause(0.3)
    client.wait("home", lambda: activity(client) == "idle")
    at_rest = stack.rests()

    # As `ros2 bag play` does, at five times the speed, and at a robot that still has the bag's own token.
    with AnyReader([bag]) as reader:
        assert {*PROFILE.observation_topics, f"/pave/recorded{COMMANDS}"} < set(reader.topics)
        assert COMMANDS not in reader.topics
        players = {
            c.id: stack.node.create_publisher(graph.message_class(c.msgtype), c.topic, 10) for c in reader.connections
        }
        steps = players[reader.topics["/pave/step"].connections[0].id]
        client.wait("the nodes to listen to the replayed steps", lambda: steps.get_subscription_count() >= 3)
        for connection, _, cdr in reader.messages():
            players[connection.id].publish(bytes(cdr))
            if connection.topic == "/pave/step":
                client.pause(0.02)
                stack.is_at(at_rest)
    for player in players.values():
        stack.node.destroy_publisher(player)

    stack.node.create_publisher(Step, "pave/step", 1).publish(Step(source="nonsense"))
    client.call("reset")
    assert "must be armed and idle" in stack.pave("replay", bag).stderr
    client.insist("twin/reset", seed=0)
    client.let_pass(500_000_000)
    client.insist("arm")
    done = stack.pave("replay", facts["id"], "--bags", stack.bags, "--speed", 0.8, "--json")
    assert json.loads(done.stdout or "{}").get("episode_id") == facts["id"], done.stderr
    client.wait("the task to be done again", lambda: client.call("twin/judge").succeeded, 10)
    assert list(stack.bags.iterdir()) == [bag]


def test_a_stop_ends_the_pressing_and_keeps_the_block_and_arms_sent_at_each_other_stop(stack):
    client = stack.launch(limits={"table": None, "workspace_min_m": [0.28, -0.42, 0.7]})
    episode_id = stack.begin("demonstration")
    client.wait("two grasps", lambda: len(client.call("twin/judge").gripped) == 2)
    client.wait("the lift", lambda: min(client.step.action_sent[2], client.step.action_sent[9]) > 0.865)
    client.call("release")
    client.call("twin/scripted_operator", data=False)
    client.let_pass(200_000_000)
    target = np.array(client.step.action_sent)
    timer = steer(stack, target)
    while (force_n := client.call("twin/judge").table_force_n) < 60:
        target[2] -= 0.002 if force_n < 5 else 0.0005
        assert target[2] > 0.8
        client.let_pass(100_000_000)
    stack.rests()
    pressing = client.call("twin/judge")
    client.call("stop", cause="pressing")
    stack.rests()
    stopped = client.call("twin/judge")
    # What is left is the 20 N of the grip itself, in a finger that the table holds open. Friction adds or takes
    # up to 6 N.
    assert pressing.table_force_n > 55
    assert stopped.table_force_n < 30
    assert len(stopped.gripped) == 2
    assert stack.logged_stop(episode_id, "pressing").in_control == "demonstration"
    timer.cancel()

    # Through a restart of the controller, the stop stays and so does the grip.
    stack.restart("controller")
    client.pause(1)
    with pytest.raises(Refused, match=r"stopped \(pressing\)"):
        client.call("arm")
    client.call("reset")
    client.insist("arm")
    client.let_pass(0)
    target[[0, 2, 7, 9]] = 0.45, 0.95, 0.45, 0.95
    steer(stack, target)
    client.wait("the lift", lambda: abs(client.step.action_sent[2] - 0.95) < 1e-3)
    stack.rests()
    assert client.call("twin/judge").gripped == stopped.gripped

    target[[1, 8]] = -0.2, 0.2
    assert stack.logged_stop("", "clearance: the left").source == "guard"
    tools = tools_from_joints(stack.rests(), TORSO)
    assert 0.08 < tools[1] - tools[8] < 0.3


def test_a_gamepad_runs_an_episode_and_recovers_from_an_e_stop_and_another_owner(stack, pad):
    floor = {"workspace_min_m": [0.28, -0.42, 0.92]}
    client = stack.launch(teleop="gamepad", operator="Operator 1", instruction="tidy up", limits=floor)
    stack.ready()
    pad.press_until(gamepad.UP, "arm", lambda: activity(client) == "idle")
    pad.press_until(gamepad.START, "start", lambda: client.step.episode_id)
    episode_id, start = client.step.episode_id, np.array(client.step.action_sent)
    pad.hold(gamepad.RB)
    pad.axes[1], pad.axes[5] = 0.6, -0.5
    client.wait("the right hand to go forward", lambda: client.step.action_sent[7] > start[7] + 0.04)
    np.testing.assert_allclose(client.step.action_sent[:7], start[:7], atol=1e-3)
    pad.axes, pad.down = [0] * 6, set()
    client.wait("the release", lambda: client.step.held)

    client.call("twin/spoil", fault="e_stop")
    stop = stack.logged_stop(episode_id, "the e-stop is pressed (code 12200100)")
    assert (stop.source, stop.operator) == ("robot", "Operator 1")
    client.call("reset")
    with pytest.raises(Refused, match="e-stop"):
        client.call("arm")
    client.wait("the arms to sink", lambda: tools_from_joints(stack.joints(), TORSO)[2] < 0.88)
    client.call("twin/spoil")
    client.call("twin/spoil", fault="other_owner")
    sunk = stack.rests()
    stack.driver_warns("/pave_twin holds")
    stack.refuses("arm", "/pave_twin holds the robot's control rights", for_s=2)
    client.call("twin/spoil")
    client.insist("arm")
    client.wait("the arms to be found outside the limits", lambda: activity(client) == "outside_limits")
    client.pause(0.5)
    stack.is_at(sunk, within_rad=0.02)
    with pytest.raises(Refused, match="jog"):
        client.call("home")
    pad.hold(gamepad.DOWN)
    client.wait("the jog", lambda: activity(client) == "idle")
    pad.press_until(gamepad.LEFT, "go home", lambda: activity(client) == "homing")
    client.wait("home", lambda: activity(client) == "idle")
    np.testing.assert_allclose(stack.rests()[:7], PROFILE.task("tabletop").ready[:7], atol=0.01)

    pad.press_until(gamepad.START, "start", lambda: client.step.episode_id)
    second = client.step.episode_id
    client.call("twin/spoil", fault="other_owner")
    assert stack.logged_stop(second, "control rights").source == "driver"
    client.call("twin/spoil")
    pad.press_until(gamepad.RIGHT_STICK, "reset", lambda: activity(client) == "disarmed")
    pad.press_until(gamepad.B, "stop", lambda: activity(client) == "stopped")
    stack.logged_stop("", "the gamepad's stop button")
    kinds = [entry["kind"] for entry in json.loads(stack.pave("safety-log", stack.state, "--json").stdout)]
    assert {"arm", "takeover", "release", "stop", "reset", "jog", "home"} == set(kinds)


def test_poses_move_the_arm_from_where_it_is_and_ctrl_c_stops_and_closes_the_bag(stack, pad):
    hand, publisher = PoseStamped(), stack.node.create_publisher(PoseStamped, "pave/operator/left/pose", 1)
    hand.header.frame_id, hand.pose.position.z = "chassis", 5.0
    stack.every(0.03, lambda: publisher.publish(hand))
    client = stack.launch(teleop="pose")
    stack.ready()
    with pytest.raises(Refused, match="did you mean rollout"):
        client.call("start_episode", kind="rolout", instruction="tidy up")
    rival = stack.node.create_publisher(graph.message_class("astribot_msgs/msg/RobotJointController"), COMMANDS, 1)
    stack.driver_warns("/test also publishes")
    stack.refuses("arm", f"/test also publishes commands on {COMMANDS}", for_s=3)
    stack.node.destroy_publisher(rival)
    client.insist("arm")
    episode_id = client.insist("start_episode", kind="demonstration", instruction="tidy up").episode_id
    start = tools_from_joints(stack.joints(), TORSO)
    pad.hold(gamepad.LB)
    client.wait("the takeover", lambda: not client.step.held)
    hand.pose.position.z += 0.05
    stack.moves()
    np.testing.assert_allclose(tools_from_joints(stack.rests(), TORSO), start + np.eye(14)[2] * 0.05, atol=0.01)

    assert set(stack.interrupt().values()) == {0}
    assert "shut down" in stack.log()[-1].cause
    episode = stack.convert()[episode_id]
    assert (episode.facts["ended"], episode.events[-1][0], any(episode.chunk_mask)) == (False, "stop", False)
    assert len(list(stack.bags.glob("*/checksums.json"))) == 1


def test_a_dry_run_runs_a_policy_and_commands_nothing_and_a_second_controller_blocks_arming(stack, bundle, crawl):
    client = stack.launch(bundle, dry_run="true", limits=crawl)
    episode_id, start = stack.begin(), stack.joints()
    client.let_pass(0)
    client.wait("the policy's motion", lambda: np.abs(np.array(client.step.joint_target) - start)[:7].max() > 0.03)
    assert not stack.node.count_publishers(COMMANDS)
    np.testing.assert_allclose(stack.joints(), start, atol=1e-3)
    client.call("end_episode", outcome="success")
    client.call("reset")
    client.wait("the episode's end", lambda: client.ended(episode_id))
    assert client.episodes[episode_id].outcome == "discarded"

    stack.processes["first"] = stack.processes["controller"]
    stack.start("controller")
    assert stack.processes["controller"].wait(60) == 1
    stack.add("nodes", only="controller", state=stack.folder / "elsewhere")
    stack.ready("controller")
    client.pause(1)

    def refused():
        """Until the two have found each other, one may arm. It must then stop by itself."""
        client.call("reset")
        try:
            client.call("arm")
        except Refused as refusal:
            return str(refusal) == "cannot arm: a second controller is running"
        client.wait("the stop", lambda: client.step.stopped)
        return False

    client.wait("the refusal", refused)


def test_the_vendors_teleoperation_is_recorded_and_nothing_is_commanded(stack):
    message = graph.message_class("astribot_msgs/msg/RobotJointController")
    vendor, sent = stack.node.create_publisher(message, COMMANDS, 1), [np.array(PROFILE.task("tabletop").ready[:7])]
    client = stack.launch(teleop="vendor")
    stack.ready()
    with pytest.raises(Refused, match="only records"):
        client.call("arm")
    episode_id = client.insist("start_episode", kind="demonstration", instruction="tidy up").episode_id

    def drive():
        sent.append(sent[-1] + np.eye(7)[3] * 0.002)
        vendor.publish(message(mode=s1.POSITION_MODE, command=sent[-1].tolist()))

    stack.every(0.02, drive)
    stack.moves(0.1)
    client.call("twin/spoil", fault="drift", amount=0.2)
    client.wait("a spoilt frame", lambda: client.step.fault)
    assert stack.node.count_publishers(COMMANDS) == 1
    client.call("end_episode", outcome="success")
    stack.closed_bags(1)
    episode = stack.convert()[episode_id]
    assert (episode.valid[0], episode.valid[-1], any(episode.chunk_mask)) == (True, False, True)
    accepted = np.array([tools_from_joints(np.resize(np.append(arm, 0), 16), TORSO)[:3] for arm in sent])
    actions = np.array(episode.action)[episode.valid, :3]
    assert np.ptp(actions, axis=0).max() > 0.02
    assert np.linalg.norm(actions[:, None] - accepted, axis=2).min(axis=1).max() < 2e-4
