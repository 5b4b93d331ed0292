"""Kinematics from a URDF against geometry by hand, and the guard and takeovers on top of them."""

import json
from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial import ConvexHull
from typer.testing import CliRunner

from pave_control.clocks import Clocks
from pave_control.execution.motions import Home, Jog
from pave_control.safety.guard import Guard
from pave_control.teleop import gamepad
from pave_control.teleop.takeover import Takeover, Target
from pave_core.messages.values import Hazard
from pave_core.robots.registry import kinematics_of
from pave_ops.commands.bench import app as bench_app

NO_POSTURE = np.empty(0)
HOME_X_M = 0.4 * np.sin(0.3) + 0.4 * np.sin(1.8)
HOME_Z_M = 0.2 + 0.4 * np.cos(0.3) + 0.4 * np.cos(1.8) - 0.18


def follow(guard, advance, ticks):
    """Run a robot that follows exactly. Returns each tick's command."""
    commands = []
    for _ in range(ticks):
        guard.sense(guard.command.joints, NO_POSTURE)
        done = advance()
        commands.append(guard.command)
        if done is True:
            break
    return commands


def takeover_of(profile, guard):
    return Takeover(profile, guard, Clocks(lambda: 1, lambda: 1), timeout_ns=10**9, absolute=False, device="")


def test_the_tool_is_where_the_links_put_it(bench):
    profile = bench.load()
    turned = bench.home + np.eye(7)[1] * 0.5
    tools = kinematics_of(profile).tools_from_joints(turned, NO_POSTURE)
    np.testing.assert_allclose(
        tools, [HOME_X_M * np.cos(0.5), HOME_X_M * np.sin(0.5), HOME_Z_M, 0, 0, 0.5, 0.8], atol=1e-9
    )
    assert profile.action_names == ("arm_x", "arm_y", "arm_z", "arm_rx", "arm_ry", "arm_rz", "arm_gripper")
    assert profile.frame == "world"


def test_poses_and_the_table_are_in_the_profiles_frame(bench):
    place = '<parent link="world"/><child link="desk"/><origin xyz="0.1 0 -0.05" rpy="0 0 1.5707963267948966"/>'
    bench.change_urdf("</robot>", f'<link name="desk"/><joint name="desk" type="fixed">{place}</joint></robot>')
    bench.settings["urdf"]["frame"] = "desk"
    profile = bench.load()
    guard = Guard(profile, bench.home, NO_POSTURE)
    np.testing.assert_allclose(guard.command.tools[:3], [0, 0.1 - HOME_X_M, HOME_Z_M + 0.05], atol=1e-9)
    follow(guard, lambda: guard.move_tools(np.array([0.1, -0.4, -0.02, 0, 0, 0, 0.8])), 40)
    np.testing.assert_allclose(guard.command.tools[:3], [0.1, -0.4, 0.02], atol=2e-3)


def test_a_measured_lift_carries_the_arm(bench):
    bench.change_urdf('<joint name="mount" type="fixed">', '<joint name="mount" type="prismatic"><axis xyz="0 0 1"/>')
    bench.settings["posture"] = [{"topic": "/joint_states", "names": ["mount"]}]
    tools = kinematics_of(bench.load()).tools_from_joints(bench.home, np.array([0.25]))
    assert tools[2] == pytest.approx(HOME_Z_M + 0.25)


@pytest.mark.parametrize(
    "options", [{}, {"arms": ("left", "right")}, {"locked": ("roll",)}], ids=["one", "two", "five"]
)
def test_inverse_kinematics_undoes_forward_kinematics(make_bench, options):
    bench = make_bench(**options)
    kinematics = kinematics_of(bench.load())
    for change in np.random.default_rng(0).uniform(-0.2, 0.2, (20, len(bench.home))):
        tools = kinematics.tools_from_joints(bench.home + change, NO_POSTURE)
        found = kinematics.joints_from_tools(tools, NO_POSTURE, bench.home, bench.home)
        assert found.miss_m < 2e-4
        np.testing.assert_allclose(found.joints, bench.home + change, atol=5e-3)


def distance_m(first_m, second_m):
    """Between two convex hulls, by a quadratic program over their faces. It is 0 where they overlap."""
    faces = [ConvexHull(points_m).equations for points_m in (first_m, second_m)]
    rows = np.block([[faces[0][:, :3], 0 * faces[0][:, :3]], [0 * faces[1][:, :3], faces[1][:, :3]]])
    offsets = np.concatenate([faces[0][:, 3], faces[1][:, 3]])
    inside = {"type": "ineq", "fun": lambda x: -(rows @ x + offsets), "jac": lambda _: -rows}
    start = np.concatenate([first_m.mean(0), second_m.mean(0)])
    best = minimize(lambda x: np.sum((x[:3] - x[3:]) ** 2), start, constraints=inside, tol=1e-12)
    return np.sqrt(best.fun)


def test_distances_between_links_agree_with_a_quadratic_program(bench):
    kinematics = kinematics_of(bench.load())
    clearances = kinematics.clearances(None, 0.2)
    hulls = kinematics._body.hulls
    overlaps = 0
    for joints in bench.home + np.random.default_rng(1).uniform(0, 1.4, (6, 7)):
        measured_m = 0.2 - clearances.measure(joints, NO_POSTURE).self_excess_m
        kinematics.tool_poses(joints, NO_POSTURE)
        points_m = {hull.name: kinematics._tree.vertices_m(hull) for hull in hulls}
        exact_m = [min(distance_m(points_m[first], points_m[second]), 0.25) for first, second in clearances.pairs]
        np.testing.assert_allclose(measured_m.clip(0), exact_m, atol=2e-4)
        overlaps += (measured_m < 0).any()
    assert overlaps
    assert {frozenset(pair) for pair in clearances.pairs} < set(map(frozenset, combinations(points_m, 2)))


@pytest.mark.parametrize("locked", [(), ("roll",)], ids=["six joints", "five"])
def test_the_hand_slides_along_the_table_with_room_for_the_fingers_to_close(make_bench, locked):
    bench = make_bench(locked=locked)
    guard = Guard(bench.load(), bench.home, NO_POSTURE)
    commands = follow(guard, lambda: guard.move_tools(np.array([0.35, 0.25, -0.15, 0, 0, 0, 0.8])), 60)
    # Closed fingers reach 20 mm past the tool's point. They are open, and would have 15 mm more room.
    assert min(command.tools[2] for command in commands) > 0.019
    np.testing.assert_allclose(guard.command.tools[:3], [0.35, 0.25, 0.02], atol=2e-3)
    steps_m = np.linalg.norm(np.diff([command.tools[:3] for command in commands], axis=0), axis=1)
    assert steps_m.max() <= 0.4 / 20 + 1e-9


def test_a_sphere_is_enclosed_within_two_percent(bench):
    bench.change_urdf('<box size="0.01 0.001 0.05"/>', '<sphere radius="0.1"/>')
    bench.settings["grippers"]["grip"] = [1e-6, 0]
    kinematics = kinematics_of(bench.load())
    for tilt_rad in np.linspace(-0.5, 0.5, 20):
        joints = bench.home + np.eye(7)[5] * tilt_rad
        pose = kinematics.tool_poses(joints, NO_POSTURE)[0]
        centre_z_m = pose[2, 3] - 0.005 * pose[2, 2]
        assert 0.1 <= centre_z_m - kinematics.fingertips_m(joints, NO_POSTURE)[0, 2] <= 0.1021


def test_joint_targets_stop_at_the_table_and_at_the_workspace(make_bench):
    bench = make_bench(space="joint")
    profile = bench.load()
    guard = Guard(profile, bench.home, NO_POSTURE)
    follow(guard, lambda: guard.move_joints(bench.home + np.eye(7)[2] * 1.5), 60)
    assert kinematics_of(profile).fingertips_m(guard.command.joints, NO_POSTURE)[0, 2] == pytest.approx(0, abs=5e-4)
    follow(guard, lambda: guard.move_joints(np.zeros(7)), 150)  # On its way up, the arm stretches forward.
    assert guard.command.tools[0] == pytest.approx(0.7, abs=5e-4)


def test_an_arm_that_would_fold_into_itself_stops_unless_the_profile_lets_those_links_touch(bench):
    folded = np.array([0.8, 0, 0, 2.6, 0, 1.6, 0])
    guard = Guard(bench.load(), bench.home, NO_POSTURE)
    with pytest.raises(Hazard, match=r"clearance: \w+_finger is too near (lift|pan)_link"):
        follow(guard, lambda: guard.move_joints(folded), 100)
    assert guard.excess(guard.command.joints).max() <= 1e-4
    hand = ("bend_link", "twist_link", "grip_finger", "follower_finger")
    bench.settings["urdf"]["may_touch"] = [[part, link] for part in hand for link in ("lift_link", "pan_link")]
    guard = Guard(bench.load(), bench.home, NO_POSTURE)
    follow(guard, lambda: guard.move_joints(folded), 100)
    np.testing.assert_allclose(guard.command.joints, folded)


def test_two_arms_are_kept_apart(make_bench):
    bench = make_bench(arms=("left", "right"))
    guard = Guard(bench.load(), bench.home, NO_POSTURE)
    together = guard.command.tools.copy()
    together[[1, 8]] = 0
    with pytest.raises(Hazard, match=r"clearance: right_\w+ is too near left_"):
        follow(guard, lambda: guard.move_tools(together), 30)


def test_an_arm_that_is_armed_in_the_table_jogs_out_and_goes_home(bench):
    profile = bench.load()
    sunk = kinematics_of(profile).joints_from_tools(
        np.array([0.45, 0, 0, 0, 0, 0, 0.8]), NO_POSTURE, bench.home, bench.home, iterations=30
    )
    guard = Guard(profile, sunk.joints, NO_POSTURE)
    assert guard.outside.endswith("finger is too near the table")
    follow(guard, Jog(guard).advance, 100)
    assert not guard.outside
    follow(guard, Home(guard, bench.home).advance, 300)
    np.testing.assert_allclose(guard.command.joints, bench.home, atol=1e-6)


@pytest.mark.parametrize("locked", [(), ("roll",)], ids=["six joints", "five"])
def test_an_arm_comes_back_from_full_stretch_with_its_elbow_up(make_bench, locked):
    bench = make_bench(locked=locked)
    bench.settings["limits"] |= {"workspace_max_m": [0.9, 0.7, 0.9], "joint_speed_rad_s": 0.6, "tool_turn_rad_s": 0.6}
    profile = bench.load()
    stretched = bench.home.copy()
    stretched[[2, 3, -2]] = 1.2, 0.05, np.pi - 1.25
    guard = Guard(profile, stretched, NO_POSTURE)
    guard.use(profile.task("reach"))
    commands = follow(guard, lambda: guard.move_tools(guard.tools_of(bench.home)), 150)
    np.testing.assert_allclose(guard.command.joints, bench.home, atol=0.01)
    assert np.abs(np.diff([command.joints for command in commands], axis=0)).max() <= 0.6 / 20 + 1e-9


def test_five_joints_keep_the_position_and_say_which_orientation_they_reached(make_bench):
    bench = make_bench(locked=("roll",))
    profile = bench.load()
    guard = Guard(profile, bench.home, NO_POSTURE)
    follow(guard, lambda: guard.move_tools(np.array([0.45, 0, 0.3, 0.6, 0.3, 0, 0.8])), 40)
    reached = kinematics_of(profile).tools_from_joints(guard.command.joints, NO_POSTURE)
    np.testing.assert_allclose(reached[:3], [0.45, 0, 0.3], atol=2e-3)
    np.testing.assert_allclose(guard.command.tools[3:6], reached[3:6])
    assert abs(reached[3]) < 0.1
    assert reached[4] == pytest.approx(0.3, abs=0.05)


def pad(*buttons, axes=(0, 1, 0, 0, 0, 0)):
    return gamepad.Gamepad(axes, [int(button in buttons) for button in range(15)])


@pytest.mark.parametrize("buttons", [(gamepad.LB,), (gamepad.RB,), (gamepad.LB, gamepad.RB)])
def test_either_shoulder_steers_a_single_arm_and_either_trigger_closes_it(bench, buttons):
    profile = bench.load()
    guard = Guard(profile, bench.home, NO_POSTURE)
    takeover = takeover_of(profile, guard)
    for axes in [(0, 0, 0, 0, 0, 0), (0, 1, 0, 0, -1, 0)]:
        takeover.update(Target(pad(*buttons, axes=axes).rates(0.5, guard.arms), form="rate", frame_id="world"))
    follow(guard, takeover.advance, 5)
    np.testing.assert_allclose(guard.command.tools, [HOME_X_M + 0.05, 0, HOME_Z_M, 0, 0, 0, 0], atol=1e-6)
    with pytest.raises(Hazard, match="is in the frame 'chassis', not world"):
        takeover.update(Target(np.zeros(7), form="rate", frame_id="chassis"))


@pytest.mark.parametrize("form", ["rate", "joint"])
def test_an_idle_arm_keeps_its_joints_and_its_own_gripper(make_bench, form):
    bench = make_bench(arms=("left", "right"))
    profile = bench.load()
    guard = Guard(profile, bench.home, NO_POSTURE)
    takeover = takeover_of(profile, guard)
    if form == "rate":
        targets = [pad(gamepad.LB, axes=(0, 1, 0, 0, pull, pull)).rates(0.5, guard.arms) for pull in (0, -1)]
    else:
        targets = [bench.home, bench.home - 0.1]
    for values in targets:
        takeover.update(Target(values, form=form, idle_arm="right"))
    follow(guard, takeover.advance, 5)
    moved = {
        name for name, change in zip(profile.state[0].names, guard.command.joints - bench.home, strict=True) if change
    }
    assert {"left_grip", "left_elbow"} <= moved
    assert not [name for name in moved if name.startswith("right")]


def test_an_arm_without_a_gripper_moves_in_tool_space(bench):
    for signal in (*bench.settings["state"], *bench.settings["action"]):
        signal["names"] = signal["names"][-6:]
    bench.settings |= {"grippers": {}, "tasks": {}}
    bench.settings["urdf"] |= {"home": bench.home[1:].tolist(), "fixed_joints": {"grip": 0}}
    del bench.settings["urdf"]["arms"]["arm"]["gripper"]
    profile = bench.load()
    guard = Guard(profile, bench.home[1:], NO_POSTURE)
    follow(guard, lambda: guard.move_tools(np.array([0.45, 0.1, 0.3, 0, 0, 0, 5])), 20)
    np.testing.assert_allclose(guard.command.tools, [0.45, 0.1, 0.3, 0, 0, 0, 0], atol=1e-9)
    takeover = takeover_of(profile, guard)
    takeover.update(Target(pad(gamepad.RB, axes=(0, 1, 0, 0, -1, 0)).rates(0.5, guard.arms), form="rate"))
    follow(guard, takeover.advance, 5)
    np.testing.assert_allclose(guard.command.tools, [0.5, 0.1, 0.3, 0, 0, 0, 0], atol=1e-6)


def test_a_trigger_must_meet_its_own_gripper_whatever_the_others_unit(make_bench):
    bench = make_bench(arms=("left", "right"))
    bench.settings["grippers"]["right_grip"] = [0.8, -99]
    profile = bench.load()
    holding = bench.home.copy()
    holding[profile.state[0].names.index("left_grip")] = 0.2
    guard = Guard(profile, holding, NO_POSTURE)
    takeover = takeover_of(profile, guard)
    takeover.update(Target(pad(gamepad.LB, axes=(0,) * 6).rates(0.5, guard.arms), form="rate", idle_arm="right"))
    follow(guard, takeover.advance, 3)
    assert guard.command.tools[6] == 0.2


def test_the_benchmark_gives_its_slower_p99_against_a_fifth_of_a_tick(bench):
    bench.load()
    done = CliRunner().invoke(bench_app, ["--robot", str(bench.folder / "robot.yaml"), "--ticks", "50", "--json"])
    result = json.loads(done.stdout)
    assert set(result["by_form"]) == {"joint", "tool"}
    slower_ms = max(timing["p99_ms"] for timing in result["by_form"].values())
    assert result["ratio"] == pytest.approx(50 / 5 / slower_ms, abs=0.01)
