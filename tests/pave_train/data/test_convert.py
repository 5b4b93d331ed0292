"""Conversion as a whole: what is added, skipped, replaced and refused."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pave_bags.layout import DiscardMark, Ending
from pave_bags.search import find_bags
from pave_bags.storage.records import Findings
from pave_bags.writer import McapFile
from pave_core.episode import EventKind, Outcome, Platform, Source
from pave_core.errors import PaveError
from pave_core.io.files import write_json
from pave_core.profile import Profile
from pave_train import open_dataset
from pave_train.data import dataset as dataset_module
from pave_train.data import layout
from pave_train.data.convert.conversion import convert
from pave_train.data.store import open_store

pytestmark = pytest.mark.usefixtures("one_core")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "dataset"


def changed(profile, **changes):
    return Profile.model_validate(profile.model_dump() | changes)


def cut_copy(bag, target):
    shutil.copytree(bag, target)
    (file,) = target.glob("*.mcap")
    os.truncate(file, file.stat().st_size // 2)
    return target


def test_a_dataset_follows_discards_and_their_undoing_and_no_older_copy_reverses_them(take, tmp_path, out):
    copies = [take().run(3).end()]
    copies += [shutil.copytree(copies[0], tmp_path / name) for name in ("discarded", "restored", "discarded again")]
    (copies[1] / "discarded.json").write_text('{"format_version": 1, "reason": "as the first release wrote it"}')
    ending = Ending(outcome="success", reason="", corrections_kept=True)
    write_json(copies[2] / "discarded.json", DiscardMark(restored=ending, undos=1))
    write_json(copies[3] / "discarded.json", DiscardMark(undos=1))
    for newest, outcome in enumerate(["success", "discarded", "success", "discarded"]):
        for bag in copies[newest::-1]:
            convert([bag], None, out).check()
            assert [episode.facts.outcome for episode in open_dataset(out)] == [outcome]
    convert(copies[2::-1], None, tmp_path / "at once").check()
    assert [episode.facts.outcome for episode in open_dataset(tmp_path / "at once")] == ["success"]


def test_folders_are_searched_and_episodes_come_in_order_of_id(take, tmp_path, out, profile):
    for name in "bca":
        bag = take(id=name).run(3).end()
    (tmp_path / "bags/day/two").mkdir(parents=True)
    bag.rename(tmp_path / "bags/day/two/renamed")
    convert([tmp_path / "bags"], None, out).check()
    dataset = open_dataset(str(out))
    assert [episode.facts.id for episode in dataset] == ["a", "b", "c"]
    assert (dataset.profile, dataset.path, len(dataset[1:])) == (profile, out, 2)


def test_a_known_bag_or_a_copy_adds_nothing_and_is_not_read(take, tmp_path, out, profile):
    bag = take().run(3).end()
    copy = shutil.copytree(bag, tmp_path / "copy")
    first = convert([bag, copy, bag], None, out)
    assert (first.added, first.known) == ([str(bag)], [str(copy)])
    (file,) = bag.glob("*.mcap")
    assert convert([file], None, out).known == [str(file)]
    file.write_text("unreadable")
    assert convert([bag], changed(profile, name="renamed"), out).known == [str(bag)]
    assert len(open_dataset(out)) == 1


def test_a_fuller_copy_replaces_a_partial_one_and_never_the_reverse(take, tmp_path, out):
    bag = take().run(45).end()
    partial = cut_copy(bag, tmp_path / "partial")
    assert convert([partial], None, out).notes == {str(partial): ["take0_0.mcap is cut short"]}
    (before,) = open_dataset(out)
    assert (0 < len(before) < 45, before.facts.outcome) == (True, Outcome.UNKNOWN)
    assert convert([bag], None, out).replaced == [str(bag)]
    (partial / "checksums.json").unlink()
    assert convert([partial], None, out).known == [str(partial)]
    (after,) = open_dataset(out)
    assert (len(after), after.facts.outcome) == (45, Outcome.SUCCESS)
    with pytest.raises(PaveError, match="converted again while it was in use"):
        before.image("head", 0)


def test_a_bag_is_converted_again_when_the_profile_changes_its_frames(take, out, profile):
    bag = take().run(3)
    bag.step()
    convert([bag.end()], None, out)
    assert open_dataset(out)[0].valid.all()
    strict = changed(profile, state=[{"topic": "/joint_states", "names": ["a", "b"], "max_age_ms": 50}])
    assert convert([bag.folder], strict, out).replaced
    assert not open_dataset(out)[0].valid[3]


def test_two_recordings_with_one_id_are_an_error(take, out):
    report = convert([take(id="x").run(3).end(), take(id="x").run(3).end(Outcome.FAILURE)], None, out)
    assert list(report.failed.values()) == ["its episode has the id x of the different bag take0"]


def test_an_id_cannot_name_a_file_outside_the_dataset(take, out):
    assert "is not 1 to 128 letters" in str(convert([take(id="../../x").run(3).end()], None, out).failed)
    assert not out.exists()


def test_a_bag_that_changed_since_its_close_is_refused(take, out):
    bag = take().run(3).end()
    (file,) = bag.glob("*.mcap")
    file.write_bytes(file.read_bytes().replace(b'"toy"', b'"boy"'))
    assert "take0_0.mcap does not match its checksum" in convert([bag], None, out).failed[str(bag)]


def test_an_episode_without_frames_is_named_and_is_no_success_alone(take, out):
    empty = take().run(3, held=True).end(Outcome.UNKNOWN)
    with pytest.raises(PaveError, match="ended before its first frame"):
        convert([empty], None, out).check()
    report = convert([empty, take().run(3).end()], None, out)
    report.check()
    assert report.empty == [str(empty)]


@pytest.mark.parametrize(
    ("stopped", "lost", "is_empty"), [(True, False, True), (False, False, False), (True, True, False)]
)
def test_an_episode_shut_down_before_its_first_frame_fails_only_if_frames_may_be_lost(
    take, out, stopped, lost, is_empty
):
    bag = take().run(1, held=True).run(1, held=True, lost=lost).run(1, held=True)
    if stopped:
        bag.event(EventKind.STOP, "the controller was shut down")
    bag.writer.close()
    report = convert([bag.folder], None, out)
    assert (bool(report.empty), bool(report.failed)) == (is_empty, not is_empty)


def test_a_dataset_refuses_another_robot(take, out, profile):
    convert([take().run(3).end()], None, out)
    faster = changed(profile, name="fast", rate_hz=20)
    bag = take(faster).run(3).end()
    assert "does not fit the dataset's profile toy: rate_hz is 20.0, not 10.0" in str(convert([bag], None, out).failed)
    assert "does not fit the bag's profile fast" in str(convert([bag], profile, out).failed)
    with pytest.raises(PaveError, match="rate_hz"):
        convert([bag], faster, out)
    assert len(open_dataset(out)) == 1


def test_a_dataset_learns_new_tasks(take, out, profile):
    convert([take().run(3).end(), take(changed(profile, tasks={"pour": {"step_limit": 9}})).run(3).end()], None, out)
    assert set(open_dataset(out).profile.tasks) == {"tidy", "pour"}


def test_twin_and_hardware_mix_only_on_request(take, out):
    convert([take().run(3).end()], None, out)
    real = take(platform=Platform.HARDWARE).run(3).end()
    assert "--mix-platforms" in convert([real], None, out).failed[str(real)]
    assert convert([real], None, out, mix_platforms=True).added


def test_a_run_that_died_in_its_second_episode_resumes(take, tmp_path, out):
    bags = [take().run(3 + i).end() for i in range(3)]
    script = f"""
import os, pathlib, pave_core.system.parallel, pave_train.data.convert.conversion, pave_train.data.store as store
pave_core.system.parallel.MAX_WORKERS = 1
admit = store.Store.admit
store.Store.admit = lambda self, *staged: os._exit(9) if self.headers else admit(self, *staged)
pave_train.data.convert.conversion.convert([{str(tmp_path / "bags")!r}], None, pathlib.Path({str(out)!r}))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert len(open_dataset(out)) == 1
    assert len(convert(bags, None, out).added) == 2
    convert(bags, None, tmp_path / "unbroken")

    def contents(folder):
        return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    assert contents(out) == contents(tmp_path / "unbroken")


def test_a_killed_command_leaves_no_worker_and_resumes(take, tmp_path, out, pave):
    for i in range(40):
        take().run(30 + i).end()
    command = [Path(sys.executable).with_name("pave"), "convert", tmp_path / "bags", "--out", out]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not any(out.glob("episodes/*")):
            time.sleep(0.002)
        process.kill()
        process.communicate(timeout=30)  # Returns only when the workers, which share the pipe, have gone too.
    assert pave("convert", tmp_path / "bags", "--out", out).returncode == 0
    assert sorted(map(len, open_dataset(out))) == list(range(30, 70))
    assert sorted(path.name for path in out.iterdir()) == ["dataset.json", "episodes"]


def test_a_split_bag_without_its_metadata_still_explains_itself(take, converted, tmp_path):
    """As after `ros2 bag convert` and `reindex`: no metadata record, and the facts only in the messages."""
    bag = take(round=2, policy_id="p1").run(9).event(EventKind.TAKEOVER).run(4, source=Source.CORRECTION)
    records = list(find_bags(bag.end())[0].read(Findings()))
    (tmp_path / "split").mkdir()
    for i, part in enumerate((records[:30], records[30:])):
        file = McapFile(tmp_path / f"split/split_{i}.mcap")
        for topic, arrival_ns, data in part:
            if topic.name not in file.types:
                file.add_topic(topic.name, topic.type, topic.definition.encode())
            file.add_message(topic.name, data, arrival_ns)
        file.finish()
        file.release()
    assert converted(tmp_path / "split", bag.profile).key == converted(bag.folder).key


def test_an_episode_of_many_record_batches_reads_like_one(take, converted, monkeypatch):
    bag = take().run(5)
    bag.sense(head=b"text")
    bag.step()
    whole = converted(bag.run(5).end())
    monkeypatch.setattr("pave_train.data.layout._BATCH_BYTES", 3000)
    episode = converted(bag.folder)
    assert layout.map_episode(episode.path)[1]["valid"].num_chunks > 3
    layout.verify_episode(episode.path)
    assert (episode.key, episode.image_bytes("head", 10)) == (whole.key, bag.jpeg(10))


def test_a_damaged_episode_is_named_and_made_again(take, out):
    bag = take(id="x").run(3).end()
    convert([bag], None, out)
    os.truncate(out / "episodes/x.arrow", 100)
    with pytest.raises(PaveError, match=r"x\.arrow: not a readable episode"):
        len(open_dataset(out)[0])
    assert convert([bag], None, out).added


def test_a_later_format_is_refused(take, out):
    convert([take().run(3).end()], None, out)
    manifest = out / "dataset.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 2}))
    with pytest.raises(PaveError, match="upgrade PAVE"):
        open_dataset(out)


def test_one_conversion_writes_at_a_time(take, out):
    with open_store(out, False), pytest.raises(PaveError, match="another conversion"):
        convert([take().run(3).end()], None, out)


def test_a_folder_of_other_things_is_not_made_a_dataset(take, tmp_path):
    with pytest.raises(PaveError, match="neither empty nor a dataset"):
        convert([take().run(3).end()], None, tmp_path)


def test_many_episodes_hold_no_files_open_and_few_mapped(take, out):
    convert([take(id="x").run(3).end()], None, out)
    for i in range(2 * dataset_module.MAX_MAPPED_EPISODES):
        shutil.copy(out / "episodes/x.arrow", out / f"episodes/{i}.arrow")
    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    dataset = open_dataset(out)
    for episode in dataset:
        assert episode.image_bytes("head", len(episode.state) - 1)
    assert len(list(Path("/proc/self/fd").iterdir())) <= descriptors
    assert Path("/proc/self/maps").read_text().count(str(out)) <= dataset_module.MAX_MAPPED_EPISODES
    assert pickle.loads(pickle.dumps(dataset[0])).image_bytes("head", 0)
