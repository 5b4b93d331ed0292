"""The operator's control."""

from itertools import groupby

import numpy as np
import pytest

from pave_control.teleop.presses import RepeatFilter
from pave_control.teleop.takeover import Target
from pave_core.episode import Kind, Outcome, Source
from pave_core.errors import PaveError


def test_a_distant_target_moves_the_robot_only_as_it_moves(rig):
    at_press = rig.start().controller.last_action
    hand = at_press + np.tile([0.3, -0.2, 0.1, 0.5, 0, 0, 0], 2)
    rig.controller.take_over()
    np.testing.assert_allclose(rig.operate(hand).action_asked, at_press, atol=1e-9)
    lift = np.eye(14)[2] * 0.02
    np.testing.assert_allclose(rig.operate(hand + lift).action_sent, at_press + lift, atol=1e-9)


def test_the_gripper_keeps_its_command_until_the_trigger_crosses_it(rig):
    target = rig.start().controller.last_action.copy()
    target[6] = 60
    rig.answer(np.tile(target, (3, 1)))
    rig.tick(3)
    rig.controller.take_over()
    sent = []
    for target[6] in (0, 30, 70, 45):
        sent.append(rig.operate(target).action_sent[6])
    assert sent == [60, 60, 70, 45]


def test_a_chunk_in_flight_is_dropped_and_release_holds(rig):
    in_flight = rig.start().chunk(rig.rising())
    rig.tick()
    rig.controller.take_over(absolute=True)
    rig.operate(rig.rising(1, -0.02)[0])
    with pytest.raises(PaveError, match="release"):
        rig.controller.resume()
    rig.controller.release()
    assert rig.tick(20).source == Source.NONE
    assert rig.controller.chunk_request() is None
    rig.controller.resume()
    assert rig.controller.chunk_request().stamp_ns == rig.now_ns
    assert rig.controller.deliver(in_flight)
    rig.tick(2)
    assert [step.source for step in rig.frames] == [Source.CORRECTION]
    assert not rig.controller.stop_cause


def test_a_device_that_cannot_steer_takes_control_once_and_leaves_no_frame(rig):
    rig.start().answer(rig.rising())
    rig.tick()
    for _ in range(3):
        rig.controller.button("pedal", "hold")
        assert rig.tick().held
    assert [record.kind for record in rig.records if hasattr(record, "origin")] == ["arm", "takeover", "release"]
    assert ([step.source for step in rig.frames], rig.controller.stop_cause) == ([Source.POLICY], "")


def test_policy_human_policy_is_one_episode_of_three_runs(rig):
    rig.start().answer(rig.rising())
    rig.tick(3)
    rig.controller.take_over()
    first = rig.operate(rig.controller.last_action)
    rig.controller.release()
    rig.controller.resume()
    rig.answer(rig.rising())
    rig.tick(2)
    facts = rig.controller.end_episode(Outcome.SUCCESS)
    runs = [(source, len(list(steps))) for source, steps in groupby(rig.frames, lambda step: step.source)]
    assert runs == [("policy", 3), ("correction", 1), ("policy", 2)]
    assert {step.episode_id for step in rig.frames} == {facts.id}
    assert [(event.kind, event.sequence - first.sequence) for event in rig.events[1:]] == [
        ("takeover", 0),
        ("release", 1),
        ("resume", 1),
    ]


def test_the_same_motion_by_hand_and_by_policy_is_stored_alike(make_rig):
    policy, hand = make_rig().start(), make_rig().start(Kind.DEMONSTRATION)
    actions = policy.rising(step_m=0.06) - policy.rising(1, 0.06) + policy.controller.last_action
    policy.answer(actions)
    for action in actions:
        np.testing.assert_allclose(hand.operate(action).action_sent, policy.tick().action_sent, atol=1e-9)


def test_stale_input_is_a_stop(rig):
    rig.start().controller.take_over()
    rig.operate(rig.controller.last_action)
    rig.tick(2)
    assert (rig.events[-1].origin, rig.events[-1].cause) == ("operator", "the operator's input is older than 100 ms")


@pytest.mark.parametrize("target", [np.zeros(13), np.full(14, np.inf)])
def test_a_malformed_target_is_a_stop(rig, target):
    assert rig.start(Kind.DEMONSTRATION).operate(target).held
    assert "not 14 finite numbers" in rig.controller.stop_cause


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"frame_id": "world"}, "frame 'world'"), ({"form": "pose"}, "form 'pose'"), ({"idle_arm": "both"}, "'both'")],
)
def test_a_target_that_could_be_misread_is_a_stop(rig, fields, cause):
    assert rig.start(Kind.DEMONSTRATION).operate(np.zeros(14), **fields).held
    assert cause in rig.controller.stop_cause


def test_targets_from_before_the_press_or_from_another_device_move_nothing(rig):
    far = rig.start(Kind.DEMONSTRATION, absolute=True).rising(1, 0.03)[0]
    rig.controller.operate(Target(far, device="another"))
    assert rig.operate(far, stamp_ns=rig.now_ns - 1).held


@pytest.mark.parametrize("space", ["tool", "joint"])
def test_joints_half_a_radian_away_cause_no_jump(make_rig, space):
    rig = make_rig(space=space).start(Kind.DEMONSTRATION)
    at_press, leader = rig.joints, rig.joints + 0.5
    np.testing.assert_allclose(rig.operate(leader, form="joint").joint_target[:7], at_press[:7])
    step = rig.operate(leader + np.eye(16)[6] * 0.05, form="joint")
    np.testing.assert_allclose(step.joint_target[:7], (at_press + np.eye(16)[6] * 0.05)[:7])
    assert step.action_asked.shape == step.action_sent.shape == (rig.profile.action_size,)


def test_an_arm_that_joins_later_moves_from_its_own_press(rig):
    at_press = rig.start(Kind.DEMONSTRATION).controller.last_action
    rig.operate(np.zeros(14), idle_arm="right")
    hands = np.eye(14)[2] * 0.02 + np.eye(14)[9] * 0.3
    rig.operate(hands, idle_arm="right")
    step = rig.operate(hands)
    np.testing.assert_allclose(step.action_asked, at_press + np.eye(14)[2] * 0.02, atol=1e-6)


def test_a_held_button_takes_over_and_its_release_holds_and_its_silence_stops(make_rig):
    rig = make_rig(limits={"inference_timeout_ms": 1e5}).start()
    rig.hold("", 4)
    start = rig.controller.last_action
    step = rig.operate(np.eye(14)[2] * 0.25, 3, form="rate", device="pad")
    assert (step.source, step.action_sent[2] - start[2]) == (Source.CORRECTION, pytest.approx(0.03))
    assert rig.hold("").source == Source.NONE
    assert rig.hold("take_over", 3).source == Source.NONE  # A double press.
    rig.hold("", 4)
    rig.controller.button("pad", "take_over")
    rig.controller.operate(Target(np.zeros(14), "rate", device="pad"))
    rig.tick(3)
    assert "older than 100 ms" in rig.controller.stop_cause
    rig.controller.reset(False)
    rig.arm()
    assert rig.hold("take_over", 5).source == Source.NONE


def test_a_repeating_key_asks_once():
    now_ns = 0
    repeats = RepeatFilter(lambda: now_ns)
    repeats.check("resume")
    for now_ns in range(600_000_000, 3_000_000_000, 33_000_000):  # noqa: B007
        with pytest.raises(PaveError, match="repeating key"):
            repeats.check("resume")
    now_ns += 700_000_000
    repeats.check("resume")


def test_a_press_that_cannot_be_trusted_still_ends_the_policys_motion(rig):
    rig.start().answer(rig.rising())
    assert rig.hold("take_over", 2).held
    assert [event.kind for event in rig.events[1:]] == ["takeover", "release"]
    rig.controller.resume()
    assert rig.hold("take_over").source == Source.NONE
