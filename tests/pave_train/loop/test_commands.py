import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pave_train.report.page import write_report


def pave(*arguments):
    command = [Path(sys.executable).with_name("pave"), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert "Traceback" not in result.stderr
    return result


def test_a_second_round_by_hand_one_command_a_stage(copy):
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
    assert json.loads((copy.path / "summary.json").read_text())["rounds"][-1] == result
    base, second = (json.loads((copy.round(n).actor / "actor.json").read_text())["lineage"] for n in (1, 2))
    assert second["parent_actor"] == base["parent_actor"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["report", "{}"], "no actor has been trained"),
        (["eval", "{}"], "no actor has been trained"),
        (["collect", "{}", "--rollouts", 1, "--round", 1], "not a policy bundle"),
        (["train", "{}", "--preset", "{}/missing.yaml"], "no such file"),
    ],
)
def test_a_stage_without_its_inputs_names_the_place_and_the_cause(tmp_path, arguments, cause):
    result = pave(*(str(argument).format(tmp_path) for argument in arguments))
    assert result.returncode == 1
    assert str(tmp_path) in result.stderr
    assert cause in result.stderr


def test_the_report_drops_the_trials_of_a_replaced_actor_and_keeps_text_as_text(copy):
    shutil.copy(copy.round(0).trials / "evaluation.json", copy.round(1).trials)
    record = copy.round(1).actor / "actor.json"
    record.write_text(record.read_text().replace("put the red", "<script>put the red"))
    page = write_report(copy).read_text()
    assert "&lt;script&gt;put the red" in page
    assert "<script>" not in page
    assert [row["round"] for row in json.loads((copy.path / "summary.json").read_text())["rounds"]] == [0]
