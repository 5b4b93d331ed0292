"""`pave eval --offline`, and what the report and the review page show of it."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from pave_core.errors import PaveError
from pave_core.seeds import Split
from pave_train import open_dataset
from pave_train.evaluation.offline.evaluation import NothingHeldOutError, evaluate_offline
from pave_train.evaluation.offline.ranking import rank_policies
from pave_train.evaluation.offline.record import read_offline
from pave_train.evaluation.outlook.figures import round_figures
from pave_train.evaluation.outlook.verdict import outlook
from pave_train.report.page import write_report
from pave_train.workspace.results import read_actor_record

WITHOUT_THE_TWIN = """
import sys
sys.modules.update(mujoco=None, torch=None)
from pave_core.cli import main
main()
"""


def change_log(folder, **changes):
    path = folder.actor / "actor.json"
    record = json.loads(path.read_text())
    record["log"] |= changes
    record.pop("checksum", None)
    path.write_text(json.dumps(record))


def test_the_command_needs_no_twin_and_gives_again_what_the_round_stored(copy):
    stored = read_offline(copy.round(1))
    copy.round(1).offline.write_text("{")
    command = [sys.executable, "-c", WITHOUT_THE_TWIN, "eval", copy.path, "--offline", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["error"] == pytest.approx(stored.error, rel=1e-4)
    assert result["error"] < result["hold_still_error"]
    assert result["error"] < result["other_images_error"]
    assert result["other_instruction_error"] != result["error"]
    assert result["spread"] > 0
    assert result["condition_shift"] > 0
    assert read_offline(copy.round(0)).condition_shift is None
    assert sum(timing["switches"] for timing in result["grippers"].values()) > 0


def test_the_errors_follow_from_the_stored_chunks_and_demonstrations_that_trained_no_round(demo):
    stored = read_offline(demo.round(1))
    records = [read_actor_record(folder.actor) for folder in demo.rounds()]
    episodes = {episode.facts.id: episode for episode in open_dataset(demo.dataset)}
    misses, moves = [], []
    for chunk in stored.chunks:
        episode = episodes[chunk.episode_id]
        assert episode.facts.kind == "demonstration"
        assert all(chunk.episode_id not in record.log.episodes for record in records)
        recorded = episode.action[chunk.frame : chunk.frame + len(chunk.actions)]
        misses.append(np.abs(recorded - chunk.actions).mean(axis=0))
        moves.append(np.abs(recorded - episode.action[chunk.frame - 1]).mean(axis=0))
    half_range = records[1].interface.action_normaliser.half_range
    assert [action.error for action in stored.actions.values()] == pytest.approx(np.mean(misses, axis=0), abs=1e-4)
    assert stored.error == pytest.approx(np.mean(np.divide(misses, half_range)), rel=1e-2)
    assert stored.hold_still_error == pytest.approx(np.mean(np.divide(moves, half_range)), rel=1e-4)
    assert stored.hold_still_error == read_offline(demo.round(0)).hold_still_error


def test_a_stored_result_serves_until_its_frames_or_their_episodes_change(copy, pave):
    first = evaluate_offline(copy, 1, frames=6)
    written = copy.round(1).offline.stat().st_mtime_ns
    assert first.frames == 6
    assert evaluate_offline(copy, 1, frames=6) == first
    assert copy.round(1).offline.stat().st_mtime_ns == written
    excluded = first.chunks[0].episode_id
    assert pave("dataset", "edit", copy.dataset, excluded, "--exclude").returncode == 0
    assert excluded not in {chunk.episode_id for chunk in evaluate_offline(copy, 1, frames=6).chunks}


def test_what_trained_the_base_is_never_scored_and_unseen_demonstrations_stand_in(copy):
    base = read_actor_record(copy.round(0).actor).log
    change_log(copy.round(0), episodes=base.episodes + base.validation_episodes, validation_episodes=[])
    with pytest.raises(NothingHeldOutError, match=r"rounds/1/actor: no demonstration .* was held out"):
        evaluate_offline(copy, 1)
    change_log(copy.round(0), episodes=base.episodes + base.validation_episodes[1:])
    assert {chunk.episode_id for chunk in evaluate_offline(copy, 0, frames=4).chunks} == {base.validation_episodes[0]}


def test_ranking_sets_each_policy_once_beside_its_trials(copy, pave):
    done = pave("eval", copy.path, copy.round(0).path, "--offline", "--rank", "--json")
    (ranking,) = json.loads(done.stdout)
    trials = {row["policy_id"]: row for row in json.loads((copy.path / "summary.json").read_text())["rounds"]}
    errors = {stored.policy_id: stored.error for stored in map(read_offline, copy.rounds())}
    assert len(ranking["policies"]) == 2
    for policy in ranking["policies"]:
        assert policy["successes"]["hits"] == trials[policy["policy_id"]]["successes"]
        assert policy["error"] == pytest.approx(errors[policy["policy_id"]])
    with pytest.raises(PaveError, match="has no validation trials to rank by"):
        rank_policies([copy.path], Split.VALIDATION, mishap=False, frames=4, runtime="onnx")


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--offline", "--trials", 3], "--trials is for trials on the twin"), (["--frames", 3], "needs --offline")],
)
def test_an_option_that_would_change_nothing_is_refused(demo, pave, options, cause):
    assert cause in pave("eval", demo.path, *options).stderr


def test_the_report_has_the_chunks_the_recovery_and_both_films(copy):
    for folder in copy.rounds():
        trials = json.loads(folder.trials_file(Split.EVALUATION).read_text())
        del trials["checksum"]
        spoilt = [trial | {"outcome": "failure"} for trial in trials["trials"][:3]]
        spoilt[0]["outcome"] = "success" if folder.number else "failure"
        folder.trials_file(Split.EVALUATION, mishap=True).write_text(json.dumps(trials | {"trials": spoilt}))
    page = write_report(copy).read_text()
    recovery = json.loads((copy.path / "summary.json").read_text())["recovery"]
    assert [(row["round"], row["successes"], row["trials"]) for row in recovery] == [(0, 0, 3), (1, 1, 3)]
    assert "<td>1 of 3 <span" in page
    assert page.count("data:image/gif") == 2
    assert f"<td>{read_offline(copy.round(1)).error:.3g}</td>" in page
    assert "Predicted chunks over the recorded actions" in page

    for folder in copy.rounds():
        folder.trials_file(Split.EVALUATION, mishap=True).unlink()
    copy.round(0).film.unlink()
    copy.round(1).offline.write_text("[]")
    page = write_report(copy).read_text()
    assert json.loads((copy.path / "summary.json").read_text())["recovery"] == []
    assert page.count("data:image/gif") == 1
    assert "rounds/1/offline.json" in page


def test_the_review_page_plots_a_held_out_demonstrations_chunks(demo, serve, visit):
    stored = read_offline(demo.round(0))
    episode = next(each for each in open_dataset(demo.dataset) if each.facts.id == stored.chunks[0].episode_id)
    chunks = stored.chunks_of(episode)
    page = visit(f"{serve('review', demo.path).url}#{episode.facts.id}")
    page.select_option("#filter", "predicted")
    expect(page.locator("#episodes a")).to_have_count(stored.episodes)
    page.select_option("#predictor", "Predictions of round 0")
    page.select_option("#action", "left_z")
    expect(page.locator("#timeline path.predicted")).to_have_count(len(chunks))
    frame = chunks[0].frame + 4
    for _ in range(frame):
        page.click("#forth")
    shown = re.search(r"recorded (\S+) · predicted (\S+)", page.inner_text("#readout"))
    assert float(shown[1]) == pytest.approx(episode.action[frame, 2], abs=1e-3)
    assert float(shown[2]) == pytest.approx(chunks[0].actions[4][2], abs=1e-3)


def test_the_report_judges_the_round_from_what_it_stored(demo):
    dataset = open_dataset(demo.dataset)
    figures = round_figures(demo, 1, dataset, dataset.profile.rate_hz)
    trained = read_actor_record(demo.round(1).actor).log.episodes
    kept = sum((each.correction_kept & each.valid).sum() for each in dataset if each.facts.id in trained)
    assert kept > 0
    assert sum(correction.seconds for correction in figures.corrections) == pytest.approx(
        kept / dataset.profile.rate_hz
    )
    assert figures.collector.round == 0
    assert figures.neighbour_agreement > 0
    assert outlook(figures).answer in (demo.path / "report.html").read_text()
