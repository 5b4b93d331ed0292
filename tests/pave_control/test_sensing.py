"""Cameras, fault codes and the policy's latency."""

from types import SimpleNamespace

import pytest

from pave_control.execution.latency import Latency
from pave_control.safety.faults import FaultWatch, vendor_fault
from pave_control.sensing import CameraWatch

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
