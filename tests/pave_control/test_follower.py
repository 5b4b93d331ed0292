"""Which steps the driver obeys, and what it commands between them."""

from dataclasses import replace

import numpy as np
import pytest


@pytest.fixture
def step(rig):
    """The next step, not yet given to the follower: 0.1 on every joint."""
    rig.arm()
    last = rig.tick()
    return replace(rig.controller.tick(), joint_target=last.joint_target + 0.1, held=False)


def test_the_target_is_reached_one_tick_after_the_step(rig, step):
    assert rig.follower.accept(step)
    moved = []
    for _ in range(4):
        moved.append(rig.follower.command()[0] - rig.joints[0])
        rig.now_ns += rig.profile.period_ns // 2
    assert moved == pytest.approx([0, 0.05, 0.1, 0.1])


@pytest.mark.parametrize(
    "change",
    [
        {"token": "another"},
        {"token": ""},
        {"sequence": 1},
        {"expiry_ns": 1},
        {"joint_target": np.full(16, np.nan)},
        {"joint_target": np.zeros(14)},
    ],
)
def test_other_steps_move_nothing(rig, step, change):
    assert not rig.follower.accept(replace(step, **change))
    rig.now_ns += rig.profile.period_ns
    np.testing.assert_array_equal(rig.follower.command(), rig.joints)


def test_it_holds_where_the_arms_are_when_steps_cease_until_it_is_armed_again(rig, step):
    rig.follower.accept(step)
    rig.now_ns = step.expiry_ns + 1
    held = rig.follower.command(rig.joints)
    np.testing.assert_array_equal(held[:7], rig.joints[:7])
    assert held[7] == step.joint_target[7]
    assert "steps ceased" in rig.follower.fault
    assert not rig.follower.accept(replace(step, sequence=99, expiry_ns=2 * rig.now_ns))
    np.testing.assert_array_equal(rig.follower.command(rig.joints + 1), held)
    rig.follower.disarm()
    assert rig.follower.command() is None
