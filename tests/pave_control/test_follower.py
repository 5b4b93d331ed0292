"""Which steps the driver obeys, what it commands between them, and how it comes to rest."""

from dataclasses import replace

import numpy as np
import pytest

from pave_core.episode import Kind


@pytest.fixture
def step(rig):
    """The next step, not yet given to the follower: 0.1 on every joint."""
    rig.arm()
    last = rig.tick()
    step = rig.controller.tick()
    rig.controller.drain()
    return replace(step, joint_target=last.joint_target + 0.1, held=False)


def test_a_step_is_spread_over_the_commands_of_a_tick_and_never_passed(rig, step):
    start = rig.joints
    assert rig.follower.accept(step)
    rig.drive(20)
    moved = np.array(rig.commands[-20:]) - start
    assert (np.diff(moved[:11, 0]) > 0).all()
    assert moved[9, 0] > 0.07
    assert moved[:, 0].max() == pytest.approx(0.1) == moved[-1, 0]
    assert moved[[4, 9], 7] == pytest.approx([0.05, 0.1])


@pytest.mark.parametrize("change", [{"token": "another"}, {"token": ""}, {"sequence": 1}, {"expiry_ns": 1}])
def test_other_steps_move_nothing(rig, step, change):
    start = rig.joints
    assert not rig.follower.accept(replace(step, **change))
    rig.drive(10)
    np.testing.assert_array_equal(rig.joints, start)
    assert not rig.follower.fault


@pytest.mark.parametrize("target", [np.full(16, np.nan), np.zeros(14)])
def test_a_damaged_step_is_a_fault(rig, step, target):
    assert not rig.follower.accept(replace(step, joint_target=target))
    assert "not 16 finite numbers" in rig.follower.fault
    assert not rig.follower.accept(replace(step, sequence=99))


def test_a_first_step_far_from_the_robot_is_refused(rig):
    rig.arm()
    rig.joints = rig.joints + 0.4
    rig.tick()
    assert "measured state" in rig.follower.fault
    assert set(rig.commands) == {None}


def test_a_state_that_goes_stale_just_before_the_first_step_is_named_as_the_cause(rig):
    rig.arm()
    rig.driver_sensing_fault = "/joints: the newest message is older than 100 ms"
    rig.tick()
    assert rig.follower.fault == rig.driver_sensing_fault
    assert set(rig.commands) == {None}


def test_without_a_measured_state_a_hold_only_brakes(rig, step):
    rig.follower.accept(step)
    rig.drive(20)
    braked_at = rig.follower.position
    rig.jammed = True
    rig.joints = rig.joints - 0.02
    rig.driver_sensing_fault = "/joints: the newest message is older than 100 ms"
    rig.follower.hold()
    rig.drive(50)
    assert rig.follower.at_rest
    np.testing.assert_allclose(rig.follower.position, braked_at)


def test_it_holds_by_itself_when_steps_cease_even_if_the_clock_is_set_back(rig, step):
    rig.follower.accept(step)
    rig.clock_error_ns = -(10**12)
    rig.drive(31)
    assert "steps ceased" in rig.follower.fault
    assert not rig.follower.accept(replace(step, sequence=99, expiry_ns=2 * rig.now_ns))
    rig.drive(30)
    assert rig.commands[-1] is None


def test_it_brakes_from_full_speed_within_the_acceleration_limit(make_rig):
    rig = make_rig(space="joint", limits={"tool_turn_rad_s": 99, "tool_speed_m_s": 9, "tool_step_m": 9, "table": None})
    rig.arm()
    rig.tick()
    rig.start(Kind.DEMONSTRATION, absolute=True).operate(rig.joints + np.eye(16)[6] * 1.5, 3)
    rig.controller.stop("a test")
    rig.tick(5)
    speeds = np.diff([command[6] for command in rig.commands if command is not None]) / 0.01
    assert speeds.max() > 2
    assert np.abs(np.diff(speeds)).max() <= 30 * 0.01 + 1e-9
    assert np.flatnonzero(speeds)[-1] < 10 + 30 + 10


def test_a_wild_measurement_is_not_latched(rig, step):
    rig.follower.accept(step)
    rig.drive(20)
    rig.jammed, rig.joints = True, rig.joints + 1.5
    rig.drive(60)
    np.testing.assert_allclose(rig.follower.position, step.joint_target)
