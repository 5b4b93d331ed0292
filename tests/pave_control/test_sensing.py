"""Cameras, fault codes, latency and the gamepad."""

from types import SimpleNamespace

import numpy as np
import pytest

from pave_control import gamepad
from pave_control.faults import FaultWatch, vendor_fault
from pave_control.gamepad import Gamepad
from pave_control.latency import Latency
from pave_control.sensing import CameraWatch
from pave_core.errors import PaveError

MS = 1_000_000
JPEG = b"\xff\xd8\xff...\xff\xd9"


@pytest.mark.parametrize(
    ("age_ms", "data", "fault"),
    [
        (60, JPEG, ""),
        (150, JPEG, "more than 100 ms behind another camera"),
        (250, JPEG, "the newest message is older than 200 ms"),
        (0, JPEG[:-1], "the image is not a whole JPEG or PNG"),
    ],
)
def test_a_stale_skewed_or_damaged_camera_is_named(rig, age_ms, data, fault):
    watch, now_ns = CameraWatch(rig.profile), rig.now_ns
    for topic in watch.topics[:-1]:
        watch.add(topic, SimpleNamespace(format="jpeg", data=JPEG), now_ns)
    watch.add(watch.topics[-1], SimpleNamespace(format="jpeg", data=data), now_ns - age_ms * MS)
    assert watch.fault(now_ns) == (fault and f"{watch.topics[-1]}: {fault}")


@pytest.mark.parametrize(
    ("codes", "fault"),
    [
        ([12000000, 13000000, 13130002, 14120001, 12208000, 12213000], ""),
        ([12000000, 12000000, 12200100], "the e-stop is pressed (code 12200100)"),
        ([13231006], "the robot reports fault 13231006"),
    ],
)
def test_vendor_faults_are_told_from_warnings_and_status(codes, fault):
    assert vendor_fault(codes) == fault


def test_a_fault_is_news_once_and_lasts_while_it_is_repeated(rig):
    steady, device = (each.topic for each in rig.profile.driver.fault_topics)
    watch = FaultWatch(rig.profile.driver.fault_topics, rig.clocks.steady)
    assert f"{steady}: silent" in watch.fault()
    assert [bool(watch.add(device, [12200100])) for _ in range(2)] == [True, False]
    watch.add(steady, [13000000])
    assert "e-stop" in watch.fault()
    rig.now_ns += 2500 * MS
    assert "silent" in watch.fault()
    watch.add(steady, [13000000])
    assert not watch.fault()


def test_latency_blocks_until_it_is_measured_and_while_its_p99_is_too_long(rig):
    latency = Latency(rig.clocks)
    latency.watch("a", 100 * MS)

    def answer(count, wait_ms):
        for _ in range(count):
            rig.now_ns += 1000 * MS
            latency.asked(request := latency.probe())
            rig.now_ns += wait_ms * MS
            assert latency.probe() is None
            latency.answered(request.refuse("a", 0, ""))

    answer(19, 40)
    assert "being measured" in latency.fault()
    answer(81, 40)
    assert not latency.fault()
    answer(2, 300)
    assert latency.fault() == "the policy's p99 latency is 300 ms, but it was trained for 100 ms"
    latency.watch("b", 400 * MS)
    assert "being measured" in latency.fault()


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


def test_only_a_fresh_press_asks_and_a_stop_comes_alone():
    def names(now, before):
        return [name for name, _ in now.requests(before)]

    assert names(pad(gamepad.A), pad()) == ["resume"]
    assert names(pad(gamepad.A), pad(gamepad.A)) == names(pad(gamepad.A), None) == []
    assert names(pad(gamepad.A, gamepad.B), pad()) == names(pad(gamepad.B), pad(gamepad.B)) == ["stop"]
    assert names(pad(gamepad.LB, gamepad.LEFT, gamepad.LEFT_STICK), pad(gamepad.LB)) == []
    with pytest.raises(PaveError, match="game_controller_node"):
        Gamepad([0] * 8, [0] * 11)
