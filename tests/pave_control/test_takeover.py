"""The operator's control."""

from itertools import groupby

import numpy as np
import pytest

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
