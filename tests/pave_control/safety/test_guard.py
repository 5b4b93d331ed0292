"""What is clipped, and what stops the robot."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pave_control.safety.guard import Guard
from pave_core.episode import Kind
from pave_core.kinematics import tools_from_joints
from pave_core.profile import load_profile
from pave_core.robots.limits import Pace


def by_hand(rig):
    return rig.start(Kind.DEMONSTRATION, absolute=True).controller.last_action.copy()


def test_an_ask_past_the_box_is_recorded_and_clipped(rig):
    target = by_hand(rig)
    target[0], target[6] = 2.0, 500
    limit_m = rig.profile.limits.workspace_max_m[0]
    step = rig.operate(target, 20)
    assert (step.action_asked[0], step.action_asked[6]) == (2.0, 500)
    assert (step.action_sent[0], step.action_sent[6]) == (limit_m, 100)
    np.testing.assert_allclose(
        tools_from_joints(step.joint_target, rig.posture[:4])[:3], step.action_sent[:3], atol=2e-3
    )


@pytest.mark.parametrize("late_ticks", [1, 3, 6])
def test_an_arm_that_has_reached_its_target_rests_however_late_its_joints_are_measured(late_ticks):
    profile = load_profile("s1_demo")
    task = profile.task("tabletop")
    posture = np.array(list(task.posture.values()))
    guard = Guard(profile, np.array(task.ready), posture)
    target = guard.action.copy()
    target[[0, 2]] += 0.08, -0.06
    commands = [guard.command.joints] * (late_ticks + 1)
    for _ in range(60):
        guard.sense(commands[-late_ticks - 1], posture)
        guard.move_tools(target)
        commands.append(guard.command.joints)
    np.testing.assert_allclose(tools_from_joints(commands[-1], posture[:4])[:3], target[:3], atol=1e-3)
    assert np.ptp(commands[-20:], axis=0).max() < 1e-6


def test_an_impossible_turn_does_not_pull_the_tool_away_or_hinder_the_other_arm(rig):
    target = by_hand(rig)
    target[3:6] = 0, -2.5, 0
    target[9] += 0.05
    step = rig.operate(target, 50)
    assert not rig.controller.stop_cause
    reached = tools_from_joints(step.joint_target, rig.posture[:4])
    np.testing.assert_allclose(reached[[0, 1, 2, 7, 8, 9]], target[[0, 1, 2, 7, 8, 9]], atol=2e-3)
    np.testing.assert_allclose(reached, step.action_sent, atol=0.03)


def test_a_target_far_out_of_reach_is_a_stop(make_rig):
    rig = make_rig(limits={"workspace_max_m": (3, 1, 2)})
    target = by_hand(rig)
    target[0] = 2
    rig.operate(target, 50)
    assert "left tool's target" in rig.controller.stop_cause


def test_arms_sent_at_each_other_stop_at_the_clearance_and_can_part(rig):
    apart = by_hand(rig)
    target = apart.copy()
    target[[1, 8]] = 0
    step = rig.operate(target, 20)
    assert "clearance: the left" in rig.controller.stop_cause
    assert np.linalg.norm(step.action_sent[:3] - step.action_sent[7:10]) >= 0.08
    rig.controller.reset()
    by_hand(rig)
    np.testing.assert_allclose(rig.operate(apart, 20).action_sent, apart, atol=1e-3)


def test_an_arm_that_does_not_follow_is_a_stop(rig):
    target = by_hand(rig)
    target[0] += 0.2
    rig.jammed = True
    rig.operate(target, 20)
    assert "tracking error: astribot_arm_left_joint" in rig.controller.stop_cause


def test_joint_actions_keep_to_the_same_limits(make_rig):
    rig = make_rig(space="joint")
    target, limits = by_hand(rig), rig.profile.limits
    path = np.array([target] + [rig.operate(target + np.eye(16)[3] * -2).action_sent for _ in range(40)])
    tools = np.array([tools_from_joints(joints, rig.posture[:4])[:3] for joints in path])
    assert path[-1, 3] < target[3] - 0.05
    assert np.linalg.norm(np.diff(tools, axis=0), axis=1).max() <= limits.tool_speed_m_s / rig.profile.rate_hz
    assert (tools >= np.array(limits.workspace_min_m) - 1e-4).all()
    assert (tools <= np.array(limits.workspace_max_m) + 1e-4).all()


@pytest.mark.parametrize(("place_m", "part"), [((0.3, 0, 1.25), "head"), ((0.1, 0, 0.9), "torso")])
def test_an_arm_sent_into_the_body_is_a_stop(make_rig, place_m, part):
    rig = make_rig(limits={"workspace_min_m": (-1, -1, 0.5), "workspace_max_m": (1, 1, 2), "table": None})
    target = by_hand(rig)
    target[:3] = place_m
    rig.operate(target, 50)
    assert rig.controller.stop_cause.startswith("clearance: the left")
    assert rig.controller.stop_cause.endswith(part)


def test_the_fingers_slide_along_the_table_and_never_into_it(make_rig):
    rig = make_rig(limits={"workspace_min_m": (0.28, -0.42, 0.5)})
    target = by_hand(rig)
    target[2] = 0.6
    rig.operate(target, 10)
    target[0] += 0.08
    step = rig.operate(target, 40)
    assert not rig.controller.stop_cause
    assert 0.84 < step.action_sent[2] < 0.86
    assert step.action_sent[0] == pytest.approx(target[0], abs=0.01)


def test_a_task_can_lower_a_limit_but_not_raise_one(make_rig):
    rig = make_rig(task={"limits": Pace(tool_step_m=0.005, gripper_speed_per_s=9999)})
    start = by_hand(rig)
    moved = rig.operate(start + np.eye(14)[0] + np.eye(14)[6] * 100).action_sent - start
    assert (moved[0], moved[6]) == pytest.approx((0.005, 30))


def test_a_turn_takes_the_shortest_arc(rig):
    start = by_hand(rig)
    target = start.copy()
    whole = Rotation.from_rotvec([0.2, -0.3, 0.4])
    target[3:6] = (whole * Rotation.from_rotvec(start[3:6])).as_rotvec()
    first = Rotation.from_rotvec(rig.operate(target).action_sent[3:6]) * Rotation.from_rotvec(start[3:6]).inv()
    np.testing.assert_allclose(first.as_rotvec(), 0.15 * whole.as_rotvec() / whole.magnitude(), atol=1e-6)
