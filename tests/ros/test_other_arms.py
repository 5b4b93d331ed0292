"""The built-in profiles of other arms, on published URDFs, and a simulated UR arm through the whole loop.

`example-robot-data` has the UR5, whose joints and links are the UR5e's but for a few centimetres, and the SO-101.
"""

import json
import signal
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
import yaml
from rclpy.action import ActionClient
from sensor_msgs.msg import JointState

from pave_control.safety.guard import Guard
from pave_control.sensing import JointSensor
from pave_control.teleop import gamepad
from pave_control.teleop.takeover import Form
from pave_core.errors import InvalidFrameError
from pave_core.profile import Signal, load_profile
from pave_core.robots.registry import kinematics_of
from pave_nodes.clients.steering import Steering
from pave_nodes.ros.polling import NewestMessages
from pave_sim_msgs.action import ParallelGripperCommand

ROBOTS = Path(distribution("example-robot-data").locate_file("cmeel.prefix/share/example-robot-data/robots"))
NO_POSTURE = np.empty(0)
SMALLEST = ["base.steps=6", "base.validations=1", "retrain.steps=4", "retrain.validations=1"]
SMALLEST += ["critic.schedule.steps=4", "critic.schedule.validations=1", "masks.local_offset=3"]
# Episodes get random ids, and these shares could set aside one that the few here cannot spare.
SMALLEST += ["validation_share=0", "critic.diagnostic_share=0"]


@pytest.fixture
def ur_profile(tmp_path):
    # The UR5's second wrist passes within a centimetre of its forearm, which the UR5e's does not.
    urdf = {"file": str(ROBOTS / "ur_description/urdf/ur5_robot.urdf"), "may_touch": [["wrist_2_link", "forearm_link"]]}

    def write(**changes):
        settings = {"extends": "ur5e", "rate_hz": 10, "urdf": urdf, "driver": {"rate_hz": 50}, **changes}
        (tmp_path / "my_ur.yaml").write_text(yaml.safe_dump(settings))
        return tmp_path / "my_ur.yaml"

    return write


@pytest.fixture
def simulate():
    processes = []

    def start(*arguments):
        processes.append(subprocess.Popen([sys.executable, Path(__file__).with_name("simulated_arm.py"), *arguments]))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_the_published_ur5_agrees_with_its_makers_denavit_hartenberg_parameters(ur_profile):
    kinematics = kinematics_of(load_profile(ur_profile()))
    offsets_m = 0.089159, 0, 0, 0.10915, 0.09465, 0.0823
    lengths_m = 0, -0.425, -0.39225, 0, 0, 0
    twists_rad = np.pi / 2, 0, 0, np.pi / 2, -np.pi / 2, 0
    for joints in np.random.default_rng(0).uniform(-3, 3, (10, 7)):
        pose = np.diag([-1.0, -1, 1, 1])  # The maker's base is turned by half a turn from base_link.
        for angle, offset_m, length_m, twist in zip(joints, offsets_m, lengths_m, twists_rad, strict=False):
            about_z = [[np.cos(angle), -np.sin(angle), 0, 0], [np.sin(angle), np.cos(angle), 0, 0], [0, 0, 1, offset_m]]
            about_x = [[1, 0, 0, length_m], [0, np.cos(twist), -np.sin(twist), 0], [0, np.sin(twist), np.cos(twist), 0]]
            pose = pose @ np.vstack([about_z, [0, 0, 0, 1]]) @ np.vstack([about_x, [0, 0, 0, 1]])
        pose[:3, 3] += 0.155 * pose[:3, 2]
        np.testing.assert_allclose(kinematics.tool_poses(joints, NO_POSTURE)[0], pose, atol=1e-6)


def test_the_published_so101_is_steered_by_its_tool_and_kept_off_the_table(tmp_path):
    # Its joints lack the suffix that the ros2_control package gives them.
    text = (ROBOTS / "so_arm_description/urdf/so101.urdf").read_text()
    for name in load_profile("so101").state_names:
        text = text.replace(f'<joint name="{name.removesuffix("_joint")}"', f'<joint name="{name}"')
    (tmp_path / "so101.urdf").write_text(text)
    urdf = {"file": "so101.urdf", "packages": {"example-robot-data": str(ROBOTS.parent)}}
    (tmp_path / "robot.yaml").write_text(yaml.safe_dump({"extends": "so101", "urdf": urdf}))
    profile = load_profile(tmp_path / "robot.yaml")
    guard = Guard(profile, np.array(profile.task("tabletop").ready), NO_POSTURE)
    assert not guard.outside
    lowest_m = []
    for _ in range(45):
        guard.sense(guard.command.joints, NO_POSTURE)
        guard.move_tools(np.array([0.22, 0.1, -0.1, 0, 0.4, 0.4, 0]))
        lowest_m.append(kinematics_of(profile).fingertips_m(guard.command.joints, NO_POSTURE)[0, 2])
    assert guard.command.tools[:2] == pytest.approx([0.22, 0.1], abs=0.003)
    assert -0.0002 < min(lowest_m) - profile.limits.table.height_m < 0.003


@pytest.mark.parametrize("publishers", [1, 2])
def test_a_rare_part_of_the_joint_states_is_not_lost_behind_a_frequent_one(stack, publishers):
    sensor = JointSensor((Signal(topic="/parts", names=("arm", "gripper"), max_age_ms=60_000),))
    outlets = [stack.node.create_publisher(JointState, "/parts", 100) for _ in range(publishers)]
    robot = NewestMessages(stack.node, sensor.topics, sensor.add)

    def heard(*values):
        try:
            return tuple(sensor.at(robot.poll())) == values
        except InvalidFrameError:
            return False

    def alternate():
        for outlet, name in ((outlets[0], "arm"), (outlets[-1], "gripper")):
            outlet.publish(JointState(name=[name], position=[0.0]))
            stack.client.pause(0.3)
        return heard(0, 0)

    stack.client.wait("both parts", alternate)
    alternate()
    outlets[-1].publish(JointState(name=["gripper"], position=[1.0]))
    for count in range(1, 51):
        outlets[0].publish(JointState(name=["arm"], position=[float(count)]))
    stack.client.wait("the newest of each part", lambda: heard(50, 1), 10)


def test_the_guard_and_the_driver_protect_a_ur_arm(stack, ur_profile, simulate):
    simulate("arm")
    client = stack.launch(robot=ur_profile(), sim="false", patience_ms=2500, limits={"workspace_min_m": [-1, -1, -1]})
    profile = load_profile(stack.profile)
    kinematics = kinematics_of(profile)
    steering = Steering(client, profile)
    stack.ready()
    stack.refuses("arm", "no joint named robotiq_85_left_knuckle_joint")
    gripper = simulate("gripper", "ParallelGripperCommand")
    home = steering.await_state()[0]

    rival = ActionClient(stack.node, ParallelGripperCommand, profile.driver.gripper_actions[0].action)
    stack.driver_warns("/test also has a client")
    stack.refuses("arm", "/test also has a client of the action /robotiq_gripper_controller/gripper_cmd")
    rival.destroy()

    target, seen = {}, []
    stack.every(0.03, lambda: target and steering.send(**target))
    stack.every(0.02, lambda: seen.append(steering.await_state()[0]) if steering.measured() else None)

    def steer(form, values):
        client.call("reset")
        client.insist("arm")
        target.update(form=form, values=np.array(values, float))
        client.call("take_over", absolute=True)

    def tool_m():
        return kinematics.tools_from_joints(seen[-1], NO_POSTURE)[:3]

    steer(Form.TOOL, [0.4, 0.2, -0.05, 0, 0, 0, 0.5])
    client.wait("the hand to slide along the table", lambda: np.allclose(tool_m(), [0.4, 0.2, 0.025], atol=0.003))
    client.wait("the gripper", lambda: abs(seen[-1][6] - 0.5) < 0.005)
    assert min(kinematics.fingertips_m(joints, NO_POSTURE)[0, 2] for joints in seen) > -0.001

    # With the controller frozen, steps cease while the arm is on its way up.
    target["values"] = np.array([0.4, 0.2, 0.45, 0, 0, 0, 0.5])
    client.wait("the hand to rise", lambda: tool_m()[2] > 0.05)
    stack.processes["controller"].send_signal(signal.SIGSTOP)
    assert stack.logged_stop("", "steps ceased").source == "driver"
    client.pause(0.5)
    held = seen[-1]
    client.pause(0.5)
    np.testing.assert_allclose(seen[-1], held, atol=1e-3)
    assert held[6] == pytest.approx(0.5, abs=0.005)
    stack.processes["controller"].send_signal(signal.SIGCONT)
    client.wait("the stop", lambda: client.step.stopped)

    steer(Form.JOINT, home)
    client.wait("home", lambda: np.allclose(seen[-1], home, atol=0.01))
    target["values"] = home + np.array([0, 0, 0, 3, 0, 0, 0])
    assert stack.logged_stop("", "clearance: gripper is too near forearm_link").source == "guard"
    client.pause(0.5)
    assert kinematics.clearances(None, 0.0).measure(seen[-1], NO_POSTURE).self_excess_m.max() < 0

    client.call("reset")
    client.insist("arm")
    client.pause(0.5)
    gripper.send_signal(signal.SIGINT)
    client.wait("the stop for the lost gripper", lambda: client.step.stopped)
    assert "robotiq" in client.last_stop_cause or "robotiq" in client.statuses["controller"].fault


def test_a_ur_arm_that_halts_by_itself_stays_stopped_once_it_is_released(stack, ur_profile, simulate):
    arm = simulate("arm")
    simulate("gripper", "GripperCommand")
    client = stack.launch(robot=ur_profile(), sim="false", patience_ms=2500)
    steering = Steering(client, load_profile(stack.profile))
    stack.ready()
    client.insist("arm", patience_s=60)
    start = steering.await_state()[0]
    target = start.copy()
    stack.every(0.03, lambda: steering.send(Form.JOINT, target))
    client.call("take_over", absolute=True)

    arm.send_signal(signal.SIGUSR1)
    target[0] += 0.1  # This is too little for a tracking error.
    assert stack.logged_stop("", "robot_program_running is false").source == "driver"
    client.wait("the stop", lambda: client.step.stopped)
    client.call("reset")
    stack.refuses("arm", "robot_program_running is false")

    halted = steering.await_state()[0]
    arm.send_signal(signal.SIGUSR1)
    client.insist("arm")
    client.pause(0.5)
    np.testing.assert_allclose(steering.await_state()[0], halted, atol=1e-3)


def test_a_ur_arm_goes_from_commissioning_to_a_promoted_policy(stack, ur_profile, simulate, pad):
    simulate("arm")
    # In episodes it is so slow that no policy, however poor, reaches a limit and causes a stop of its own.
    slow = {"tabletop": {"limits": {"tool_speed_m_s": 0.015, "tool_turn_rad_s": 0.05}}}
    robot = ur_profile(space="tool", state_range=[[-1, 1]] * 7, tasks=slow)
    client = stack.launch(robot=robot, sim="false", teleop="gamepad", policy="local", patience_ms=2500)
    stack.ready()
    simulate("gripper", "GripperCommand")  # After the nodes have subscribed for the arm alone.
    client.insist("arm", patience_s=60)

    def press_until_it_counts():
        """The command takes no press that began before it listened, nor one that outlasts a question."""
        unheeded[:] = [*unheeded, client.step] if client.step.source == "none" else []
        pad.down = {gamepad.RIGHT} if len(unheeded) % 16 < 11 else set()

    unheeded = []
    timer = stack.every(0.1, press_until_it_counts)
    done = stack.pave("commission", "--no-link", "--json", answers="y\ny\nIt stayed.\ny\ny\ny\nIt stayed.\ny\n")
    timer.cancel()
    pad.down = set()
    assert done.returncode == 0, done.stderr
    checks = json.loads(done.stdout)["checks"]
    assert checks["robotiq_85_left_knuckle_joint"]["measured"]["gain"] == pytest.approx(1, abs=0.15)
    assert checks["arm frame"]["measured"]["up_m"] == pytest.approx(0.02, abs=0.005)
    assert checks["killed driver"]["measured"]["travel_rad"] < 0.03
    stack.restart("driver")
    client.call("reset")
    client.insist("arm")

    def frames(count):
        start = client.statuses["controller"].frames
        client.wait(f"{count} frames", lambda: client.statuses["controller"].frames >= start + count)

    def start(kind, **fields):
        episode_id = client.insist("start_episode", kind=kind, instruction="lift", **fields).episode_id
        client.wait("the episode", lambda: client.statuses["controller"].episode_id == episode_id)
        return episode_id

    def take_over(count, rise):
        pad.axes[3] = rise
        pad.press_until(gamepad.RB, "take over", lambda: client.step.source in ("demonstration", "correction"))
        pad.down = {gamepad.RB}
        pad.axes[5] = -0.5
        frames(count)
        pad.down = set()
        pad.axes[5] = 0
        client.wait("the release", lambda: client.step.source == "none")

    def train(*arguments):
        client.call("reset")  # The gamepad is silent while this test waits.
        changes = [word for change in SMALLEST for word in ("--set", change)]
        stack.on_workstation("round", stack.folder, "--preset", "quick", *changes, *arguments)

    for rise in (0.5, -0.5):
        start("demonstration")
        take_over(14, rise)
        client.call("end_episode", outcome="success")
    stack.closed_bags(2)
    train()
    client.call("load_bundle", path=str(stack.folder / "rounds/0/bundle"))
    client.insist("arm", patience_s=60)

    stopped_id = start("rollout", round=1)
    frames(12)
    take_over(12, 0.5)
    client.call("resume")
    frames(3)
    client.call("stop", cause="the scripted operator stops it")
    client.call("reset", caused_by="policy")
    client.insist("arm")
    for outcome in ("success", "failure"):
        start("rollout", round=1)
        frames(12)
        client.call("end_episode", outcome=outcome)
    stack.closed_bags(5)
    train()
    stack.interrupt()

    episodes = stack.convert()
    stopped = episodes[stopped_id]
    assert [kind for kind, _ in stopped.events] == ["takeover", "release", "resume", "stop", "reset"]
    assert stopped.facts["outcome"] == "failure"
    assert set(stopped.source) == {"policy", "correction"}
    # A frame at a chunk's start is valid only if conversion rebuilt the policy's observation from the same two parts.
    assert {reason for episode in episodes.values() for reason in episode.invalid_reason} == {""}
    assert stopped.state[0][:3] == pytest.approx([0.487, 0.109, 0.277], abs=0.05)
    assert max(row[6] for episode in episodes.values() for row in episode.joints) > 0.3
    promoted = stack.pave("promote", stack.folder, "--yes", "--state", stack.state, "--json")
    manifest = json.loads((stack.folder / "rounds/1/bundle/bundle.json").read_text())
    assert json.loads(promoted.stdout)["policy_id"] == manifest["policy_id"]
