import json
import sys
from pathlib import Path

import pytest

from pave_core.errors import PaveError
from pave_core.evidence.trials import TrialRow, read_trials
from pave_train import open_dataset
from pave_train.data.convert.conversion import convert
from pave_train.experiments.simulators.arena import BenchmarkArena
from pave_train.experiments.simulators.design import PaperTable, Track
from pave_train.experiments.simulators.manifest import trials_of
from pave_train.experiments.simulators.published import TABLES
from pave_train.experiments.simulators.tables import departures, rates_table
from pave_train.experiments.study.design import Job, jobs_of, load_design
from pave_train.workspace.eligibility import training_episodes
from pave_train.workspace.folders import Workspace
from pave_train.workspace.results import read_actor_record


def test_a_table_is_trained_tried_and_taken_up_again(table3, robotwin_demos, pave, tmp_path, monkeypatch):
    robotwin_demos(16)
    out, crashes = tmp_path / "out", tmp_path / "crashes"
    crashes.mkdir()
    monkeypatch.setenv("CRASHES", str(crashes))
    (crashes / "100000").write_text("1")
    (crashes / "100002").write_text("1000")
    file = table3(methods={"demo-only": {"changes": ["conditioned=false"], "base_only": True}})
    done = pave("benchmark", "run", file, "--out", out, "--runtime", "onnx")
    assert done.returncode == 0, done.stderr

    trials = read_trials([out / "results-table3/trials.csv"])
    # The expert fails on 100001, and the scene of 100005 is unstable.
    assert [trial.layout.rpartition("/")[2] for trial in trials] == ["100000", "100002", "100003", "100004"] * 4
    assert [(t.method, t.task) for t in trials[::4]] == [
        (m, c) for m in ("PAVE", "demo-only") for c in ("Clean", "Random")
    ]
    assert [trial.reason.startswith("the simulator") for trial in trials] == [False, True, False, False] * 4
    assert (any(trial.succeeded for trial in trials), any(trial.succeeded for trial in trials[1::4])) == (True, False)
    page = (out / "results-table3/README.md").read_text()
    assert all(words in page for words in ("Not the paper's protocol", "| 86.8 ± 1.3 | 45.2 ± 0.7 |", "In 4 trials"))
    for row in json.loads(pave("stats", out / "results-table3/trials.csv", "--json").stdout):
        assert f"| {row['mean']:.1f} |" in next(line for line in page.splitlines() if f"| {row['method']} |" in line)

    pool = Workspace(out / "all/seed-3/PAVE")
    rollouts = [episode for episode in open_dataset(pool.dataset) if episode.facts.kind == "rollout"]
    starts = {int(episode.facts.group.rpartition("/")[2]) for episode in rollouts}
    assert (len(starts), min(starts) >= 3_000_000, all(episode.valid.all() for episode in rollouts)) == (8, True, True)
    assert {episode.facts.instruction for episode in rollouts} == {"Reach the spot"}
    assert all(episode.state[1:] == pytest.approx(episode.action[:-1]) for episode in rollouts)
    control = read_actor_record(out / "all/seed-3/demo-only/rounds/0/actor")
    assert (len(control.log.episodes + control.log.validation_episodes), control.preset.conditioned) == (16, False)

    # A recorded trial converts like any bag, and trains nothing.
    (home,) = out.glob(f"trials/{trials[0].policy_id}/robotwin_random-evaluation/all")
    convert([home / "bags"], None, pool.dataset).check()
    assert (len(open_dataset(pool.dataset)), len(training_episodes(open_dataset(pool.dataset), 1))) == (28, 24)

    # A trial whose line was cut runs again, and so does the one in which the simulator failed.
    (home / "trials.jsonl").write_text((home / "trials.jsonl").read_text().replace('/100003","outcome', "", 1))
    again = pave("benchmark", "eval", file, pool.round(1).bundle, "--out", out, "--runtime", "onnx", "--json")
    assert ("robotwin_clean: 1 done" in again.stderr, "robotwin_random: 2 done" in again.stderr) == (True, True)
    assert "tasks 1 instead of 20" in json.loads(again.stdout)["departures"]
    repeated = read_trials([Path(json.loads(again.stdout)["sheet"])])
    assert [(t.outcome, t.seconds) for t in repeated] == [(t.outcome, t.seconds) for t in trials[:8]]


def test_a_manifest_only_grows_and_validation_has_starts_of_its_own(table3, pave, tmp_path):
    def numbers(**changes):
        benchmark = load_design(PaperTable, table3(**changes))
        return [start.number for _, start in trials_of(benchmark, benchmark.tracks[-1], "all", tmp_path / "out")]

    checked = json.loads(pave("benchmark", "check", table3(), "--out", tmp_path / "out", "--json").stdout)
    assert checked["columns"] == [{"column": name, "tasks": 1, "trials": 4} for name in ("Clean", "Random")]
    assert numbers(trials=5) == [100000, 100002, 100003, 100004, 100007]
    assert numbers(trials=2, simulators={"robotwin": {"python": "absent"}}) == [100000, 100002]
    assert min(numbers(layouts="validation")) >= 800_000_000
    assert load_design(PaperTable, table3(layouts="validation")).tracks == (Track.ROBOTWIN_CLEAN,)


@pytest.mark.parametrize(
    ("change", "words"),
    [(lambda rgb: rgb[::-1, ::-1], "turned by 180"), (lambda rgb: rgb[..., ::-1], "red and blue exchanged")],
)
def test_demonstrations_that_look_otherwise_than_the_simulator_are_refused(
    table3, robotwin_demos, tmp_path, one_core, change, words
):
    robotwin_demos(2, change=change)
    arena = BenchmarkArena(load_design(PaperTable, table3()), tmp_path / "out", "onnx")
    with pytest.raises(PaveError, match=f"head images .* {words}"):
        arena.demonstrate(Job("all"), Workspace(tmp_path / "work"))


def test_an_episode_from_a_trials_start_never_trains_whatever_its_kind(take, tmp_path):
    bag = take(kind="demonstration", group="benchmark-evaluation/libero_plus/task/0").run(3).end()
    convert([bag], None, tmp_path / "dataset").check()
    with pytest.raises(PaveError, match="with the evaluation trials"):
        training_episodes(open_dataset(tmp_path / "dataset"), 0)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"table": 2}, "table 2 needs libero"),
        ({"groups": {"a": ["reach_spot"], "b": ["reach_spot"]}}, "named twice"),
        ({"groups": {"all": ["reach_spit"]}}, "no task reach_spit"),
        ({"only": ["other*"]}, "matches no task"),
        ({"simulators": {"robotwin": {"python": "$NOWHERE_AT_ALL"}}}, "NOWHERE_AT_ALL is not set"),
        ({"simulators": {"robotwin": {"python": sys.executable}}}, r"no checkout of RoboTwin.*robotwin_clean\.log"),
        ({"simulators": {"robotwin": {"python": "false"}}}, "its process ended"),
    ],
)
def test_a_wrong_file_or_installation_is_named(table3, tmp_path, changes, words):
    with pytest.raises(PaveError, match=words):
        trials_of(load_design(PaperTable, table3(**changes)), Track.ROBOTWIN_CLEAN, "all", tmp_path)


def test_the_projects_tables_follow_the_paper_and_the_first_two_share_their_policies():
    tables = [load_design(PaperTable, Path(__file__).parents[4] / f"benchmarks/table{n}.yaml") for n in (1, 2, 3)]
    assert [(departures(each), len(jobs_of(each))) for each in tables] == [([], 16), ([], 16), ([], 32)]
    assert (tables[0].pool_key(), tables[0].methods) == (tables[1].pool_key(), tables[1].methods)
    for row in (row for number in (1, 2) for row in TABLES[number].rows.values()):
        assert sum(mean for mean, _ in row[:-1]) / (len(row) - 1) == pytest.approx(row[-1][0], abs=0.06)

    def trials(seed, column, hits, count):
        outcomes = ["success"] * hits + ["failure"] * (count - hits)
        return [TrialRow(task=column, method="ours", seed=seed, outcome=outcome) for outcome in outcomes]

    rows = [t for seed in "01" for i, c in enumerate(TABLES[1].columns[:4]) for t in trials(seed, c, int(seed), 2**i)]
    assert "| 50.0 ± 70.7 | 25.0 ± 35.4 | 12.5 ± 17.7 | 6.2 ± 8.8 | 23.4 ± 33.1 |" in rates_table(tables[0], rows)
    assert "| ours | 1 | 1 | 0.0 |  |  |  |  |" in rates_table(tables[0], rows[:1])
