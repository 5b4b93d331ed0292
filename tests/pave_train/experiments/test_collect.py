"""`pave collect`: the shares of rollouts, the truth that is stored beside the bags, and the workspace's look."""

import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from pave_core.episode import Source
from pave_core.errors import PaveError
from pave_core.profile import load_profile
from pave_sim.looks.look import Look
from pave_sim.tasks.tabletop.scene import draw_layout
from pave_train import open_dataset
from pave_train.commands.experiments.collect import app
from pave_train.data.convert.conversion import convert
from pave_train.experiments.twin.collect import rollout_kinds
from pave_train.experiments.twin.evaluate import evaluate
from pave_train.experiments.twin.look import choose_look
from pave_train.experiments.twin.truth import read_truth
from pave_train.workspace.folders import Workspace


def collect(workspace, *options):
    result = CliRunner().invoke(app, [str(workspace.path), *map(str, options)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    convert([workspace.bags], None, workspace.dataset).check()
    return list(open_dataset(workspace.dataset))


def test_the_usual_rollouts_take_turns_in_fours():
    assert rollout_kinds(40, 0.5, 0.5) == [(i % 4 >= 2, i % 2 == 1) for i in range(40)]


def test_the_shares_are_exact_and_independent_and_a_larger_count_only_adds():
    kinds = rollout_kinds(100, mishap_share=0.3, assisted_share=0.8)
    assert Counter(kinds) == {(True, True): 24, (True, False): 6, (False, True): 56, (False, False): 14}
    assert rollout_kinds(37, 0.3, 0.8) == kinds[:37]
    assert set(rollout_kinds(9, 1, 0)) == {(True, False)}


@pytest.mark.parametrize("share", [-0.1, 50, float("nan")])
def test_a_share_outside_its_range_is_refused(share):
    with pytest.raises(PaveError, match="with a mishap must be from 0 to 1"):
        rollout_kinds(1, share, 0.5)


def test_the_stored_truth_lines_up_with_the_datasets_frames(tmp_path):
    workspace = Workspace(tmp_path)
    (episode,) = collect(workspace, "--demonstrations", 1, "--demonstrator", "human-like")
    truth = read_truth(workspace, episode.facts.id)
    assert len(truth.work_left_m) == len(episode)
    repeated = np.abs(np.diff(episode.action[:, :3], axis=0)).max(axis=1) < 1e-4
    assert truth.pausing.any()
    assert repeated[truth.pausing[1:]].all()
    assert not repeated[truth.pausing.argmax() - 2]
    assert read_truth(workspace, "a robot's episode") is None

    (path,) = (tmp_path / "truth").iterdir()
    path.write_text('{"work_left_m": [1], "setback": [], "pausing": []}')
    with pytest.raises(PaveError, match=rf"{path.name}: .*one value for each frame"):
        read_truth(workspace, episode.facts.id)


def test_the_first_rollout_is_assisted_when_all_are(tmp_path):
    workspace = Workspace(tmp_path)
    shutil.copytree(Path(os.environ["PAVE_TEST_BUNDLE"]), workspace.round(0).bundle)
    (episode,) = collect(workspace, "--rollouts", 1, "--round", 1, "--assisted-share", 1, "--mishap-share", 0)
    assert (episode.source == Source.CORRECTION).any()
    assert len(read_truth(workspace, episode.facts.id).setback) == len(episode)


def test_a_workspace_keeps_its_look_for_later_collection_and_refuses_another(tmp_path):
    workspace = Workspace(tmp_path)
    collect(workspace, "--demonstrations", 1, "--look", "cluttered")
    for episode in collect(workspace, "--demonstrations", 2):
        red, _, blue = np.median(episode.image("head", 0), axis=(0, 1))
        assert red > 1.25 * blue  # Wood, where the plain table is grey.
    with pytest.raises(PaveError, match="its episodes have the look cluttered, not plain"):
        collect(workspace, "--demonstrations", 3, "--look", "plain")
    (tmp_path / "twin.json").unlink()
    with pytest.raises(PaveError, match="its episodes have the look plain, not cluttered"):
        choose_look(workspace, Look.CLUTTERED)


def test_trials_are_run_again_under_another_look_or_an_edited_task(tmp_path, monkeypatch):
    workspace = Workspace(tmp_path / "work")
    folder = workspace.round(1)
    for part in ("actor", "bundle"):
        shutil.copytree(Path(os.environ["PAVE_TEST_WORKSPACE"]) / "rounds/1" / part, folder.path / part)
    text = (Path(__file__).parents[3] / "examples/tasks/lifting.py").read_text()
    text = text.replace("seconds=8", "seconds=1")
    text = text.replace("lift the blue block", draw_layout(0).instruction)
    monkeypatch.setenv("PAVE_TASKS", str(tmp_path))

    def trial(task_text):
        (tmp_path / "lifting.py").write_text(task_text)
        return evaluate(folder, load_profile("s1_demo"), 1, task="lifting").trials[0]

    plain = trial(text)
    written_ns = next(folder.trials.glob("*.json")).stat().st_mtime_ns
    assert trial(text) == plain
    assert next(folder.trials.glob("*.json")).stat().st_mtime_ns == written_ns
    choose_look(workspace, Look.CLUTTERED)
    assert trial(text).motion != plain.motion
    assert list(trial(text.replace('"height_m"', '"raised_by_m"')).measures) == ["raised_by_m"]


def test_more_trials_run_only_the_missing_layouts_and_equal_a_fresh_run(tmp_path, capfd):
    folder = Workspace(tmp_path / "work").round(1)
    for part in ("actor", "bundle"):
        shutil.copytree(Path(os.environ["PAVE_TEST_WORKSPACE"]) / "rounds/1" / part, folder.path / part)
    profile = load_profile("s1_demo")
    fresh = evaluate(folder, profile, 2)
    shutil.rmtree(folder.trials)
    evaluate(folder, profile, 1)
    capfd.readouterr()
    assert evaluate(folder, profile, 2).trials == fresh.trials
    assert "trials: 1 done" in capfd.readouterr().err
