import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pave_core.errors import InvalidFrameError
from pave_core.sensing.alignment import Sample, Stream

MS = 1_000_000
MAX_AGE_MS = 40
DELIVERIES = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 60)), max_size=40)


def samples(deliveries):
    """Messages that arrive after the given gaps, each as late as its given delay, so that stamps come in any order."""
    now_ms = 100
    for number, (gap_ms, delay_ms) in enumerate(deliveries):
        now_ms += gap_ms
        yield Sample((now_ms - delay_ms) * MS, now_ms * MS, number)


def chosen(stream, time_ns):
    try:
        return stream.at(time_ns)
    except InvalidFrameError:
        return None


@settings(max_examples=200, derandomize=True, deadline=None)
@given(DELIVERIES, st.integers(50, 900))
def test_a_stream_gives_the_newest_stamp_that_had_arrived_if_it_is_young(deliveries, time_ms):
    stream = Stream("/t", MAX_AGE_MS * MS)
    expected = None
    for sample in samples(deliveries):
        if sample.arrival_ns > (time_ms + MAX_AGE_MS) * MS:
            break
        stream.add(sample)
        if sample.arrival_ns <= time_ms * MS and (expected is None or sample.stamp_ns > expected.stamp_ns):
            expected = sample
    if expected and expected.stamp_ns < (time_ms - MAX_AGE_MS) * MS:
        expected = None
    assert chosen(stream, time_ms * MS) == expected


@settings(max_examples=100, derandomize=True, deadline=None)
@given(DELIVERIES)
def test_a_stream_offers_every_young_message_newest_first(deliveries):
    stream, arrived = Stream("/t", MAX_AGE_MS * MS), []
    for sample in samples(deliveries):
        stream.add(sample)
        arrived.append(sample)
        young = [each for each in arrived if sample.arrival_ns - each.stamp_ns <= MAX_AGE_MS * MS]
        if young:
            assert list(stream.offers(sample.arrival_ns)) == sorted(young, key=lambda each: -each.stamp_ns)


def test_a_stamp_from_the_future_is_named_and_hides_nothing():
    stream = Stream("/camera", MAX_AGE_MS * MS)
    stream.add(Sample(9000 * MS, 100 * MS, "wrong clock"))
    with pytest.raises(InvalidFrameError, match="/camera: its stamps are ahead"):
        stream.at(100 * MS)
    stream.add(Sample(110 * MS, 110 * MS, "sound"))
    assert stream.at(120 * MS).message == "sound"


def test_a_live_stream_survives_a_clock_that_is_set_back():
    stream = Stream("/joints", max_age_ns=100)
    for time_ns in (5000, 5010, 1000, 1010):
        stream.add(Sample(time_ns, time_ns, time_ns))
    assert stream.at(1020).message == 1010
