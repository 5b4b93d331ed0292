"""`pave promote`, and the launch file's node list that follows it."""

import json
import os
import runpy
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pave_core.evidence.trials import write_trials
from pave_core.policy import Policy
from pave_ops.commands.promote import app
from pave_ops.promotion import history

LISTS = runpy.run_path(str(Path(__file__).parents[2] / "ros2_ws/src/pave_bringup/nodes/s1_nodes.py"))


@pytest.fixture
def work(tmp_path, monkeypatch):
    """Rounds 0 to 3, which succeed in 10, 20, 21 and 5 of 30 trials on the twin."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg"))
    monkeypatch.delenv("ROS_DOMAIN_ID", raising=False)
    for number, successes in enumerate((10, 20, 21, 5)):
        folder = tmp_path / "work" / "rounds" / str(number)
        shutil.copytree(os.environ["PAVE_TEST_BUNDLE"], folder / "bundle")
        manifest = json.loads((folder / "bundle/bundle.json").read_text()) | {"policy_id": f"p{number}"}
        manifest["lineage"]["platforms"] += ["hardware"] * (number > 0)
        del manifest["checksum"]
        (folder / "bundle/bundle.json").write_text(json.dumps(manifest))
        shared = {"task": "tabletop", "method": f"p{number}", "seed": 0, "platform": "twin"}
        rows = (shared | {"layout": i, "outcome": "success" if i < successes else "failure"} for i in range(30))
        write_trials(folder / "trials/evaluation.csv", rows)
    return tmp_path / "work"


def promote(*words, answer=""):
    return CliRunner().invoke(app, list(map(str, words)), input=answer)


def launched(node_list="nodes", **arguments):
    (policy,) = (spec for spec in LISTS[node_list](**{"sim": "true"} | arguments) if spec.executable == "policy")
    return Policy(Path(policy.parameters["bundle"])).id if "bundle" in policy.parameters else None


def test_a_better_bundle_goes_through_any_other_is_asked_about_and_rollback_undoes_each(work):
    assert launched() is None
    assert promote(work, "--round", 0, "--sim").exit_code == 0
    assert promote(work / "rounds/1/bundle", "--sim").exit_code == 0
    assert launched() == launched("policy_nodes") == "p1"
    assert "not shown to be better" in str(promote(work, "--round", 2, "--sim", answer="\n").exception)
    assert "WORSE" in str(promote(work, "--sim").exception)
    assert launched() == "p1"
    assert promote(work, "--round", 2, "--sim", answer="y\n").exit_code == 0

    shutil.rmtree(work)
    assert (launched(), launched(bundle="none"), launched(sim="false"), launched(namespace="b")) == ("p2", *[None] * 3)
    for expected in ("p1", "p0", None):
        assert json.loads(promote("--rollback", "--sim", "--json").stdout)["policy_id"] == launched() == expected
    assert "nothing to roll back" in str(promote("--rollback", "--sim").exception)
    assert "although p2 is not shown to be better" in promote("--sim").stdout


def test_the_twins_trials_and_bundles_do_not_count_on_hardware(work, tmp_path):
    assert "trained only on the twin" in str(promote(work, "--round", 0, "--yes").exception)
    assert "p1 has no trials on the hardware" in str(promote(work, "--round", 1).exception)
    (tmp_path / "lab.csv").write_text("task,method,seed,outcome\ntabletop,p1,0,success\n")
    assert promote(work, "--round", 1, "--trials", tmp_path / "lab.csv", "--namespace", "/cell/a").exit_code == 0
    assert launched(sim="false", namespace="cell/a") == "p1"


def test_the_newest_evaluation_of_both_decides_and_another_days_trials_never_suffice(work):
    def evaluate(name, day, **successes):
        shared = {"task": "tabletop", "method": "PAVE", "seed": 0, "platform": "hardware", "started": f"2026-01-0{day}"}
        rows = (
            shared | {"policy_id": policy, "layout": i, "outcome": "success" if i < count else "failure"}
            for policy, count in successes.items()
            for i in range(40)
        )
        write_trials(work / "evaluations" / name / "trials.csv", rows, ["started"])

    evaluate("a", 1, p1=0)
    assert "never succeeded" in str(promote(work, "--round", 1).exception)
    evaluate("b", 2, p1=8)
    assert promote(work, "--round", 1).exit_code == 0
    evaluate("c", 9, p2=20)
    assert "not been tried beside" in str(promote(work, "--round", 2).exception)
    evaluate("d", 4, p1=36, p2=20)
    evaluate("e", 3, p1=5, p2=20)
    assert "WORSE" in str(promote(work, "--round", 2).exception)


def test_promoting_again_mends_the_copy_and_a_bundle_of_a_replaced_actor_is_asked_about(work):
    copy = Path(json.loads(promote(work, "--round", 0, "--sim", "--json").stdout)["bundle"])
    (copy / "tokenizer.json").unlink()
    assert (promote(work, "--round", 0, "--sim").exit_code, launched()) == (0, "p0")
    (work / "rounds/1/actor").mkdir()
    (work / "rounds/1/actor/actor.json").write_text('{"lineage": {"inputs_key": "another"}}')
    assert "trained again" in str(promote(work, "--round", 1, "--sim").exception)


def test_the_present_bundle_keeps_its_evidence_and_a_damaged_one_is_never_put_in_use(work, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "KEPT", 2)
    state = "--sim", "--state", tmp_path / "state"
    for number in (3, 0, 1):
        promote(work, "--round", number, "--yes", *state)
    assert len([path for path in (tmp_path / "state/policies").iterdir() if path.is_dir()]) == 2
    shutil.rmtree(work / "rounds/1")
    assert "WORSE" in str(promote(work, *state).exception)

    (work / "rounds/2/bundle/decoder.weights").write_bytes(b"")
    assert "changed or cut" in str(promote(work, "--round", 2, "--yes", *state).exception)
    earlier = json.loads((tmp_path / "state/policies/promoted.json").read_text())["bundles"][0]["folder"]
    (tmp_path / "state/policies" / earlier / "tokenizer.json").unlink()
    assert "missing from the bundle" in str(promote("--rollback", *state).exception)
    assert launched(state=str(tmp_path / "state")) == "p1"
    (tmp_path / "state/policies/promoted.json").write_text("{")
    with pytest.raises(LISTS["BadArgument"], match=r"promoted\.json: cannot be read"):
        launched(state=str(tmp_path / "state"))


def test_a_launch_takes_the_taught_profile_before_the_bundles(work, tmp_path):
    def robots(**arguments):
        return {spec.parameters["robot"] for spec in LISTS["nodes"](bundle=str(work / "rounds/0/bundle"), **arguments)}

    (usual,), taught = robots(), tmp_path / "xdg/pave/hardware/calibration/robot.yaml"
    taught.parent.mkdir(parents=True)
    taught.write_text("extends: s1")
    assert (robots(), robots(sim="true"), robots(robot="s1")) == ({str(taught)}, {usual}, {"s1"})
