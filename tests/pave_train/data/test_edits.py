"""`pave dataset edit`, one by one and from sheets."""

import json
import pickle
import shutil

import numpy as np
import pytest

from pave_core.episode import EventKind, Kind, Outcome, Source
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.io.sheets import Row, read_sheet, sheet_bytes
from pave_train import open_dataset
from pave_train.data.convert.conversion import convert
from pave_train.data.curate.edit_requests import COLUMNS, plan_edits, plan_undo, sheet_row, sheet_rows
from pave_train.data.edit_log import add_edits, carry_over, edits_in_force, read_edits
from pave_train.data.edits import Change
from pave_train.data.masks import MaskSettings, episode_masks

SHORT = MaskSettings(horizon=3, local_offset=2)


@pytest.fixture
def dataset(take, tmp_path, one_core):
    """A workspace's dataset: a demonstration, and a rollout with corrections in frames 5..9 and 15..19."""
    take(id="demo-1", kind=Kind.DEMONSTRATION).run(20).end()
    rollout = take(id="roll-1")
    for _ in range(2):
        rollout.run(5).event(EventKind.TAKEOVER).run(5, source=Source.CORRECTION)
    rollout.end(Outcome.UNKNOWN)
    convert([tmp_path / "bags"], None, tmp_path / "dataset").check()
    return tmp_path / "dataset"


def edit(dataset, episode, **cells):
    add_edits(dataset, plan_edits(open_dataset(dataset), [Row("here", {"episode": episode, **cells})]))
    return next(each for each in open_dataset(dataset) if each.facts.id.startswith(episode[:4]))


def chunks(episode):
    return np.flatnonzero(episode_masks(episode, SHORT).chunk).tolist()


def test_an_outcome_gives_a_rollout_its_return_and_keeps_its_features(dataset):
    before, after = open_dataset(dataset)[1], edit(dataset, "roll", outcome="Failure", reason="dropped it")
    assert (episode_masks(before, SHORT).value.sum(), episode_masks(after, SHORT).value.sum()) == (0, 20)
    assert (after.facts.reason, after.key != before.key, after.frames_key) == ("dropped it", True, before.frames_key)


def test_a_trim_shortens_the_episode_and_frame_numbers_stay(dataset, sensors):
    edit(dataset, "demo", trim="4..15")
    episode = pickle.loads(pickle.dumps(edit(dataset, "demo", mask="8-9", reason="a hand")))
    assert (len(episode), episode.state[0, 0], episode.image_bytes("head", -1)) == (12, 4, sensors.jpeg(15))
    assert episode.segment.tolist() == [0] * 4 + [-1] * 2 + [1] * 6
    assert (episode.invalid_reason[4], np.isnan(episode.action[4]).all()) == ("masked by an edit: a hand", True)
    assert chunks(episode) == [0, 1, 6, 7, 8, 9]
    assert episode_masks(episode, SHORT).relative_index[6, -1] == 11
    with pytest.raises(InvalidFrameError, match="a hand"):
        episode.image("head", 4)
    assert len(edit(dataset, "demo", trim="none")) == 20


def test_each_correction_has_its_own_verdict(dataset):
    assert chunks(open_dataset(dataset)[1]) == [5, 6, 7, 15, 16, 17]
    assert chunks(edit(dataset, "roll", corrections="reject 9")) == [15, 16, 17]
    assert chunks(edit(dataset, "roll", corrections="reject")) == []
    assert chunks(edit(dataset, "roll", corrections="keep 0..12")) == [5, 6, 7]


def test_a_verdict_on_a_correction_that_was_trimmed_away_is_kept(dataset):
    edit(dataset, "roll", trim="..4")
    assert chunks(edit(dataset, "roll", trim="none", corrections="reject")) == []


def test_an_exclusion_and_a_reset_can_be_taken_back(dataset):
    key = open_dataset(dataset)[0].key
    assert chunks(edit(dataset, "demo", exclude="yes", task="Stack cups")) == []
    facts = edit(dataset, "demo", exclude="no").facts
    assert (facts.outcome, facts.task, facts.step_limit, facts.instruction) == ("success", "Stack cups", 0, "tidy up")
    assert edit(dataset, "demo", reset="yes").key == key


def undo(dataset, number):
    add_edits(dataset, [plan_undo(open_dataset(dataset), number)])
    return open_dataset(dataset)[0]


def test_one_edit_among_others_is_undone_and_so_is_its_undo(dataset):
    edit(dataset, "demo", mask="2..3")
    both = edit(dataset, "demo", mask="8")
    assert np.flatnonzero(~undo(dataset, 1).valid).tolist() == [8]
    with pytest.raises(PaveError, match="edit 1 has been taken back already, by edit 3"):
        undo(dataset, 1)
    assert undo(dataset, 3).key == both.key
    assert len(read_edits(dataset)) == 4


def test_undoing_a_reset_brings_back_only_what_was_in_force(dataset):
    trimmed = edit(dataset, "demo", trim="3..")
    edit(dataset, "demo", mask="8")
    undo(dataset, 2)
    edit(dataset, "demo", reset="yes")
    assert undo(dataset, 4).key == trimmed.key


def test_an_undone_edit_does_not_follow_an_episode_to_its_new_id(dataset):
    edit(dataset, "demo", exclude="yes")
    edit(dataset, "demo", trim="3..")
    undo(dataset, 1)
    carry_over(dataset, "demo-1", "demo-2")
    assert [str(each.change.trim) for each in edits_in_force(dataset)["demo-2"]] == ["3.."]


def test_an_undo_that_would_leave_a_success_with_a_cause_is_refused(dataset):
    edit(dataset, "demo", outcome="failure")
    edit(dataset, "demo", cause="grasp")
    with pytest.raises(PaveError, match="edit 1 cannot be undone on its own: cause: a success"):
        undo(dataset, 1)


def test_a_return_to_the_recorded_outcome_restores_the_key_and_keeps_other_changes(dataset):
    recorded = open_dataset(dataset)[0]
    edit(dataset, "demo", outcome="failure", spill="yes", reason="a slip")
    back = edit(dataset, "demo", outcome="success", reason="it was fine")
    assert back.facts == recorded.facts
    assert back.key == recorded.key
    assert back.spilled
    assert undo(dataset, 2).facts.reason == "a slip"


def test_the_command_undoes_an_edit_by_its_number_in_the_log(dataset, pave):
    edit(dataset, "demo", trim="3..")
    assert "#1  demo-1: trim 3.." in pave("dataset", "edit", dataset, "--log").stdout
    assert "has no edit 7" in pave("dataset", "edit", dataset, "--undo", 7).stderr
    assert "demo-1: undo edit 1" in pave("dataset", "edit", dataset, "--undo", 1).stdout
    assert len(open_dataset(dataset)[0]) == 20


def test_edits_outlive_the_dataset_go_with_its_copy_and_touch_no_file(dataset, tmp_path):
    def recorded():
        return {file: file.read_bytes() for file in [*tmp_path.glob("bags/*/*"), *dataset.glob("episodes/*")]}

    before, key = recorded(), edit(dataset, "demo", trim="3..").key
    assert recorded() == before
    assert open_dataset(shutil.move(dataset, tmp_path / "elsewhere"))[0].key == key
    convert([tmp_path / "bags"], None, dataset)
    assert open_dataset(dataset)[0].key == key


def test_a_damaged_log_is_an_error_and_not_an_unedited_dataset(dataset):
    edit(dataset, "demo", exclude="yes")
    (dataset / "annotations/edits.json").write_text("{")
    with pytest.raises(PaveError, match=r"edits\.json: not valid JSON"):
        open_dataset(dataset)


def test_the_command_edits_logs_and_reads_back_its_own_sheet(dataset, pave, tmp_path):
    change = "--instruction", "=SUM(A1)", "--mask", "2..3", "--mask", "7", "--reason", "typo"
    assert "1 edits, not made" in pave("dataset", "edit", dataset, "take0", *change, "--dry-run").stdout
    assert pave("dataset", "edit", dataset, "take0", *change).returncode == 0
    (logged,) = json.loads(pave("dataset", "edit", dataset, "--log", "--json").stdout)
    assert (logged["episode_id"], logged["reason"], len(logged["change"]["mask"])) == ("demo-1", "typo", 2)
    pave("dataset", "edit", dataset, "--write-sheet", tmp_path / "sheet.csv")
    assert ",'=SUM(A1)," in (tmp_path / "sheet.csv").read_text()
    assert json.loads(pave("dataset", "edit", dataset, "--sheet", tmp_path / "sheet.csv", "--json").stdout) == []
    assert json.loads(pave("dataset", "info", dataset, "--json").stdout)["invalid_reasons"] == {
        "masked by an edit: typo": 3
    }


def test_a_written_sheet_changes_nothing_whatever_was_edited(dataset, tmp_path):
    edit(dataset, "demo", exclude="yes", outcome="failure", trim="..9", mask="12 14..15")
    edit(dataset, "roll", corrections="reject 6", instruction="-3 is 'low', \"very\"")
    (tmp_path / "sheet.csv").write_bytes(sheet_bytes(COLUMNS, map(sheet_row, open_dataset(dataset))))
    assert plan_edits(open_dataset(dataset), read_sheet(tmp_path / "sheet.csv", COLUMNS, "episode")) == []


def test_an_old_sheet_undoes_no_later_edit_and_its_reset_takes_back_its_own_cells(dataset):
    edit(dataset, "roll", trim="2..", task="stack")
    demo, rollout = sheet_rows(open_dataset(dataset))
    edit(dataset, "demo", exclude="yes", outcome="failure")
    requests = planned(dataset, sheet_bytes(COLUMNS, [demo, rollout | {"reset": "yes"}]))
    assert [(request.episode_id, request.change) for request in requests] == [("roll-1", Change(reset=True))]


CLEAN = "episode,outcome,trim,instruction\ndemo-1,,2..9,\nroll-1,success,,räum auf\n"


def planned(dataset, data):
    (path := dataset.parent / "sheet.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return plan_edits(open_dataset(dataset), read_sheet(path, COLUMNS, "episode"))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Review, second day;;;\n;;;\n" + CLEAN.replace(",", ";") + ";;;\n",
        CLEAN.replace("episode,outcome", " Episode , OUTCOME").replace("success", "Success").replace("demo", "DEMO"),
        CLEAN.replace("\n", ",,\n").replace("2..9", '"2 - 9"'),
        CLEAN + CLEAN,
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}").replace("instruction", "instruction,# mine") + "demo-1,,,,fine",
    ],
    ids=["windows", "unicode text", "semicolons", "title", "case", "spare columns", "twice", "own column"],
)
def test_a_sheet_as_people_save_it_reads_like_a_clean_one(dataset, saved):
    assert len(clean := planned(dataset, CLEAN)) == 2
    assert planned(dataset, saved) == clean


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CLEAN.replace("outcome", "outcom"), "line 1: unknown column 'outcom'; did you mean outcome"),
        (CLEAN.replace("success", "sucess"), "line 3: outcome: 'sucess' is not known; did you mean success"),
        (CLEAN.replace("roll-1", "rol-1"), "line 3: episode: .*did you mean roll-1"),
        (CLEAN.replace("2..9", "09-Feb"), "line 2: trim: '09-Feb' is no range of frames"),
        (CLEAN.replace("2..9", "2.9"), "line 2: trim: '2.9' is no range"),
        (CLEAN.replace("2..9", "9"), "line 2: trim: '9' must be one range"),
        (CLEAN.replace("2..9", "2..20"), r"line 2: trim: .*frames, 0\.\.19"),
        (CLEAN.replace(" auf", ", bitte"), "line 3: 'bitte' is under no column"),
        (CLEAN.replace("2..9,", '2..9,"tidy'), "not a CSV sheet"),
        (CLEAN + "take1,failure", "line 4: outcome: contradicts line 3"),
        (CLEAN.encode("cp1252"), "line 3: not UTF-8"),
        ("episode,corrections\ndemo-1,keep", "line 2: corrections: the episode has no correction"),
        ("id,outcome\n", "no header row"),
        (b"PK\3\4", "save it as CSV"),
    ],
    ids=lambda value: str(value)[-16:],
)
def test_a_doubtful_sheet_names_the_place_and_the_nearest_word(dataset, saved, cause):
    with pytest.raises(PaveError, match=rf"sheet\.csv: .*{cause}"):
        planned(dataset, saved)
