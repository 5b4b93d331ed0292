"""Bags that are cut, split, compressed or damaged."""

import os

import pytest
import zstandard
from mcap.reader import make_reader

from pave_bags.search import find_bags
from pave_bags.storage.records import Findings
from pave_bags.writer import BagWriter
from pave_core.errors import PaveError
from pave_core.messages.ros_types import typestore
from pave_core.profile import load_profile
from pave_train.data.bags.summary import summarise

STRING = "std_msgs/msg/String"


def write(folder, first=0, messages=50):
    """A bag of messages 0.1 s apart, and its file."""
    writer = BagWriter(folder, load_profile("s1"), "id")
    for i in range(first, first + messages):
        cdr = typestore().serialize_cdr(typestore().types[STRING](data=f"word {i}"), STRING)
        writer.write("/words", STRING, bytes(cdr), (1000 + i) * 100_000_000)
        if i % 10 == 9:
            writer.flush()
    writer.close()
    return next(folder.glob("*.mcap"))


def summary(path):
    (bag,) = find_bags(path)
    return summarise(bag)


def chunk_starts(file):
    with file.open("rb") as stream:
        return [index.chunk_start_offset for index in make_reader(stream).get_summary().chunk_indexes]


def test_a_folder_and_its_file_read_alike(tmp_path):
    file = write(tmp_path / "bag")
    assert summary(file) == summary(file.parent)
    assert (summary(file).topics, summary(file).complete) == ({"/words": 50}, True)


@pytest.mark.parametrize("zero_filled", [False, True])
def test_a_file_cut_inside_its_third_chunk_keeps_the_first_two(tmp_path, zero_filled):
    file = write(tmp_path / "bag")
    size = file.stat().st_size
    os.truncate(file, chunk_starts(file)[2] + 100)
    if zero_filled:
        os.truncate(file, size)
    found = summary(file.parent)
    assert (found.messages, found.complete) == (20, False)


def test_no_cut_passes_for_complete_or_loses_what_a_shorter_one_kept(tmp_path):
    file = write(tmp_path / "bag")
    counts = []
    for size in range(file.stat().st_size - 1, -1, -23):
        os.truncate(file, size)
        found = summary(file)
        assert not found.complete
        counts.append(found.messages)
    assert counts == sorted(counts, reverse=True)
    assert (counts[0], counts[-1]) == (50, 0)


def test_damage_inside_a_closed_file_is_an_error(tmp_path):
    file = write(tmp_path / "bag")
    file.write_bytes(file.read_bytes().replace(b"word 25", b"ward 25"))
    with pytest.raises(PaveError, match=r"bag_0\.mcap is damaged \(crc"):
        summary(file)


def test_a_compressed_file_is_read_without_metadata(tmp_path):
    (tmp_path / "a.mcap.zstd").write_bytes(zstandard.compress(write(tmp_path / "bag").read_bytes()))
    assert summary(tmp_path / "a.mcap.zstd").messages == 50


def test_metadata_that_promises_more_marks_the_bag_incomplete(tmp_path):
    folder = write(tmp_path / "bag").parent
    (folder / "checksums.json").unlink()
    metadata = folder / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("message_count: 50", "message_count: 60"))
    assert summary(folder).losses == ("metadata.yaml promises 60 messages, but 50 are there",)


def test_a_bag_whose_file_is_gone_is_an_error(tmp_path):
    write(tmp_path / "bag").unlink()
    with pytest.raises(PaveError, match=r"holds no \.mcap or \.db3 file"):
        summary(tmp_path / "bag")


@pytest.mark.parametrize(("stride", "bags"), [(5, 1), (100, 12)])
def test_numbered_files_are_splits_only_if_they_follow_on(tmp_path, stride, bags):
    (tmp_path / "loose").mkdir()
    for i in range(12):
        write(tmp_path / f"bag{i}", i * stride, 5).rename(tmp_path / f"loose/run_{i}.mcap")
    found = find_bags(tmp_path / "loose")
    assert len(found) == bags
    assert [file.name for bag in found for file in bag.files] == [f"run_{i}.mcap" for i in range(12)]


def test_a_link_up_the_tree_does_not_repeat_a_bag(tmp_path):
    write(tmp_path / "bag")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert len(find_bags(tmp_path)) == 1


def split_bag(tmp_path, folder, numbers):
    (tmp_path / folder).mkdir()
    for number in numbers:
        write(tmp_path / f"part{number}", number * 5, 5).rename(tmp_path / folder / f"run_{number}.mcap")
    return tmp_path / folder


@pytest.mark.parametrize(
    ("numbers", "loss"),
    [([1], "run_0.mcap is missing"), ([0, 2], "run_1.mcap is missing"), ([3], "run_0.mcap is missing, as are 2 more")],
)
def test_a_part_that_is_gone_is_named_without_metadata(tmp_path, numbers, loss):
    (found,) = summary(split_bag(tmp_path, "run", numbers)).losses
    assert found.startswith(loss)


@pytest.mark.parametrize(
    ("folder", "numbers", "given", "note"),
    [
        ("run", [0, 1], "", "parts after run_1.mcap may be missing"),
        ("run", [0, 1], "run_1.mcap", "1 of 2 parts of a split bag"),
        ("renamed", [1, 2], "", "run_0.mcap is missing"),
    ],
)
def test_a_part_that_may_be_gone_is_noted(tmp_path, folder, numbers, given, note):
    (bag,) = find_bags(split_bag(tmp_path, folder, numbers) / given)
    findings = Findings()
    list(bag.read(findings))
    assert not findings.losses
    assert note in "".join(findings.notes)
