"""The gamepad's mapping."""

import numpy as np
import pytest

from pave_control.teleop import gamepad
from pave_control.teleop.gamepad import Gamepad
from pave_control.teleop.mouse import mouse_rates
from pave_core.errors import PaveError


def pad(*down, axes=(0,) * 6):
    return Gamepad(axes, [button in down for button in range(21)])


def test_the_gamepad_reaches_every_axis_of_both_arms():
    reached = set()
    for shoulder, arm in ((gamepad.LB, 0), (gamepad.RB, 1)):
        inputs = [pad(shoulder, axes=sign * np.eye(6)[axis]) for axis in range(4) for sign in (1, -1)]
        inputs += [pad(shoulder, button) for button in (gamepad.UP, gamepad.DOWN, gamepad.LEFT, gamepad.RIGHT)]
        for each in inputs:
            assert (each.held, each.idle_arm) == ("take_over", ("right", "left")[arm])
            (axis,) = np.flatnonzero(rates := each.rates(0.5).reshape(2, 7)[arm])
            reached.add((arm, axis, rates[axis]))
    assert reached == {(arm, axis, rate) for arm in range(2) for axis in range(6) for rate in (-0.5, 0.5)}
    both = pad(gamepad.LB, gamepad.RB, axes=(0.05, 1, -1, 0, -1, 0))
    assert both.rates(1).tolist() == [1, 0, 0, 0, 0, 0, 100, 0, -1, 0, 0, 0, 0, 0]


def test_while_both_arms_are_held_each_reaches_every_axis_and_a_wrist_turns_alone():
    both = gamepad.LB, gamepad.RB
    for arm, click in enumerate((gamepad.LEFT_STICK, gamepad.RIGHT_STICK)):
        pushes = [sign * np.eye(6)[2 * arm + axis] for axis in range(2) for sign in (1, -1)]
        moves = [pad(*both, axes=axes) for axes in pushes] + [pad(*both, gamepad.UP), pad(*both, gamepad.DOWN)]
        turns = [pad(*both, click, axes=axes) for axes in pushes]
        turns += [pad(*both, click, gamepad.LEFT), pad(*both, click, gamepad.RIGHT)]
        reached = {tuple(each.rates(1).reshape(2, 7)[arm, :6]) for each in moves + turns}
        assert reached == {tuple(sign * axis) for axis in np.eye(6) for sign in (1, -1)}
        for each in turns:
            assert not each.rates(1).reshape(2, 7)[1 - arm].any()
            assert not each.requests(pad(*both))


def test_a_mouse_has_a_dead_zone_reaches_full_speed_and_refuses_another_layout():
    assert mouse_rates([0.02, 0.69, -1.5, 0, 0, 0], "mouse").tolist() == [0, 1, -1, 0, 0, 0]
    for axes in ([0] * 8, [float("nan")] * 6):
        with pytest.raises(PaveError, match="mouse: the axes are not 6 finite numbers"):
            mouse_rates(axes, "mouse")


def test_only_a_fresh_press_asks_and_a_stop_comes_alone():
    def names(now, before):
        return [name for name, _ in now.requests(before)]

    assert names(pad(gamepad.A), pad()) == ["resume"]
    assert names(pad(gamepad.A), pad(gamepad.A)) == names(pad(gamepad.A), None) == []
    assert names(pad(gamepad.A, gamepad.B), pad()) == names(pad(gamepad.B), pad(gamepad.B)) == ["stop"]
    assert names(pad(gamepad.LB, gamepad.LEFT, gamepad.LEFT_STICK), pad(gamepad.LB)) == []
    with pytest.raises(PaveError, match="game_controller_node"):
        Gamepad([0] * 8, [0] * 11)
