"""`pave sync`, through the real rsync. A script stands in for ssh, and runs the robot's side in a home of its own."""

import json
import shutil

import pytest

from pave_bags.layout import DiscardMark, Ending, read_discard_mark
from pave_core.io.files import write_json


@pytest.fixture
def robot(take, tmp_path, monkeypatch):
    """Three closed bags, of which `take2` is the newest, and one that is still being recorded."""
    (shell := tmp_path / "shell").write_text(f'#!/bin/sh\nshift\ncd "{tmp_path}" && exec sh -c "$*"\n')
    shell.chmod(0o755)
    monkeypatch.setenv("RSYNC_RSH", str(shell))
    (state := tmp_path / ".local/state/pave/hardware").mkdir(parents=True)
    (state / "safety.jsonl").write_text("one\n")
    (tmp_path / "bags/day [1] *").mkdir(parents=True)
    take().run(3).end().rename(tmp_path / "bags/day [1] */tAkä0")
    for _ in range(2):
        take().run(3).end()
    take().run(12).writer.abandon()
    return tmp_path


@pytest.fixture
def sync(pave, robot):
    def run(*options, status=0):
        result = pave("sync", "s1:bags", robot / "work", *options, "--json")
        assert result.returncode == status, result.stderr
        return json.loads(result.stdout)

    return run


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_closed_bags_and_the_log_come_once_and_nothing_is_deleted(sync, robot):
    before, first = contents(robot / "bags"), sync()
    assert (first["copied"], first["unclosed"]) == (["day [1] */tAkä0", "take1", "take2"], ["take3"])
    assert contents(robot / "work/bags") == {name: data for name, data in before.items() if "take3" not in name}
    assert (sync()["known"], contents(robot / "bags")) == (first["copied"], before)
    assert (robot / "work/safety/s1/safety.jsonl").read_text() == "one\n"


def test_pruning_spares_the_newest_bag_and_all_that_was_not_verified(sync, robot):
    (robot / "bags/day [1] */notes.txt").write_text("mine")
    (robot / "bags/day 1 x/tAkä0").mkdir(parents=True)
    assert sync("--prune")["pruned"] == ["day [1] */tAkä0", "take1"]
    assert sorted(path.name for path in (robot / "bags").iterdir()) == ["day 1 x", "day [1] *", "take2", "take3"]
    assert (robot / "bags/day 1 x/tAkä0").is_dir()
    assert [path.name for path in (robot / "bags/day [1] *").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("side", ["bags", "work/bags"], ids=["on the robot", "here"])
def test_a_damaged_bag_is_named_and_never_pruned(sync, robot, side):
    if side != "bags":
        sync()
    file = robot / side / "take1/take1_0.mcap"
    file.write_bytes(file.read_bytes().replace(b"toy", b"boy"))
    result = sync("--prune", status=1)
    assert (list(result["failed"]), result["pruned"]) == (["take1"], ["day [1] */tAkä0"])
    assert (robot / "bags/take1/take1_0.mcap").exists()
    assert (robot / "work/bags/take1").exists() == (side != "bags")


def test_a_half_copied_bag_is_finished(sync, robot):
    (partial := robot / "work/bags/.incoming/take1").mkdir(parents=True)
    (partial / "take1_0.mcap").write_bytes((robot / "bags/take1/take1_0.mcap").read_bytes()[:900])
    (partial / "take1_1.mcap").write_text("of an earlier bag")
    sync()
    assert contents(robot / "work/bags/take1") == contents(robot / "bags/take1")
    assert not partial.parent.exists()


def test_a_later_discard_follows_its_bag(sync, robot):
    sync("--prune")
    write_json(robot / "bags/take2/discarded.json", DiscardMark(reason="a hand"))
    sync()
    assert "a hand" in (robot / "work/bags/take2/discarded.json").read_text()


def test_the_undoing_of_a_discard_follows_it(sync, robot):
    mark = robot / "bags/take2/discarded.json"
    write_json(mark, DiscardMark(reason="a slip"))
    sync("--prune")
    undone = DiscardMark(restored=Ending(outcome="success", reason="", corrections_kept=True), undos=1)
    write_json(mark, undone)
    assert sync("--prune")["failed"] == {}
    assert read_discard_mark(robot / "work/bags/take2") == undone


def test_a_name_that_is_used_again_is_an_error(sync, robot):
    sync("--prune")
    shutil.copytree(robot / "bags/take2", robot / "bags/take1")
    assert "differs from the robot's" in sync("--prune", status=1)["failed"]["take1"]
    assert (robot / "bags/take1/take2_0.mcap").exists()


def test_a_bag_that_is_still_closing_is_spared_and_gets_its_checksums_later(sync, robot):
    checksums = (robot / "bags/take2/checksums.json").rename(robot / "aside")
    assert "take2" not in sync("--prune")["pruned"]
    checksums.rename(robot / "bags/take2/checksums.json")
    sync()
    assert contents(robot / "work/bags/take2") == contents(robot / "bags/take2")


def test_a_ros1_bag_is_copied_once_it_has_closed(sync, robot):
    for name in ("a.bag", "b.bag.active"):
        (robot / "bags" / name).write_text(name)
    result = sync()
    assert ((robot / "work/bags/a.bag").read_text(), "b.bag.active" in result["unclosed"]) == ("a.bag", True)


def test_a_log_that_starts_anew_loses_nothing(sync, robot):
    for text in ("one\n", "one\ntwo\n", "three\n"):
        (robot / ".local/state/pave/hardware/safety.jsonl").write_text(text)
        sync()
    assert sorted(contents(robot / "work/safety").values()) == [b"one\ntwo\n", b"three\n"]


def test_what_is_missing_is_named(sync, robot, pave):
    assert "s1:nowhere: " in pave("sync", "s1:nowhere", robot / "work").stderr
    shutil.rmtree(robot / ".local")
    assert "--state" in sync(status=1)["failed"]["the safety log"]
    assert len(sync("--state", "none")["known"]) == 3


@pytest.mark.parametrize("source", ["s1:bags", "{}/bags"])
def test_a_folder_is_not_synced_onto_itself(robot, pave, source):
    before = contents(robot / "bags")
    assert "that it would be copied to" in pave("sync", source.format(robot), robot, "--prune").stderr
    assert contents(robot / "bags") == before
