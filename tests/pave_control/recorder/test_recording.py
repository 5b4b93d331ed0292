"""Bags, as other readers see them."""

import hashlib
import json
import os
import shutil
import tempfile
import threading
import time
from collections import defaultdict

import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader
from typer.testing import CliRunner

from pave_bags import recovery
from pave_bags.layout import read_discard_mark
from pave_bags.open_bag import Arrival
from pave_bags.own_episode import read_own_episode
from pave_bags.storage.mcap_file import read_mcap, read_mcap_backward
from pave_bags.storage.records import Findings
from pave_bags.writer import BagWriter, McapFile
from pave_control.recorder.drops import DropCounter
from pave_control.recorder.sorter import DiskLimits, Recorder
from pave_core.episode import Outcome
from pave_core.errors import PaveError
from pave_core.messages import wire
from pave_core.messages.ros_types import typestore
from pave_core.messages.values import Chunk, Step
from pave_core.profile import Profile
from pave_ops.commands import recover

SECOND_NS = 1_000_000_000
IMAGE = "sensor_msgs/msg/CompressedImage"


def image(time_ns):
    store = typestore()
    message = store.types[IMAGE](wire.header(time_ns, store.types.get), "jpeg", np.zeros(9, np.uint8))
    return bytes(store.serialize_cdr(message, IMAGE))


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


class Studio:
    """A recorder beside a rig."""

    def __init__(self, rig, folder, least_free_mb=1):
        self.rig, self.folder = rig, folder
        self.recorder = Recorder(folder, rig.profile, typestore(), rig.clocks.steady, DiskLimits(least_free_mb))

    def record(self, ticks, lost=0, late_ns=0):
        rig = self.rig
        for _ in range(ticks):
            self.recorder.add(Arrival("/camera", IMAGE, image(rig.now_ns), rig.now_ns, lost))
            rig.records.clear()
            rig.tick()
            # Steps first, as when one topic overtakes another.
            for entry in sorted(rig.records, key=lambda entry: not isinstance(entry, Step)):
                self.recorder.add(Arrival(*wire.serialise(entry, typestore()), rig.now_ns + late_ns))
            self.recorder.poll()

    def bags(self):
        self.recorder.close()
        return sorted(self.folder.iterdir())


@pytest.fixture
def studio(make_rig, tmp_path):
    return Studio(make_rig(limits={"inference_timeout_ms": 1e6}), tmp_path / "bags")


def test_back_to_back_episodes_get_a_bag_each_with_sensors_from_before(studio):
    studio.record(30)
    ids = []
    for _ in range(2):
        studio.rig.start()
        studio.record(4)
        ids.append(studio.rig.controller.end_episode(Outcome.SUCCESS).id)
    studio.record(40)
    assert len(studio.bags()) == 2
    for episode_id in ids:
        messages = read(next(studio.folder.glob(f"*_{episode_id[:8]}")))
        assert [step.episode_id for step in messages["/pave/step"]] == [episode_id] * 4
        assert [(facts.id, facts.ended) for facts in messages["/pave/episode"]] == [
            (episode_id, False),
            (episode_id, True),
        ]
        lead_s = messages["/pave/step"][0].header.stamp.sec - messages["/camera"][0].header.stamp.sec
        assert lead_s in (1, 2)
        assert len(messages["/camera"]) < 35


def test_a_bag_that_cannot_be_written_is_a_fault_until_its_episode_is_over(studio):
    studio.folder.rmdir()
    studio.folder.touch()
    studio.rig.start()
    studio.record(2)
    assert "cannot be written" in studio.recorder.fault()
    studio.rig.controller.end_episode(Outcome.INVALID, "no disk")
    studio.record(10)
    assert "bags: the folder is gone, and cannot be made again: File exists" in studio.recorder.fault()
    studio.folder.unlink()
    assert not studio.recorder.fault()


def test_a_folder_that_is_deleted_stops_its_episode_and_is_made_again_for_the_next(studio):
    studio.rig.start()
    studio.record(2)
    shutil.rmtree(studio.folder)
    assert "the bag was moved or deleted" in studio.recorder.fault()
    studio.rig.controller.end_episode(Outcome.INVALID, "no bag")
    studio.record(10)
    assert not studio.recorder.fault()
    studio.rig.start()
    studio.record(2)
    (bag,) = studio.bags()
    assert len(read(bag)["/pave/step"]) == 2


def test_closing_a_deleted_bag_says_so_and_leaves_no_shell_of_it(rig, tmp_path):
    writer = BagWriter(bag := tmp_path / "bag", rig.profile, "episode")
    shutil.rmtree(bag)
    with pytest.raises(PaveError, match="bag: the bag was moved or deleted"):
        writer.close()
    assert not bag.exists()


def test_a_folder_whose_disk_is_gone_is_not_made_on_another(rig, tmp_path):
    mount_point = tmp_path / "disk"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other_disk:
        mount_point.symlink_to(other_disk)
        studio = Studio(rig, mount_point / "bags")
        mount_point.unlink()
    mount_point.mkdir()
    assert "the folder is gone, and so is its disk" in studio.recorder.fault()
    assert not studio.folder.exists()


def test_a_disk_that_does_not_sync_is_a_fault_within_a_second(studio, monkeypatch):
    disk = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: disk.wait(60))
    studio.rig.start()
    studio.record(10)
    assert not studio.recorder.fault()
    studio.record(2)
    assert "more than 1000 ms behind" in studio.recorder.fault()
    disk.set()


def test_too_little_disk_blocks_a_start(rig, tmp_path):
    assert "the disk has less than" in Studio(rig, tmp_path, least_free_mb=1e12).recorder.fault()


def test_the_bag_of_a_lost_controller_is_closed_without_an_end(studio):
    studio.rig.start()
    studio.record(2)
    studio.rig.now_ns += 11 * SECOND_NS
    studio.recorder.poll()
    studio.record(1)
    (bag,) = studio.bags()
    messages = read(bag)
    assert (len(messages["/camera"]), messages["/pave/episode"][-1].ended) == (2, False)


def test_a_stop_that_waits_long_for_its_reset_does_not_fill_the_disk(studio):
    studio.rig.start().controller.stop("a test")
    studio.record(200)
    studio.rig.controller.reset(True)
    studio.record(1)
    messages = read(*studio.bags())
    assert (len(messages["/camera"]) < 60, messages["/pave/episode"][-1].outcome) == (True, "failure")


def test_a_replayed_episode_is_not_recorded_again(studio):
    studio.rig.start()
    studio.record(3, late_ns=60 * SECOND_NS)
    assert studio.bags() == []


def test_discarding_a_closed_bag_marks_it_and_changes_none_of_its_files(studio):
    studio.rig.start().controller.end_episode(Outcome.SUCCESS)
    studio.record(10)
    studio.rig.controller.discard("wrong block")
    studio.record(1)
    (bag,) = studio.bags()
    assert json.loads((bag / "discarded.json").read_text())["reason"] == "wrong block"
    assert read(bag)["/pave/episode"][-1].outcome == "success"


def test_a_discard_that_the_disk_refuses_is_a_fault_until_it_is_stored(studio):
    def record_until(condition):
        deadline_s = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline_s
            studio.record(1)

    studio.rig.start().controller.end_episode(Outcome.SUCCESS)
    studio.record(10)
    (bag,) = studio.folder.iterdir()
    (bag / "discarded.json").mkdir()
    facts = studio.rig.controller.discard("wrong block")
    record_until(studio.recorder.fault)
    assert f"the discard of episode {facts.id[:8]} is not stored yet" in studio.recorder.fault()
    (bag / "discarded.json").rmdir()
    record_until(lambda: not studio.recorder.fault())
    assert read_discard_mark(bag).reason == "wrong block"


@pytest.mark.parametrize("ticks_to_discard", [1, 10], ids=["in the bag", "in its mark"])
def test_a_discard_is_undone_after_the_bag_has_closed_and_even_by_another_recorder(studio, ticks_to_discard):
    ending = studio.rig.start().controller.end_episode(Outcome.SUCCESS)
    studio.record(ticks_to_discard)
    studio.rig.controller.discard("a slip")
    studio.record(10)
    (bag,) = studio.bags()
    assert read_own_episode(bag).facts.outcome == Outcome.DISCARDED

    for change, outcome in (("restore_episode", Outcome.SUCCESS), ("discard", Outcome.DISCARDED)):
        studio = Studio(studio.rig, studio.folder)
        getattr(studio.rig.controller, change)(episode_id=ending.id)
        studio.record(1)
        assert studio.bags() == [bag]
        assert read_own_episode(bag).facts.outcome == outcome
        assert read_discard_mark(bag).undos == 1


def test_the_end_of_an_episode_whose_bag_was_cut_marks_nothing(studio):
    studio.rig.start()
    studio.record(3)
    (bag,) = studio.bags()
    studio = Studio(studio.rig, studio.folder)
    studio.rig.controller.end_episode(Outcome.SUCCESS)
    studio.record(1)
    assert studio.bags() == [bag]
    assert read_discard_mark(bag) is None


@pytest.mark.parametrize("moves", [True, False])
def test_a_bag_read_from_its_end_gives_the_same_messages_and_tells_whether_it_has_a_frame(studio, moves):
    rig = studio.rig.start()
    if moves:
        rig.answer(rig.rising(1))
    studio.record(20)
    ending = rig.controller.end_episode(Outcome.FAILURE)
    studio.record(10)
    (bag,) = studio.bags()
    (file,) = bag.glob("*.mcap")
    assert list(read_mcap_backward(file)) == list(read_mcap(file, Findings()))[::-1]
    assert read_own_episode(bag).facts == ending
    assert read_own_episode(bag).has_frames == moves

    for size in (file.stat().st_size - 1, 20, 0):
        os.truncate(file, size)
        with pytest.raises(PaveError, match=f"{file.name} is damaged"):
            read_own_episode(bag)


@pytest.mark.parametrize("numbered", [True, False])
def test_dropped_messages_are_counted_by_number_or_else_by_time(numbered):
    counter, rng = DropCounter(), np.random.default_rng(0)
    sent = [n for n in range(1, 500) if n not in (100, 200, 201, 202)]
    assert sum(counter.lost_before(n if numbered else None, n * 2_000_000 + rng.integers(500_000)) for n in sent) == 4


@pytest.fixture
def killed(studio, tmp_path):
    """A copy of a bag as it was on the disk after 3.5 s."""
    studio.rig.start()
    studio.record(35, lost=2)
    (live,) = studio.folder.iterdir()
    with pytest.raises(PaveError, match="still being written"):
        recovery.recover(live)
    return shutil.copytree(live, tmp_path / "killed" / live.name)


@pytest.mark.parametrize("damage", [lambda b: b, lambda b: b[:-200], lambda b: b[:-200] + bytes(5000)])
def test_recovery_makes_a_standard_bag_of_all_but_the_last_moment_and_loses_no_byte(killed, damage):
    (file,) = killed.iterdir()
    file.write_bytes(cut := damage(file.read_bytes()))
    result = json.loads(CliRunner().invoke(recover.app, [str(killed.parent), "--json"]).stdout)
    (done,) = result["recovered"]
    assert done["cut"]
    assert len(read(killed)["/camera"]) >= 35 - 5
    tail = (killed / recovery.TAIL).read_bytes() if done["tail_bytes"] else b""
    assert cut.endswith(tail)
    with file.open("rb") as opened:
        notes = {record.name: record.metadata for record in make_reader(opened).iter_metadata()}
    assert int(notes["pave_dropped"]["/camera"]) >= 60
    assert recovery.unclosed_bags(killed.parent) == []


def test_the_next_start_recovers_its_own_bags_and_leaves_others_alone(rig, killed):
    (foreign := killed.parent / "foreign").mkdir()
    other = McapFile(foreign / "foreign_0.mcap")
    other.add_topic("/camera", IMAGE, b"")
    other.add_message("/camera", b"1234", 1)
    other.flush()
    other.release()
    news, errors = Studio(rig, killed.parent).recorder.close()
    assert (len(news), errors) == (1, [])
    assert read(killed)["/pave/step"]
    assert [file.name for file in foreign.iterdir()] == ["foreign_0.mcap"]
