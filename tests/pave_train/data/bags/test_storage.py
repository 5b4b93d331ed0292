"""ROS 1 and SQLite bags that are compressed, cut or never closed, and types that a bag does not define."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest
import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pave_bags.search import find_bags
from pave_bags.storage.records import DEFINITION_ENCODING, Findings, Topic
from pave_core.errors import PaveError
from pave_train.data.bags.decoding import decoder
from pave_train.data.bags.summary import summarise

STRING = "std_msgs/msg/String"
WORDS = [f"word {i} " * 60 for i in range(200)]
NOETIC, HUMBLE = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)


def ros1(path, compression=None, close=True, first=0):
    writer = rosbag1.Writer(path)
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    writer.chunk_threshold = 10_000
    writer.open()
    connection = writer.add_connection("/words", STRING, typestore=NOETIC)
    for i, word in enumerate(WORDS, first):
        writer.write(connection, 10**9 + i * 10**7, NOETIC.serialize_ros1(NOETIC.types[STRING](word), STRING))
    writer.close() if close else writer.bio.close()
    return path


def sqlite(folder, store=HUMBLE, kind=STRING):
    with rosbag2.Writer(folder, version=8) as writer:
        connection = writer.add_connection("/words", kind, typestore=store)
        for i, word in enumerate(WORDS):
            writer.write(connection, 10**9 + i * 10**7, store.serialize_cdr(store.types[kind](word), kind))
    return next(folder.glob("*.db3"))


def read(path, definitions=()):
    (bag,), findings = find_bags(path, definitions), Findings()
    return [decoder(r.topic, bag.definitions)(r.data).data for r in bag.read(findings)], findings.losses


@pytest.mark.parametrize("compression", [None, "BZ2", "LZ4"])
def test_no_cut_of_a_ros1_bag_passes_for_whole_or_changes_a_message(tmp_path, compression):
    path = ros1(tmp_path / "a.bag", compression)
    assert read(path) == (WORDS, [])
    size, counts = path.stat().st_size, []
    for cut in (size - 1, *range(size - 100, 20, -size // 37)):
        os.truncate(path, cut)
        words, losses = read(path)
        assert (words, losses) == (WORDS[: len(words)], ["a.bag is cut short, or was not closed"])
        counts.append(len(words))
    assert counts == sorted(counts, reverse=True)
    assert (counts[0], counts[-1], len(set(counts)) > 5) == (200, 0, True)


def test_a_ros1_bag_that_was_never_closed_gives_its_chunks(tmp_path):
    words, losses = read(ros1(tmp_path / "a.bag.active", close=False))
    assert (len(words) > 180, words, len(losses)) == (True, WORDS[: len(words)], 1)


def test_damage_inside_a_closed_ros1_bag_is_an_error(tmp_path):
    path = ros1(tmp_path / "a.bag", "BZ2")
    path.write_bytes(path.read_bytes().replace(b"1AY&SY", b"garble", 1))
    with pytest.raises(PaveError, match=r"a\.bag is damaged"):
        read(path)


@pytest.mark.parametrize(("second_starts_at", "bags"), [(200, 1), (2000, 2)])
def test_ros1_splits_are_one_bag_if_they_follow_on(tmp_path, second_starts_at, bags):
    ros1(tmp_path / "run_2025-01-01-10-00-00_0.bag")
    ros1(tmp_path / "run_2025-01-01-10-00-02_1.bag", first=second_starts_at)
    assert len(find_bags(tmp_path)) == bags


def test_recordings_that_share_a_folder_stay_apart(tmp_path):
    for name, first in (("a_0", 0), ("a_1", 200), ("b_0", 400), ("b_1", 600), ("cup", 800)):
        ros1(tmp_path / f"{name}.bag", first=first)
    (tmp_path / "metadata.yaml").write_text("notes: mine")
    assert [[file.stem for file in bag.files] for bag in find_bags(tmp_path)] == [
        ["a_0", "a_1"],
        ["b_0", "b_1"],
        ["cup"],
    ]


def test_a_cut_database_gives_its_whole_messages(tmp_path):
    file = sqlite(tmp_path / "bag")
    os.truncate(file, file.stat().st_size * 2 // 3 + 7)
    words, losses = read(file)
    assert (50 < len(words) < 200, words, losses) == (True, WORDS[: len(words)], ["bag.db3 is cut short"])


def test_messages_left_in_the_write_ahead_log_are_read_and_the_bag_is_untouched(tmp_path):
    with closing(sqlite3.connect(sqlite(tmp_path / "bag"))) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(
            "INSERT INTO messages (topic_id, timestamp, data) SELECT topic_id, timestamp, data FROM messages"
        )
        database.commit()
        crashed = shutil.copytree(tmp_path / "bag", tmp_path / "crashed", ignore=shutil.ignore_patterns("*.yaml"))
    before = {file: file.read_bytes() for file in crashed.iterdir()}
    assert read(crashed) == (WORDS * 2, ["bag.db3 was not closed"])
    assert {file: file.read_bytes() for file in crashed.iterdir()} == before


def test_wrong_metadata_changes_nothing(tmp_path):
    metadata = sqlite(tmp_path / "bag").with_name("metadata.yaml")
    for text in ("", "{[", metadata.read_text().replace("bag.db3", "old_name.db3").replace("sqlite3", "mcap")):
        metadata.write_text(text)
        assert read(metadata.parent) == (WORDS, [])


def test_a_type_that_the_bag_does_not_define_comes_from_a_folder(tmp_path):
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg("string data", "my_msgs/msg/Word"))
    with closing(sqlite3.connect(file := sqlite(tmp_path / "bag", store, "my_msgs/msg/Word"))) as database:
        database.execute("DROP TABLE message_definitions")  # As Humble writes it.
    with pytest.raises(PaveError, match=r"my_msgs/msg/Word is not in the bag; .*--definitions"):
        read(file)
    assert summarise(find_bags(file)[0]).timing["/words"].rate_hz == 100
    (tmp_path / "src/my_msgs/msg").mkdir(parents=True)
    (tmp_path / "src/my_msgs/msg/Word.msg").write_bytes("\ufeff# A word.\r\nstring data\r\n".encode())
    assert read(file, [tmp_path / "src"])[0] == WORDS


def test_a_message_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pave_bags.storage.decoding.MAX_MESSAGE_BYTES", 1 << 20)
    with closing(sqlite3.connect(file := sqlite(tmp_path / "bag"))) as database, database:
        database.execute("UPDATE messages SET data = ? WHERE id = 3", [zstandard.compress(bytes(1 << 25))])
    with pytest.raises(PaveError, match="/words: a message is larger than the limit of 1 MiB"):
        summarise(find_bags(file)[0])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_comment_in_a_bags_definition_may_be_in_any_code_page(encoding):
    definition = "# Ångström… à part\nstring data\n".encode(encoding).decode(DEFINITION_ENCODING)
    topic = Topic("/words", STRING, "ros1", "ros1msg", definition)
    assert decoder(topic)(NOETIC.serialize_ros1(NOETIC.types[STRING]("word"), STRING)).data == "word"
