"""What the first release stored opens whole, keeps its ids, and is not made again."""

import shutil

import numpy as np

from pave_control.safety import commissioning, safety_log
from pave_control.safety.latch import Latch
from pave_core.io.files import read_json
from pave_core.policy import Policy
from pave_ops.evaluation.attempts import Ledger
from pave_ops.promotion.history import Promotions
from pave_train import open_dataset
from pave_train.experiments.study.design import Job
from pave_train.experiments.study.folder import StudyFolder
from pave_train.experiments.study.study import Study
from pave_train.export.actor import export_round
from pave_train.report.page import write_report
from pave_train.rounds import convert_new_bags, run_round


def written(folder):
    derived = ("manifest.json", "offline.json")
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file() and path.name not in derived}


def test_its_rounds_are_up_to_date_even_when_the_preset_is_named(released):
    workspace = released.workspace
    before = written(workspace.path / "rounds") | written(workspace.features) | written(workspace.dataset / "episodes")
    convert_new_bags(workspace)
    for number in (0, 1):
        bundle = run_round(workspace, number, workspace.preset("tiny", released.changes))
        assert Policy(bundle, runtime="onnx").id == released.policy_ids[number]
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert {episode.facts.id: episode.key for episode in open_dataset(workspace.dataset)} == released.keys


def test_its_actor_exports_to_the_same_actions_and_starts_another_round(released):
    workspace = released.workspace
    old = Policy(workspace.round(1).bundle, runtime="onnx")
    shutil.rmtree(workspace.round(1).bundle)
    new = Policy(export_round(workspace, 1), runtime="onnx")
    assert new.id == old.id
    for case in old.reference:
        np.testing.assert_allclose(*(policy.runtime.run(policy.inputs_of(case)) for policy in (new, old)), atol=1e-5)
    by_source = workspace.preset(None, ["data_use=by_source", "short_chunks=true"])
    assert Policy(run_round(workspace, 1, by_source), runtime="onnx").id != old.id


def test_its_state_folder_and_evaluation_open(released):
    state, damage = released.state, []
    assert read_json(Latch, state.latch).stop_cause == "the operator pressed Stop"
    assert [entry.cause for entry in safety_log.read(state.log, damage)] == ["the operator pressed Stop"]
    assert damage == []
    assert commissioning.objection(state.commissioning, open_dataset(released.workspace.dataset).profile) == ""
    assert Policy(Promotions(state).in_use(), runtime="onnx").id == released.policy_ids[1]
    assert Ledger(released.evaluation).due() == [2]


def test_its_study_folder_goes_on_with_the_preset_and_step_limit_that_it_began_with(tmp_path):
    keys = {"seeds": [0], "rounds": 1, "rollouts": 4, "trials": 2, "layouts": "validation", "execution": "real_time"}
    study = Study.model_validate(keys | {"tasks": ["tabletop"], "demonstrations": 8})
    (tmp_path / "study.json").write_text('{"format_version": 1, "pool_key": "1a02405272deaefc"}')
    folder = StudyFolder(tmp_path, study)
    folder.claim()
    assert folder.key(Job("tabletop", 0)) == "a1cedddf40acf61e"
    assert folder.design.settings(0).decoder.kind == "transformer"
    assert folder.design.profile("tabletop").task("tabletop").step_limit == 100
    assert StudyFolder(tmp_path / "new", study).design.settings(0).decoder.kind == "residual"


def test_its_report_finds_nothing_damaged_or_out_of_date(released):
    page = write_report(released.workspace).read_text()
    assert 'id="decision"' in page
    assert "Nothing was out of date" in page
