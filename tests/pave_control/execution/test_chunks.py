"""Which of the policy's actions are executed, and when."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pave_control.execution.chunking import Chunking
from pave_control.execution.motion_figures import Motion, measure_motion
from pave_core.episode import Execution, Outcome
from pave_core.errors import PaveError
from pave_core.messages.values import Step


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


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 4), st.integers(0, 2), st.lists(st.integers(0, 6), min_size=12, max_size=12))
def test_in_real_time_no_action_is_skipped_or_repeated_and_only_a_late_answer_idles(make_rig, committed, more, delays):
    """The policy's row i is for the tick i after its request, so a sound join gives one straight line."""
    rig = make_rig().start(chunking=Chunking(committed, executed := committed + more))
    line, on_its_way, late, delays = rig.rising(40, 0.001), None, 0, iter(delays)
    while len(rig.frames) < 12:
        if on_its_way is None and (request := rig.controller.chunk_request()):
            assert request.committed.size == 14 * committed * bool(rig.frames)
            on_its_way, ticks = rig.chunk(line[len(rig.frames) :][:10]), next(delays)
            allowed = committed if rig.frames else ticks
        if on_its_way is not None and not ticks:
            assert not rig.controller.deliver(on_its_way)
            on_its_way = None
            continue
        rig.tick()
        if on_its_way is not None:
            ticks, allowed, late = ticks - 1, allowed - 1, late + (allowed <= 0)
    np.testing.assert_array_equal([step.action_asked for step in rig.frames], line[:12])
    cycle = list(range(committed, committed + executed))
    assert [step.chunk_index for step in rig.frames] == [*range(committed), *cycle * 12][:12]
    assert measure_motion([record for record in rig.records if isinstance(record, Step)]).idle_ticks == late


def test_a_chunk_that_forgets_the_committed_actions_stops_the_robot(rig):
    rig.start(chunking=Chunking(2, 3)).answer(rig.rising())
    rig.tick(4)
    chunk = rig.chunk(rig.rising())
    rig.controller.deliver(replace(chunk, actions=chunk.actions + 1e-3))
    assert "does not go on from the committed actions" in rig.controller.stop_cause
    assert rig.tick().held


def test_the_waiting_mode_can_execute_only_part_of_a_chunk_and_its_motion_is_measured(rig):
    rig.start(chunking=Chunking(0, 3)).answer(rig.rising())
    rig.tick(5)
    rig.answer(rig.rising(step_m=0.02))
    rig.tick(2)
    assert [step.chunk_index for step in rig.frames] == [0, 1, 2, 0, 1]
    motion = measure_motion([record for record in rig.records if isinstance(record, Step)])
    assert (motion.ticks, motion.idle_ticks, motion.boundary.count, motion.inside.count) == (7, 2, 1, 3)
    both = Motion.joined([motion, motion])
    figures = both.boundary.mean["position_m"], both.inside.mean["position_m"], both.inside.largest["position_m"]
    assert figures == pytest.approx((0.02, 0.04 / 3, 0.02))


@pytest.mark.parametrize(
    ("usual", "asked", "expected"),
    [
        ((1, 2), (), (1, 2)),
        ((1, 2), (Execution.WAIT,), (0, 2)),
        ((1, 2), (Execution.AUTO, 4), (4, 4)),
        ((1, 2), (Execution.AUTO, 0, 9), (1, 9)),
        ((5, 12), (), (4, 6)),
    ],
)
def test_a_bundles_usual_counts_give_way_to_what_is_asked_and_to_its_training(usual, asked, expected):
    interface = SimpleNamespace(horizon=10, max_delay=4, usual_committed=usual[0], usual_executed=usual[1])
    assert Chunking.choose(interface, *asked) == expected


@pytest.mark.parametrize(
    ("max_delay", "asked", "expected"),
    [
        (8, (), (8, 12)),
        (0, (), (0, 20)),
        (8, (Execution.WAIT,), (0, 20)),
        (8, (Execution.AUTO, 2, 5), (2, 5)),
        (0, (Execution.REAL_TIME,), "cannot run in real time"),
        (8, (Execution.AUTO, 9), "allow 8"),
        (8, (Execution.WAIT, 1), "allow 0"),
        (8, (Execution.AUTO, 0, 7), "must be 8 to 12"),
        (8, (Execution.AUTO, 0, 13), "must be 8 to 12"),
    ],
)
def test_a_bundle_runs_only_as_it_was_trained(max_delay, asked, expected):
    interface = SimpleNamespace(horizon=20, max_delay=max_delay, usual_committed=0, usual_executed=0)
    if isinstance(expected, tuple):
        assert Chunking.choose(interface, *asked) == expected
    else:
        with pytest.raises(PaveError, match=expected):
            Chunking.choose(interface, *asked)
