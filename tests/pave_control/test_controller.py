"""Arming, episodes and stops."""

import numpy as np
import pytest

from pave_control.controller import Controller
from pave_core.episode import Kind, Outcome, Source
from pave_core.errors import PaveError


def test_a_disarmed_robot_ticks_but_is_not_commanded(rig):
    step = rig.tick(3)
    assert (step.token, step.sequence, step.held, step.joint_target.size) == ("", 3, True, 0)
    assert rig.follower.command() is None
    with pytest.raises(PaveError, match="not armed"):
        rig.controller.start_episode(rig.facts())


def test_arming_starts_from_the_measured_state_and_needs_one(rig):
    rig.controller.lose_state("/joints: no message has arrived")
    with pytest.raises(PaveError, match="/joints"):
        rig.arm()
    rig.joints = rig.joints + 0.05
    measured = rig.joints
    rig.sense()
    rig.arm()
    np.testing.assert_array_equal(rig.tick().joint_target, measured)


def test_a_profile_without_limits_cannot_be_armed(rig):
    bare = Controller(rig.profile.model_copy(update={"limits": None}), lambda: 0)
    bare.sense(rig.joints, rig.posture)
    with pytest.raises(PaveError, match="has no limits"):
        bare.arm()
    assert not bare.token


def test_the_step_limit_counts_frames_but_not_holds(make_rig):
    rig = make_rig(step_limit=7).start()
    for _ in range(2):
        rig.tick(3)
        rig.answer(rig.rising())
        rig.tick(5)
    assert len(rig.frames) == 7
    assert (rig.announced[-1].ended, rig.announced[-1].outcome) == (True, Outcome.FAILURE)
    assert [facts.ended for facts in rig.announced] == [False, False, True]


def test_the_last_allowed_frame_can_still_be_a_success(make_rig):
    rig = make_rig(step_limit=5).start()
    rig.answer(rig.rising())
    rig.tick(5)
    assert rig.controller.chunk_request() is None
    assert rig.controller.end_episode(Outcome.SUCCESS).outcome == Outcome.SUCCESS


def test_a_stop_latches_the_measured_arms_once_and_keeps_the_grip(rig):
    target = rig.start(Kind.DEMONSTRATION, absolute=True).controller.last_action.copy()
    target[2] -= 0.02
    target[6] = 80
    rig.jammed = True  # It presses on the table, around a block.
    rig.joints[7] = 60
    pressed = rig.joints.copy()
    rig.operate(target, 4)
    rig.controller.stop("a test")
    rig.joints = rig.joints + 0.01
    step = rig.operate(target, 3)
    assert step.held
    np.testing.assert_array_equal(step.joint_target[:7], pressed[:7])
    assert step.joint_target[7] == 80
    for request in (rig.controller.resume, rig.controller.take_over, rig.controller.arm):
        with pytest.raises(PaveError, match=r"stopped \(a test\)"):
            request()

    rig.controller.reset()
    rig.arm()
    assert rig.tick().joint_target[7] == 80


@pytest.mark.parametrize(("at_fault", "outcome"), [(True, Outcome.FAILURE), (False, Outcome.UNKNOWN)])
def test_reset_judges_the_episode_and_disarms(rig, at_fault, outcome):
    rig.start().tick()
    with pytest.raises(PaveError, match="an episode is running"):
        rig.controller.reset()
    rig.controller.stop("a test")
    with pytest.raises(PaveError, match="reset"):
        rig.controller.end_episode(Outcome.SUCCESS)
    facts = rig.controller.reset(at_fault)
    assert (facts.outcome, facts.reason) == (outcome, "safety stop: a test")
    assert rig.announced[-1] == facts
    assert rig.tick().token == ""
    assert [(e.kind, e.sequence, e.episode_id) for e in rig.events[1:]] == [
        ("stop", 2, facts.id),
        ("reset", 2, facts.id),
    ]


def test_a_wrong_posture_or_a_silent_camera_blocks_the_start_by_name(rig):
    rig.camera_fault = "/head: no message has arrived"
    rig.sense()
    with pytest.raises(PaveError, match="/head"):
        rig.start()
    rig.camera_fault = ""
    rig.posture[5] += 0.1
    rig.sense()
    with pytest.raises(PaveError, match="astribot_head_joint_2"):
        rig.start()
    assert not rig.announced


@pytest.mark.parametrize(("kind", "stops"), [(Kind.ROLLOUT, True), (Kind.DEMONSTRATION, False)])
def test_posture_drift_stops_only_a_policy(rig, kind, stops):
    rig.start(kind).posture[5] += 0.1
    rig.operate(rig.controller.last_action, 2)
    assert ("drifted" in rig.controller.stop_cause) == stops


@pytest.mark.parametrize("lost", ["state", "camera", "ticks"])
def test_losing_a_stream_or_time_is_a_stop(rig, lost):
    rig.start().answer(rig.rising())
    rig.tick()
    if lost == "state":
        rig.controller.sense(rig.joints * np.nan, rig.posture)
    elif lost == "camera":
        rig.controller.sense(rig.joints, rig.posture, "camera too old")
    else:
        rig.now_ns += 1_000_000_000
    step = rig.tick()
    assert (step.held, step.source) == (True, Source.NONE)
    assert np.isfinite(step.joint_target).all()
    assert lost in rig.events[-1].cause


def test_home_is_slow_and_leaves_the_grippers(rig):
    ready = rig.joints.copy()
    target = rig.start(Kind.DEMONSTRATION, absolute=True).controller.last_action + np.tile(
        [0.05, 0, 0.05, 0, 0, 0, 50], 2
    )
    rig.operate(target, 5)
    rig.controller.end_episode(Outcome.SUCCESS)
    rig.controller.home("tabletop")
    with pytest.raises(PaveError, match="going home"):
        rig.start()
    path = np.array([target] + [rig.tick().action_sent for _ in range(30)])
    assert np.linalg.norm(np.diff(path[:, :3], axis=0), axis=1).max() < 0.0105
    ready[[7, 15]] = 50
    np.testing.assert_allclose(rig.joints, ready, atol=1e-6)
    assert not rig.controller.homing
