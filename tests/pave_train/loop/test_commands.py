import html
import json
import re
import shutil
from collections import Counter

import numpy as np
import pytest

from pave_core.io.files import read_json
from pave_train import open_dataset
from pave_train.labelling.store import read_label_rows
from pave_train.report.labels import audit_labels
from pave_train.report.page import write_report
from pave_train.report.recordings import failures
from pave_train.workspace.results import LabelRecord


def test_a_second_round_by_hand_one_command_a_stage(pave, copy):
    briefly = "--set", "retrain.steps=10", "--set", "critic.schedule.steps=10"
    for stage in (
        ["collect", copy.path, "--rollouts", 4, "--round", 2],
        ["convert", copy.bags, "--out", copy.dataset],
        ["label", copy.path, "--round", 2, *briefly],
        ["train", copy.path, "--round", 2, *briefly],
        ["export", copy.path],
    ):
        result = pave(*stage)
        assert result.returncode == 0, result.stderr
    assert pave("round", copy.path, "--round", 2, *briefly).stderr.count("up to date") == 3
    result = json.loads(pave("eval", copy.path, "--trials", 2, "--json").stdout)
    assert (result["round"], result["trials"]) == (2, 2)
    assert pave("report", copy.path).returncode == 0
    assert json.loads((copy.path / "summary.json").read_text())["rounds"][-1].items() <= result.items()
    assert (result["execution"], result["motion"]["idle_ticks"]) == ("real_time", 0)
    base, second = (json.loads((copy.round(n).actor / "actor.json").read_text())["lineage"] for n in (1, 2))
    assert second["parent_actor"] == base["parent_actor"]


def test_trials_with_a_mishap_go_otherwise_and_are_stored_apart(pave, copy):
    trials = "eval", copy.path, "--trials", 4, "--layouts", "validation", "--json"
    plain, spoilt, stored = (json.loads(pave(*trials, *flag).stdout)["motion"] for flag in ([], ["--mishap"], []))
    assert spoilt != plain == stored
    assert (copy.round(1).trials / "validation-mishap.csv").is_file()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["report", "{}"], "no actor has been trained"),
        (["eval", "{}"], "no actor has been trained"),
        (["collect", "{}", "--rollouts", 1, "--round", 1], "not a policy bundle"),
        (["train", "{}", "--preset", "{}/missing.yaml"], "no such file"),
    ],
)
def test_a_stage_without_its_inputs_names_the_place_and_the_cause(pave, tmp_path, arguments, cause):
    result = pave(*(str(argument).format(tmp_path) for argument in arguments))
    assert result.returncode == 1
    assert str(tmp_path) in result.stderr
    assert cause in result.stderr


def test_the_report_drops_the_trials_of_a_replaced_actor_and_keeps_text_as_text(copy):
    shutil.copy(copy.round(0).trials / "evaluation.json", copy.round(1).trials)
    record = copy.round(1).actor / "actor.json"
    changed = json.loads(record.read_text().replace("put the red", "<script>put the red"))
    del changed["checksum"]
    record.write_text(json.dumps(changed))
    page = write_report(copy).read_text()
    assert "&lt;script&gt;put the red" in page
    assert "<script>" not in page
    assert [row["round"] for row in json.loads((copy.path / "summary.json").read_text())["rounds"]] == [0]


def test_the_report_shows_labels_before_their_actor_and_names_what_it_cannot_read(copy):
    shutil.rmtree(copy.round(1).actor)
    (damaged := open_dataset(copy.dataset)[0].path).write_bytes(b"")
    page = write_report(copy).read_text()
    assert ("Round 1's best chunks" in page, damaged.name in page) == (True, True)


def test_a_failures_cause_reaches_the_report_and_outdates_nothing(pave, copy):
    before = {episode.facts.id: episode for episode in open_dataset(copy.dataset)}
    failed = next(e for e in before.values() if e.facts.kind == "rollout" and e.facts.outcome == "failure")
    shown = next(e for e in before.values() if e.facts.kind == "demonstration" and e.facts.outcome == "success")
    assert "has none" in pave("dataset", "edit", copy.dataset, shown.facts.id, "--cause", "grasp").stderr
    assert (
        pave("dataset", "edit", copy.dataset, failed.facts.id, "--cause", "Grasp, recovery", "--spill").returncode == 0
    )
    after = open_dataset(copy.dataset)
    assert [episode.key for episode in after] == [episode.key for episode in before.values()]
    assert [(e.causes, e.spilled) for e in after if e.edits] == [(("grasp", "recovery"), True)]
    _, failed_row, grasp, unexplained, *_, spills = failures(after)
    assert (grasp.title, grasp.by_round) == ("grasp", {1: 1})
    assert (unexplained.title, unexplained.by_round) == ("no cause given", {1: failed_row.by_round[1] - 1})
    assert spills.by_round == {1: 1}
    page = write_report(copy).read_text()
    causes = [event.cause for episode in after for event in episode.events if event.kind == "stop"]
    assert all(words in page for words in (">grasp<", html.escape(causes[0]), "over 8 paired trials"))
    assert not re.search(r'(src|href)="(?!data:)', page)


def test_the_reports_account_of_the_labels_agrees_with_them(demo):
    dataset, record = open_dataset(demo.dataset), read_json(LabelRecord, demo.round(1).labels / "labels.json")
    audit = audit_labels(demo.round(1).labels, record.preset, dataset, list(dataset.profile.cameras))
    assert sum(audit.balance.values(), Counter()) == {
        "positive": record.positives,
        "negative": record.chunks - record.positives,
    }
    conditions = {key: row["condition"] for key, row in read_label_rows(demo.round(1).labels).items()}
    ends = [conditions[chunk.episode.facts.id][chunk.t] for chunk in (audit.best[0], audit.worst[0])]
    assert ends == ["positive", "negative"]
    assert (np.diff(audit.calibration[:, 0]) >= 0).all()
    assert audit.calibration.shape == (10, 2)
