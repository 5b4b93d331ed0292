import json
from pathlib import Path

import pytest
import yaml

from pave_core.errors import PaveError
from pave_core.evidence.trials import TrialRow, read_trials
from pave_train import open_dataset
from pave_train.experiments.study.design import Job, jobs_of, load_design
from pave_train.experiments.study.folder import Findings, StudyFolder
from pave_train.experiments.study.study import Study
from pave_train.experiments.study.tables import write_tables
from pave_train.experiments.twin.look import read_look
from pave_train.experiments.twin.truth import read_truth
from pave_train.workspace.folders import Workspace
from pave_train.workspace.release import this_release
from pave_train.workspace.results import read_actor_record

SMALL = {
    "preset": "quick",
    "changes": ["base.steps=60", "retrain.steps=5", "critic.schedule.steps=5", "critic.prediction_weights=[0.1]"],
    "tasks": ["pouring"],
    "seeds": [4],
    "demonstrations": 4,
    "rounds": 1,
    "rollouts": 8,
    "trials": 2,
    "layouts": "validation",
    "execution": "wait",
    "methods": {"shuffled": {"changes": ["data_use=shuffled_labels"]}},
    "conditions": ["negative"],
}


@pytest.fixture
def write(tmp_path):
    def write_study(**changes):
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(SMALL | changes))
        return tmp_path / "study.yaml"

    return write_study


def test_jobs_run_apart_share_a_pool_and_a_base_and_are_not_run_twice(write, pave, tmp_path):
    study, out = write(), tmp_path / "out"
    assert "needs pouring/demonstrations" in pave("study", study, "--out", out, "--job", "pouring/seed-4/PAVE").stderr
    assert pave("study", study, "--out", out, "--job", "pouring/demonstrations").returncode == 0
    assert "Unfinished" in Path(pave("study", study, "--out", out, "--tables").stdout.strip()).read_text()
    done = pave("study", study, "--out", out, "--json")
    assert [job["done"] for job in json.loads(done.stdout)["jobs"]] == [True] * 3, done.stderr

    ours, shuffled = (read_actor_record(out / f"pouring/seed-4/{name}/rounds/1/actor") for name in ("PAVE", "shuffled"))
    assert (ours.log.episodes, ours.lineage.parent_actor) == (shuffled.log.episodes, shuffled.lineage.parent_actor)
    assert (ours.policy_id != shuffled.policy_id, ours.preset.seed, shuffled.preset.seed) == (True, 4, 4)
    sheets = {name: read_trials([out / f"results/{name}.csv"]) for name in ("rounds", "methods", "conditions")}
    assert [[trial.method for trial in trials[::2]] for trials in sheets.values()] == [
        ["base", "round 1"],
        ["PAVE", "shuffled"],
        ["positive", "negative"],
    ]
    assert [trial.policy_id for trial in sheets["methods"][::2]] == [ours.policy_id, shuffled.policy_id]
    assert {trial.layout for trials in sheets.values() for trial in trials} == {"800000000", "800000001"}
    assert "transferred,spilt" in next(out.glob("pouring/seed-4/PAVE/rounds/1/trials/*.csv")).read_text()

    assert "Round" not in pave("study", study, "--out", out).stderr
    listed = json.loads(pave("study", write(trials=3), "--out", out, "--jobs", "--json").stdout)["jobs"]
    assert [job["done"] for job in listed] == [True, False, False]
    assert "other settings or sizes" in pave("study", write(rollouts=9), "--out", out).stderr


def test_a_method_can_have_its_own_base_and_the_critics_and_variations_get_tables(write, pave, tmp_path):
    local = {"local": {"changes": ["prediction.relative_weight=0"], "own_base": True}}
    bed = {"look": "cluttered", "demonstrator": "human-like", "assisted_share": 0, "recovery": True}
    study = write(methods=local, conditions=[], variations=["light"], critics=True, rollouts=12, trials=1, **bed)
    done = pave("study", study, "--out", out := tmp_path / "out")
    assert done.returncode == 0, done.stderr

    shared, ours, base, last = (
        read_actor_record(out / f"pouring/seed-4/{name}/actor")
        for name in ("PAVE/rounds/0", "PAVE/rounds/1", "local/rounds/0", "local/rounds/1")
    )
    assert (base.policy_id != shared.policy_id, base.preset.prediction.relative_weight) == (True, 0)
    assert last.lineage.parent_actor not in ("", ours.lineage.parent_actor)
    assert [trial.method for trial in read_trials([out / "results/variations.csv"])] == ["none", "light"]
    page = (out / "results/README.md").read_text()
    assert all(f"| pouring | {row} | 0." in page for row in ("critic", "state only", "time only"))

    jobs = [Workspace(out / "pouring" / name) for name in ("demonstrations", "seed-4/PAVE", "seed-4/local")]
    assert {read_look(job) for job in jobs} == {"cluttered"}
    episodes = list(open_dataset(jobs[1].dataset))
    assert not any(episode.rescued for episode in episodes)
    assert any(read_truth(jobs[0], e.facts.id).pausing.any() for e in episodes if e.facts.kind == "demonstration")
    for table, policies in (("rounds", ["base", "round 1"]), ("methods", ["PAVE", "local"])):
        assert [trial.method for trial in read_trials([out / f"results/{table}-recovery.csv"])] == policies
    assert list(jobs[2].round(1).trials.glob("*-mishap*.json"))
    assert page.count("| Successes an hour |") == 5


def test_a_study_without_rounds_tries_its_base_on_its_own_look(write, pave, tmp_path):
    study = write(look="cluttered", rounds=0, methods={}, conditions=[], trials=1)
    done = pave("study", study, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert read_look(Workspace(tmp_path / "out/pouring/seed-4/PAVE")) == "cluttered"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"methods": {"long": {"changes": ["retrain.steps=6"]}}}, "methods.long: changes the number"),
        (
            {"preset": "compact", "changes": [], "methods": {"long": {"changes": ["retrain.scaled_steps.steps=9000"]}}},
            "methods.long: changes the number",
        ),
        ({"methods": {"pave": {}}}, "a name of its own"),
        ({"methods": {"../x": {}}}, "should match"),
        ({"methods": {"x": {"changes": ["data_us=pave"]}}}, "data_us"),
        ({"tasks": ["poring"]}, "did you mean pouring"),
        ({"compare_on": ["tabletop"]}, "not among the tasks"),
        ({"look": "messy"}, "look: .*'plain' or 'cluttered'"),
        ({"mishap_share": 50}, "mishap_share"),
        ({"seeds": [1, 1]}, "named twice"),
        ({"changes": ["max_delay=0"], "execution": "real_time"}, "needs a max_delay"),
    ],
)
def test_a_study_that_would_fail_or_be_unfair_is_refused_before_it_starts(write, changes, words):
    with pytest.raises(PaveError, match=rf"study\.yaml: .*{words}"):
        load_design(Study, write(**changes))


def test_the_test_bed_decides_the_pools_and_recovery_only_what_jobs_find(write, tmp_path):
    def keys(**changes):
        study = load_design(Study, write(**changes))
        return [StudyFolder(tmp_path, study).key(job) for job in jobs_of(study)]

    usual = keys()
    assert keys(look="plain", mishap_share=0.5, recovery=False) == usual
    for change in ({"look": "cluttered"}, {"demonstrator": "human-like"}, {"mishap_share": 1}, {"assisted_share": 1}):
        assert not set(keys(**change)) & set(usual)
    assert [new == old for new, old in zip(keys(recovery=True), usual, strict=True)] == [True, False, False]


def test_the_projects_own_studies_load():
    paths = (Path(__file__).parents[3] / "studies").glob("*.yaml")
    assert {path.stem: len(jobs_of(load_design(Study, path))) for path in paths} == {
        "cluttered-pouring": 4,
        "cluttered-tabletop": 4,
        "pace": 10,
        "pouring": 4,
        "rescues": 10,
        "tabletop-50": 4,
        "tabletop": 10,
    }


def test_the_page_gives_successes_an_hour_and_their_paired_difference(write, tmp_path):
    folder = StudyFolder(tmp_path / "out", load_design(Study, write(seeds=[0, 1])))
    for seed in (0, 1):
        job = Job("pouring", seed)
        trials = [
            TrialRow(task="pouring", method=method, seed=str(seed), layout=str(i), outcome="success", seconds=seconds)
            for method, seconds in (("base", 10), ("round 1", 8))
            for i in range(10)
        ]
        findings = Findings(inputs_key=folder.key(job), code=this_release(), hardware="CPU", trials={"rounds": trials})
        folder.finish(job, findings)
    page = write_tables(folder, folder.design).read_text()
    assert (
        "| round 1 | 450.0, 450.0 | 450.0 ± 0.0 | +90.0 (+25.0%) | +90.0 to +90.0 | +90.0 to +90.0 | better |" in page
    )
