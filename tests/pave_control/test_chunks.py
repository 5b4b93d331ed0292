"""Which of the policy's actions are executed, and when."""

from dataclasses import replace

import numpy as np
import pytest

from pave_core.episode import Outcome


def test_an_answer_before_the_tick_costs_no_hold(rig):
    rig.start()
    for _ in range(10):
        if rig.controller.chunk_request():
            rig.answer(rig.rising())
        assert not rig.tick().held
    assert [(step.chunk_id, step.chunk_index) for step in rig.frames] == [(c, i) for c in (1, 2) for i in range(5)]


def test_a_slow_first_inference_starts_at_row_zero(rig):
    chunk = rig.start().chunk(actions := rig.rising())
    assert rig.tick(7).held
    assert not rig.controller.deliver(chunk)
    rig.tick(5)
    np.testing.assert_array_equal([step.action_sent for step in rig.frames], actions)


def test_a_chunk_later_than_its_own_length_is_dropped_and_asked_for_again(rig):
    rig.start().answer(rig.rising())
    rig.tick(5)
    late = rig.chunk(rig.rising())
    rig.tick(6)
    assert "later than its own length" in rig.controller.deliver(late)
    assert rig.tick().held
    assert rig.controller.chunk_request().chunk_id == late.chunk_id + 1
    rig.tick(5)
    assert "no usable chunk came within 1000 ms" in rig.controller.stop_cause


def test_nothing_of_one_episode_is_sent_in_the_next(rig):
    chunk = rig.start().chunk(rig.rising())
    rig.controller.deliver(chunk)
    last = rig.tick(2)
    rig.controller.end_episode(Outcome.SUCCESS)
    rig.start().tick()
    assert rig.controller.deliver(chunk)
    step = rig.tick(3)
    assert len(rig.frames) == 2
    np.testing.assert_array_equal(step.action_sent, last.action_sent)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda chunk: {"actions": np.append(chunk.actions[:-1], np.nan)}, "not finite"),
        (lambda chunk: {"actions": chunk.actions[:-1]}, "69 numbers"),
        (lambda chunk: {"horizon": 0, "actions": np.empty(0)}, "0 numbers"),
        (lambda chunk: {"error": "no such word"}, "no such word"),
        (lambda chunk: {"policy_id": "another"}, "another"),
        (lambda chunk: {"frame_id": "world"}, "in the frame 'world'"),
    ],
)
def test_a_bad_chunk_sends_nothing_and_stops(rig, damage, cause):
    chunk = rig.start().chunk(rig.rising())
    rig.controller.deliver(replace(chunk, **damage(chunk)))
    rig.tick(2)
    assert not rig.frames
    assert (rig.events[-1].kind, rig.events[-1].origin) == ("stop", "policy")
    assert cause in rig.events[-1].cause
