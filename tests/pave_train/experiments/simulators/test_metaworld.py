"""On real Meta-World and real LeRobot, which `make test-metaworld` and `make test-lerobot` install."""

import os
from pathlib import Path

import numpy as np
import pytest
import yaml

from pave_core.evidence.trials import read_trials
from pave_core.seeds import Split, split_of, trial_seeds
from pave_train import open_dataset
from pave_train.experiments.simulators.design import Track, load_benchmark
from pave_train.experiments.simulators.metaworld.act import read_act_record, train_act
from pave_train.experiments.simulators.metaworld.demonstrations import demonstration_seeds
from pave_train.experiments.simulators.simulator import SimulatorError, one_simulator
from pave_train.workspace.results import read_actor_record

PYTHON = os.environ.get("PAVE_TEST_METAWORLD")
LEROBOT = os.environ.get("PAVE_TEST_LEROBOT")
FILES = Path(__file__).parents[4] / "benchmarks"
pytestmark = pytest.mark.skipif(not PYTHON, reason="opt-in: make test-metaworld")


def small_design(folder, name, **changes):
    """Writes one of the repository's files at a small size."""
    design = yaml.safe_load((FILES / name).read_text())
    fast = ["base.steps=10", "retrain.steps=5", "critic.schedule.steps=5", "critic.prediction_weights=[0.1]"]
    design |= {
        "simulators": {"metaworld": {"python": PYTHON}},
        "tasks": ["hammer"],
        "demonstrations": 2,
        "image_size_px": 64,
        "preset": "quick",
        "changes": ["max_delay=0", "critic.diagnostic_share=0", *fast],
        "seeds": [0],
        "trials": 1,
        "recorded_trials": 0,
        "workers": 1,
    }
    (folder / name).write_text(yaml.safe_dump(design | changes))
    return folder / name


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("metaworld")
    with one_simulator(load_benchmark(small_design(folder, "metaworld.yaml")), Track.METAWORLD, folder) as running:
        yield running


def probe(simulator, task, number):
    return simulator.call("probe", suite=task, task=task, number=number, stored=False)["digest"]


def reset(simulator, task, number):
    return simulator.call("reset", suite=task, task=task, number=number, digest=probe(simulator, task, number))


def follow_expert(simulator, look=False):
    return simulator.call("step", action=simulator.call("advise")["expert"], look=look)


@pytest.mark.parametrize("task", ["assembly", "bin-picking", "button-press", "drawer-open", "hammer", "reach"])
def test_the_expert_finishes_just_when_it_was_foreseen_to(simulator, task):
    probe(simulator, task, 0)
    for _ in range(10):
        follow_expert(simulator)
    foreseen = simulator.call("foresee", most_frames=240)["frames"]
    successes = [follow_expert(simulator)["success"] for _ in range(foreseen)]
    assert successes.index(True) == foreseen - 1


def test_a_view_holds_only_pixels_and_the_robots_own_state(simulator):
    first = reset(simulator, "bin-picking", 0)
    assert first.keys() == {"corner", "wrist", "state"}
    assert follow_expert(simulator).keys() == {"success"}
    other = reset(simulator, "bin-picking", 1)
    assert other["state"] == pytest.approx(first["state"], abs=1e-4)
    assert (other["corner"] != first["corner"]).any()
    red, _, blue = first["corner"].astype(int).transpose(2, 0, 1)
    wood = (red > blue + 15) & (red < blue + 70)
    assert wood[48:].mean() > 5 * wood[:16].mean(), "the table is at the bottom"


def test_a_start_is_the_same_whatever_ran_before_and_no_two_purposes_share_one(simulator):
    first = reset(simulator, "assembly", 5)
    reset(simulator, "assembly", 6)
    for _ in range(30):
        follow_expert(simulator)
    again = reset(simulator, "assembly", 5)
    assert all(np.array_equal(first[name], again[name]) for name in first)
    seeds = [*demonstration_seeds(5), *trial_seeds(Split.VALIDATION, 5), *trial_seeds(Split.EVALUATION, 5)]
    assert len({probe(simulator, "assembly", seed) for seed in seeds}) == 15
    with pytest.raises(SimulatorError, match="not the one in the manifest"):
        simulator.call("reset", suite="assembly", task="assembly", number=5, digest="another")


def test_a_round_with_takeovers_runs_beside_its_control(pave, tmp_path):
    file = small_design(tmp_path, "metaworld-rounds.yaml", rounds=1, rollouts=2, more_demonstrations=["correcting"])
    out = tmp_path / "out"
    changes = ["critic.allow_one_outcome=true", "retrain.steps=0", "retrain.scaled_steps={steps: 5, frames: 300}"]
    done = pave("benchmark", "run", file, "--out", out, "--runtime", "onnx", *(f"--set={each}" for each in changes))
    assert done.returncode == 0, done.stderr
    trials = read_trials([out / "results-metaworld/trials.csv"])
    assert [trial.method for trial in trials] == ["base", "PAVE", "more demonstrations (correcting)"]
    assert {trial.layout for trial in trials} == {"hammer/hammer/900000000"}

    episodes = list(open_dataset(out / "hammer/seed-0/PAVE/dataset"))
    assert all(episode.valid.all() and split_of(episode.facts.group) is None for episode in episodes)
    shown = [len(episode) for episode in episodes if episode.facts.kind == "demonstration"]
    corrected = sum(int((episode.source == "correction").sum()) for episode in episodes)
    assert any(episode.correction_kept.any() and episode.facts.outcome == "success" for episode in episodes)
    (control,) = out.glob("hammer/seed-0/*.more-demonstrations")
    assert len(open_dataset(control / "dataset")) == 2 + np.ceil(corrected / np.mean(shown))
    retrained = read_actor_record(out / "hammer/seed-0/PAVE/rounds/1/actor").log.steps[-1]
    assert read_actor_record(control / "rounds/0/actor").log.steps[-1] == 10 + retrained
    assert f"| hammer | 2 of 2 | {corrected / 40:.0f} (" in (out / "results-metaworld/README.md").read_text()

    bundle = out / "hammer/seed-0/PAVE/rounds/0/bundle"
    tried = pave("benchmark", "eval", file, bundle, "--out", out, "--layouts", "validation", "--runtime", "onnx")
    assert tried.returncode == 0, tried.stderr
    assert [trial.layout for trial in read_trials([Path(tried.stdout.split()[-1])])] == ["hammer/hammer/800000000"]


@pytest.mark.skipif(not LEROBOT, reason="opt-in: make test-lerobot")
def test_lerobots_act_trains_on_the_export_and_runs_from_the_same_starts(pave, tmp_path):
    act = yaml.safe_load((FILES / "metaworld.yaml").read_text())["act"]["ACT"] | {"python": LEROBOT, "minutes": 0.02}
    file = small_design(tmp_path, "metaworld.yaml", tasks=["button-press"], act={"ACT": act}, step_limit=50)
    out = tmp_path / "out"
    done = pave("benchmark", "run", file, "--out", out, "--runtime", "onnx")
    assert done.returncode == 0, done.stderr
    ours, theirs = read_trials([out / "results-metaworld/trials.csv"])
    home = out / "button-press/seed-0/ACT"
    record = read_act_record(home)
    assert (theirs.method, theirs.policy_id) == ("ACT", record.policy_id)
    assert theirs.layout == ours.layout
    assert record.updates >= 2
    assert record.seconds >= 1.2

    demonstrations = open_dataset(out / "button-press/demonstrations/dataset")
    trained_ns = (home / "model").stat().st_mtime_ns
    train_act("ACT", load_benchmark(file).act["ACT"], demonstrations, 0, home)
    assert (home / "model").stat().st_mtime_ns == trained_ns
