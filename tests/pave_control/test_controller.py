"""Arming, episodes and stops."""

from functools import partial

import numpy as np
import pytest

from pave_control.controller import Controller
from pave_control.safety.envelope import Envelope
from pave_control.vendor_teleop import Watcher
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
    bare = Controller(rig.profile.model_copy(update={"limits": None}), rig.clocks)
    bare.sense(rig.joints, rig.posture)
    with pytest.raises(PaveError, match="has no limits"):
        bare.arm()
    assert not bare.token


def test_a_trial_is_discarded_only_with_a_reason(rig):
    controller = rig.start(Kind.EVALUATION).controller
    for end in (lambda: None, lambda: controller.end_episode(Outcome.FAILURE)):
        end()
        with pytest.raises(PaveError, match="only with a reason"):
            controller.discard(" ")
    assert controller.discard("a cable came loose").outcome == Outcome.DISCARDED


def test_a_demonstration_may_take_ten_step_limits(make_rig):
    rig = make_rig(step_limit=3).start(Kind.DEMONSTRATION)
    while rig.controller.episode:
        rig.operate(rig.controller.last_action)
    assert len(rig.frames) == 30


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


def squeeze_and_press(rig):
    target = rig.start(Kind.DEMONSTRATION, absolute=True).controller.last_action.copy()
    target[2] -= 0.02
    target[6] = 80
    rig.jammed = True  # It presses on the table, around a block.
    rig.joints[7] = 60
    rig.operate(target, 4)
    return target


def test_a_stop_latches_the_measured_arms_once_and_keeps_the_grip(rig):
    target, pressed = squeeze_and_press(rig), rig.joints.copy()
    rig.controller.stop("a test")
    rig.operate(target, 2)
    rig.joints = rig.joints + 0.01
    assert rig.operate(target, 3).held
    np.testing.assert_allclose(rig.follower.position[:8], [*pressed[:7], 80], atol=1e-6)
    assert rig.commands[-1] is None
    for request in (rig.controller.resume, rig.controller.take_over, rig.controller.arm):
        with pytest.raises(PaveError, match=r"stopped \(a test\)"):
            request()

    rig.controller.reset()
    rig.arm()
    rig.tick()
    assert rig.commands[-10][7] == 80


def test_a_release_also_ends_the_pressing(rig):
    squeeze_and_press(rig)
    rig.controller.release()
    assert rig.tick(10).held
    np.testing.assert_allclose(rig.follower.position[:8], [*rig.joints[:7], 80], atol=1e-6)


def test_the_step_that_stops_does_not_wait_for_a_tick_and_every_cause_is_an_event(rig):
    rig.start().tick()
    rig.controller.stop("first")
    step, event = rig.controller.drain()
    assert (step.stopped, step.stamp_ns, step.sequence) == (True, rig.now_ns, event.sequence)
    assert (event.in_control, event.policy_id) == (Source.POLICY, "a-policy")
    for cause in ("second", "first", "second"):
        rig.controller.stop(cause)
    assert [event.cause for event in rig.controller.drain()] == ["second"]
    rig.controller.stop("second", anew=True)
    assert (len(rig.controller.drain()), rig.controller.stop_cause) == (1, "first")


@pytest.mark.parametrize("stopped", [True, False])
def test_a_restarted_controller_is_stopped_and_still_grips(rig, stopped):
    squeeze_and_press(rig)
    if stopped:
        rig.controller.stop("a test")
    latch, rig.controller = rig.controller.latch, Controller(rig.profile, rig.clocks)
    rig.controller.restore(latch)
    rig.sense()
    with pytest.raises(PaveError, match="a test" if stopped else "ended while the robot was armed"):
        rig.arm()
    assert rig.events[-1].episode_id == latch.episode_id
    rig.controller.reset(policy_at_fault=True)
    assert (rig.events[-1].episode_id, rig.events[-1].cause) == (latch.episode_id, "the policy caused the stop")
    rig.arm()
    assert rig.tick().joint_target[7] == 80


@pytest.mark.parametrize(("during_the_stop", "commanded"), [(0, 0), (40, 40), (70, 80), (95, 95)])
def test_a_gripper_that_is_moved_during_a_stop_does_not_snap_back(rig, during_the_stop, commanded):
    squeeze_and_press(rig)
    rig.controller.stop("a test")
    rig.joints[7] = during_the_stop
    rig.tick(5)
    rig.controller.reset()
    rig.arm()
    assert rig.tick().joint_target[7] == commanded


def test_a_torso_that_moves_while_the_robot_is_armed_causes_no_jump(rig):
    rig.arm()
    rig.posture[3] += 0.04
    before = rig.tick(2).joint_target
    rig.controller.take_over()
    np.testing.assert_allclose(rig.operate(np.zeros(14), form="rate").joint_target, before, atol=1e-3)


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
        ("reset", 3, facts.id),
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


@pytest.mark.parametrize("part", ["posture", "chassis"])
@pytest.mark.parametrize(("kind", "stops"), [(Kind.ROLLOUT, True), (Kind.DEMONSTRATION, False)])
def test_drift_stops_a_policy_and_spoils_a_demonstrations_frames(rig, kind, stops, part):
    getattr(rig.start(kind), part)[-1] += 0.1
    assert bool(rig.operate(rig.controller.last_action, 2).fault) != stops
    assert ("drifted" in rig.controller.stop_cause) == stops


@pytest.mark.parametrize("lost", ["state", "camera", "ticks", "clock"])
def test_losing_a_stream_or_time_is_a_stop(rig, lost):
    rig.start().answer(rig.rising())
    rig.tick()
    if lost == "state":
        rig.controller.sense(rig.joints * np.nan, rig.posture)
    elif lost == "camera":
        rig.controller.sense(rig.joints, rig.posture, "camera too old")
    elif lost == "clock":
        rig.clock_error_ns = -3_000_000_000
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
    with pytest.raises(PaveError, match="homing"):
        rig.start()
    path = np.array([target] + [rig.tick().action_sent for _ in range(30)])
    assert np.linalg.norm(np.diff(path[:, :3], axis=0), axis=1).max() < 0.0105
    ready[[7, 15]] = 50
    np.testing.assert_allclose(rig.joints, ready, atol=1e-6)
    assert rig.controller.activity == "idle"


def test_home_gives_way_to_a_held_button(rig):
    rig.joints = rig.joints + np.eye(16)[3] * 0.2
    rig.arm()
    rig.hold("", 4)
    rig.controller.home("tabletop")
    moved = rig.hold("", 2)
    assert rig.controller.activity == "homing"
    rig.operate(np.zeros(14), 3, form="rate", device="pad")
    np.testing.assert_allclose(rig.hold("").action_sent, moved.action_sent, atol=1e-6)
    assert rig.controller.activity == "idle"


def test_sunken_arms_can_only_be_jogged_and_only_toward_the_limits(rig):
    rig.joints = rig.joints + np.tile([0, 0, 0, -0.45, 0, 0.2, 0, 0], 2)
    rig.arm()
    assert rig.controller.activity == "outside_limits"
    for request in (rig.start, rig.controller.take_over, lambda: rig.controller.home("tabletop")):
        with pytest.raises(PaveError, match="jog"):
            request()
    assert rig.hold("jog", 3).held  # It was never seen released.
    rig.hold("", 4)
    assert not rig.hold("jog", 2).held
    assert rig.hold("", 4).held
    envelope = Envelope(rig.profile)
    past = [envelope.excess(rig.hold("jog").joint_target, rig.posture).clip(0) for _ in range(120)]
    assert past[0].max() > 0.03
    assert np.diff(past, axis=0).max() <= 1e-4
    assert (past[-1].max(), rig.controller.activity) == (0, "idle")
    rig.hold("", 4)
    with pytest.raises(PaveError, match="inside the limits"):
        rig.hold("jog")
    rig.controller.home("tabletop")
    rig.tick(100)
    np.testing.assert_allclose(rig.joints, rig.profile.task("tabletop").ready, atol=1e-5)


def test_a_stopped_rollout_is_not_reset_without_an_answer_nor_ended_invalid_without_a_reason(rig):
    rig.start().controller.stop("a test")
    with pytest.raises(PaveError, match="whether the policy caused"):
        rig.controller.reset()
    with pytest.raises(PaveError, match="what was wrong"):
        rig.controller.end_episode(Outcome.INVALID)
    assert rig.controller.end_episode(Outcome.INVALID, "a loose camera").outcome == Outcome.INVALID
    assert rig.controller.stop_cause


def test_discard_marks_the_open_episode_or_else_the_last(rig):
    with pytest.raises(PaveError, match="no episode"):
        rig.controller.discard()
    first = rig.start().controller.end_episode(Outcome.SUCCESS)
    assert (rig.controller.discard("wrong block").id, rig.announced[-1].outcome) == (first.id, Outcome.DISCARDED)
    assert rig.start().controller.discard().id != first.id
    assert rig.controller.episode is None


def test_a_discard_that_names_an_episode_never_strikes_another(rig):
    first = rig.start().controller.end_episode(Outcome.SUCCESS)
    with pytest.raises(PaveError, match="is not the newest"):
        rig.start().controller.discard(episode_id=first.id)
    assert rig.controller.episode is not None


def test_restoring_gives_an_episode_its_own_ending_back_until_the_next_one_starts(rig):
    controller = rig.start().controller
    ending = controller.end_episode(Outcome.FAILURE, "dropped it", corrections_kept=False)
    with pytest.raises(PaveError, match="neither discarded nor invalid"):
        controller.restore_episode()
    controller.discard("a slip")
    with pytest.raises(PaveError, match="keeps that outcome"):
        controller.restore_episode(outcome=Outcome.SUCCESS)
    controller.restore_episode(ending.id)
    assert rig.announced[-1] == ending
    controller.discard()
    with pytest.raises(PaveError, match="an episode is open"):
        rig.start().controller.restore_episode()


def test_an_episode_that_was_struck_while_stopped_needs_an_outcome_and_is_no_success(rig):
    controller = rig.start().controller
    controller.stop("a hand")
    controller.end_episode(Outcome.INVALID, "a slip")
    with pytest.raises(PaveError, match="say whether it was a success"):
        controller.restore_episode()
    with pytest.raises(PaveError, match="was no success"):
        controller.restore_episode(outcome=Outcome.SUCCESS)
    assert controller.restore_episode(outcome=Outcome.FAILURE).outcome == Outcome.FAILURE


def test_a_dry_run_expects_no_motion_and_trains_nothing(make_rig):
    rig = make_rig(make=partial(Controller, dry_run=True))
    target = rig.start(Kind.DEMONSTRATION, absolute=True).controller.last_action + np.eye(14)[0] * 0.15
    target[6] = 100
    rig.jammed = True
    np.testing.assert_allclose(rig.operate(target, 20).action_sent, target)
    rig.controller.end_episode(Outcome.SUCCESS)
    with pytest.raises(PaveError, match="dry run"):
        rig.controller.restore_episode(outcome=Outcome.SUCCESS)
    assert {facts.outcome for facts in rig.announced} == {Outcome.DISCARDED}
    assert rig.controller.latch.grip.commanded == ()


def test_a_watcher_records_accepted_targets_and_never_the_state_in_their_place(make_rig):
    rig = make_rig(make=Watcher, space="joint")
    with pytest.raises(PaveError, match="only records"):
        rig.arm()
    with pytest.raises(PaveError, match="accepted targets"):
        rig.controller.start_episode(rig.facts(Kind.DEMONSTRATION))
    rig.controller.sense_action(rig.joints + 0.1)
    rig.controller.start_episode(rig.facts(Kind.DEMONSTRATION))
    step = rig.tick()
    assert (step.token, step.held, step.source, step.fault) == ("", False, Source.DEMONSTRATION, "")
    np.testing.assert_array_equal(step.action_sent, rig.joints + 0.1)
    rig.controller.lose_action("/accepted: too old")
    step = rig.tick()
    assert (step.fault, step.action_sent.size) == ("/accepted: too old", 0)
    assert set(rig.commands) == {None}
