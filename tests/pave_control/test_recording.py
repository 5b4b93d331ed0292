"""Bags, as other readers see them."""

import hashlib
import json
from collections import defaultdict

import numpy as np
import pytest
from mcap.exceptions import EndOfFile
from mcap.reader import make_reader
from mcap.records import Message
from mcap.stream_reader import StreamReader
from rosbags.highlevel import AnyReader

from pave_control import wire
from pave_control.bag_writer import BagWriter
from pave_control.recorder import Recorder
from pave_control.records import Chunk, Step
from pave_control.sensing import CameraWatch
from pave_core.episode import Outcome
from pave_core.errors import PaveError
from pave_core.messages import typestore
from pave_core.profile import Profile

SECOND_NS = 1_000_000_000
IMAGE = "sensor_msgs/msg/CompressedImage"


def image(time_ns, little_endian=True):
    store = typestore()
    message = store.types[IMAGE](wire.header(time_ns, store.types.get), "jpeg", np.zeros(9, np.uint8))
    return bytes(store.serialize_cdr(message, IMAGE, little_endian=little_endian))


def read(bag):
    """By topic, using only the definitions in the bag."""
    messages = defaultdict(list)
    with AnyReader([bag]) as reader:
        for connection, _, cdr in reader.messages():
            messages[connection.topic].append(reader.deserialize(cdr, connection.msgtype))
    return messages


def test_a_bag_gives_back_its_records_profile_and_checksums(rig, tmp_path):
    chunk = rig.start().chunk(rig.rising())
    rig.controller.deliver(chunk)
    step = rig.tick(3)
    facts = rig.controller.end_episode(Outcome.SUCCESS, "tidy")
    writer = BagWriter(bag := tmp_path / "bag", rig.profile, facts.id)
    for record in [chunk, *rig.records, *rig.controller.drain()]:
        writer.write_record(record, record.stamp_ns)
    writer.close()

    messages = read(bag)
    np.testing.assert_equal(vars(wire.from_message(Step, messages["/pave/step"][-1])), vars(step))
    np.testing.assert_equal(vars(wire.from_message(Chunk, messages["/pave/chunk"][0])), vars(chunk))
    assert wire.facts_from_message(messages["/pave/episode"][-1]) == facts
    with (bag / "bag_0.mcap").open("rb") as file:
        (record,) = make_reader(file).iter_metadata()
    assert (record.name, record.metadata["episode_id"]) == ("pave", facts.id)
    assert Profile.model_validate_json(record.metadata["profile"]) == rig.profile
    digests = {name: hashlib.sha256((bag / name).read_bytes()).hexdigest() for name in ("bag_0.mcap", "metadata.yaml")}
    assert json.loads((bag / "checksums.json").read_text()) == {"format_version": 1, "sha256": digests}
    with pytest.raises(PaveError, match="never overwritten"):
        BagWriter(bag, rig.profile, facts.id)


def test_an_unclosed_bag_lacks_at_most_a_second(rig, tmp_path):
    writer = BagWriter(tmp_path / "bag", rig.profile, "id")
    for tenth in range(35):
        writer.write("/camera", IMAGE, image(1), tenth * SECOND_NS // 10)
    records = []
    with (tmp_path / "bag/bag_0.mcap").open("rb") as file, pytest.raises(EndOfFile):
        records.extend(StreamReader(file).records)
    assert sum(isinstance(record, Message) for record in records) >= 25
    writer.abandon()


def record(rig, recorder, ticks):
    for _ in range(ticks):
        recorder.add("/camera", IMAGE, image(rig.now_ns), rig.now_ns)
        rig.records.clear()
        rig.tick()
        # Steps first, as when one topic overtakes another.
        for entry in sorted(rig.records, key=lambda entry: not isinstance(entry, Step)):
            recorder.add(*wire.serialise(entry, typestore()), rig.now_ns)


def test_back_to_back_episodes_get_a_bag_each_with_sensors_from_before(rig, tmp_path):
    recorder = Recorder(tmp_path, rig.profile, typestore())
    record(rig, recorder, 30)
    ids = []
    for _ in range(2):
        rig.start()
        record(rig, recorder, 4)
        ids.append(rig.controller.end_episode(Outcome.SUCCESS).id)
    record(rig, recorder, 10)
    bags = recorder.poll(rig.now_ns)[0]
    record(rig, recorder, 30)
    bags += recorder.close()[0]

    for bag, episode_id in zip(bags, ids, strict=True):
        messages = read(bag)
        assert [step.episode_id for step in messages["/pave/step"]] == [episode_id] * 4
        assert [(facts.id, facts.ended) for facts in messages["/pave/episode"]] == [
            (episode_id, False),
            (episode_id, True),
        ]
        lead_s = messages["/pave/step"][0].header.stamp.sec - messages["/camera"][0].header.stamp.sec
        assert lead_s in (1, 2)
        assert len(messages["/camera"]) < 35


def test_a_bag_that_cannot_be_written_is_a_fault_until_its_episode_is_over(rig, tmp_path):
    recorder = Recorder(tmp_path / "bags", rig.profile, typestore())
    (tmp_path / "bags").rmdir()
    (tmp_path / "bags").touch()
    record(rig.start(), recorder, 2)
    assert "cannot be written" in recorder.fault
    assert recorder.poll(rig.now_ns) == ([], [recorder.fault])
    rig.controller.end_episode(Outcome.INVALID)
    record(rig, recorder, 10)
    recorder.poll(rig.now_ns)
    assert not recorder.fault


def test_the_bag_of_a_lost_controller_is_closed_without_an_end(rig, tmp_path):
    recorder = Recorder(tmp_path, rig.profile, typestore())
    record(rig.start(), recorder, 2)
    bags = recorder.poll(rig.now_ns + 11 * SECOND_NS)[0]
    recorder.add("/camera", IMAGE, image(1), rig.now_ns + 12 * SECOND_NS)
    (bag,) = bags + recorder.close()[0]
    messages = read(bag)
    assert (len(messages["/camera"]), messages["/pave/episode"][-1].ended) == (2, False)


@pytest.mark.parametrize("little_endian", [True, False])
def test_a_camera_is_judged_by_the_stamp_in_its_bytes(rig, little_endian):
    watch = CameraWatch(rig.profile)
    for topic in watch.topics[:-1]:
        watch.add(topic, image(rig.now_ns, little_endian), rig.now_ns)
    watch.add(watch.topics[-1], image(rig.now_ns - SECOND_NS, little_endian), rig.now_ns)
    assert watch.fault(rig.now_ns) == f"{watch.topics[-1]}: the newest message is older than 200 ms"
