"""Splitting a long recording into episodes, and marking takeovers in it, by edits."""

import pickle

import numpy as np
import pytest

from pave_core.episode import EventKind, Kind
from pave_core.errors import PaveError
from pave_core.io.sheets import Row, read_sheet, sheet_bytes
from pave_train import open_dataset
from pave_train.data.convert.conversion import convert
from pave_train.data.curate.edit_requests import COLUMNS, plan_edits, sheet_rows
from pave_train.data.curate.health import check_dataset
from pave_train.data.curate.inventory import take_inventory
from pave_train.data.edit_log import add_edits
from pave_train.data.masks import MaskSettings, episode_masks

SHORT = MaskSettings(horizon=3, local_offset=2)


@pytest.fixture
def dataset(take, tmp_path, one_core):
    """A demonstration, and a successful rollout without a step limit that was stopped before its frame 25."""
    take(id="demo-1", kind=Kind.DEMONSTRATION).run(10).end()
    take(id="roll-1", task="sort", step_limit=0).run(25).event(EventKind.STOP).run(5).end()
    convert([tmp_path / "bags"], None, tmp_path / "dataset").check()
    return tmp_path / "dataset"


def edit(dataset, episode, **cells):
    add_edits(dataset, plan_edits(open_dataset(dataset), [Row("here", {"episode": episode, **cells})]))
    return {each.facts.id: each for each in open_dataset(dataset)}


def test_each_part_is_an_episode_with_its_own_frames_keys_and_events(dataset, sensors):
    _, first, second = edit(dataset, "roll", split="20..; 2..9").values()
    second = pickle.loads(pickle.dumps(second))
    assert [first.facts.id, second.facts.id] == ["roll-1@2", "roll-1@20"]
    assert first.state[:, 0].tolist() == list(range(2, 10))
    assert second.image_bytes("head", 0) == sensors.jpeg(20)
    assert first.frames_key != second.frames_key
    assert first.events == ()
    assert [event.frame for event in second.events] == [5]
    assert second.facts.step_limit == 10
    assert take_inventory(open_dataset(dataset), SHORT).trimmed_frames == 12


def test_the_parts_of_a_rollout_have_no_outcome_until_they_are_given_one(dataset):
    def outcomes(episode, **cells):
        return [str(each.facts.outcome) for each in edit(dataset, episode, **cells).values()]

    assert outcomes("roll", split="10 20") == ["success", "unknown", "unknown", "unknown"]
    assert outcomes("roll", outcome="success") == ["success"] * 4
    assert outcomes("take1@10", outcome="failure") == ["success", "success", "failure", "success"]
    assert outcomes("roll@10", reset="yes") == ["success"] * 4
    assert outcomes("demo", split="5") == ["success"] * 5


def test_a_split_can_be_taken_back_and_then_its_parts_edits_are_named(dataset):
    key = open_dataset(dataset)[1].key
    edit(dataset, "roll", split="10")
    edit(dataset, "roll@10", exclude="yes")

    def orphans():
        found = check_dataset(open_dataset(dataset), 3).warnings
        return [finding.episode_id for finding in found if finding.code == "orphan_edit"]

    assert orphans() == []
    assert edit(dataset, "roll", split="none")["roll-1"].key == key
    assert orphans() == ["roll-1@10"]


def test_a_marked_takeover_trains_as_a_correction_and_no_chunk_crosses_it(dataset):
    before = open_dataset(dataset)[1]
    episode = edit(dataset, "roll", takeover="4..8; 14..17", corrections="reject 15")["roll-1"]
    masks = episode_masks(episode, SHORT)
    assert episode.rescued
    assert episode.key != before.key
    assert [event.frame for event in episode.events if event.kind == EventKind.TAKEOVER] == [4, 14]
    assert np.flatnonzero(masks.chunk & ~masks.ranked).tolist() == [4, 5, 6]
    assert np.flatnonzero(masks.ranked[:20]).tolist() == [0, 1, 9, 10, 11, 18, 19]
    parts = edit(dataset, "roll", split="10; 20")
    assert [part.rescued for part in parts.values()] == [False, True, True, False]
    assert not edit(dataset, "roll", takeover="none", split="none")["roll-1"].rescued


def test_a_written_sheet_of_parts_changes_nothing(dataset, tmp_path):
    edit(dataset, "roll", split="10", takeover="3..5")
    edit(dataset, "roll@10", takeover="12..13", trim="11..")
    (tmp_path / "sheet.csv").write_bytes(sheet_bytes(COLUMNS, sheet_rows(open_dataset(dataset))))
    assert plan_edits(open_dataset(dataset), read_sheet(tmp_path / "sheet.csv", COLUMNS, "episode")) == []


@pytest.mark.parametrize(
    ("episode", "cells", "cause"),
    [
        ("roll", {"split": "0..12; 12..20"}, "overlap"),
        ("roll", {"split": "0..12; 20"}, "mixes ranges and single frames"),
        ("roll@10", {"split": "15"}, "a part already"),
        ("roll@10", {"trim": "..5"}, "leaves no frame"),
        ("roll@11", {"exclude": "yes"}, "did you mean roll-1@10"),
        ("demo", {"takeover": "2..3"}, "a demonstration has none"),
    ],
)
def test_a_split_or_takeover_that_makes_no_sense_is_refused(dataset, episode, cells, cause):
    edit(dataset, "roll", split="10")
    with pytest.raises(PaveError, match=cause):
        edit(dataset, episode, **cells)


def test_the_command_names_the_parts(dataset, pave):
    result = pave("dataset", "edit", dataset, "roll", "--split", "10", "--split", "20", "--takeover", "3..5")
    assert "roll-1@10: frames 10..19, outcome unknown" in result.stdout
