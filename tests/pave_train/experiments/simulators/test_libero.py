"""On real LIBERO, which `make test-libero` installs."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pave_core.evidence.trials import read_trials
from pave_train import open_dataset
from pave_train.experiments.simulators.design import PaperTable, Track
from pave_train.experiments.simulators.simulator import SimulatorError, one_simulator
from pave_train.experiments.study.design import load_design
from pave_train.workspace.results import read_actor_record

PYTHON, SIZE_PX = os.environ.get("PAVE_TEST_LIBERO"), 64
pytestmark = pytest.mark.skipif(not PYTHON, reason="opt-in: make test-libero")


def test_a_whole_round_runs_and_imported_frames_are_those_of_the_simulator(table3, pave, tmp_path):
    task, out = "pick_up_the_alphabet_soup_and_place_it_in_the_basket", tmp_path / "out"
    variables = os.environ | {"MUJOCO_GL": "egl", "LIBERO_CONFIG_PATH": str(tmp_path / "config")}
    expert = [PYTHON, Path(__file__).with_name("libero_expert.py"), tmp_path, "2", str(SIZE_PX)]
    subprocess.run(expert, env=variables, input=b"n\n", check=True)
    fast = ["base.steps=300", "retrain.steps=30", "critic.schedule.steps=30", "critic.prediction_weights=[0.1]"]
    file = table3(
        table=1,
        simulators={"libero": {"python": PYTHON}, "libero_plus": {"python": PYTHON}},
        demonstrations=str(tmp_path),
        groups={"libero": ["libero_object"]},
        only=[task],
        preset="tiny",
        changes=[*fast, "max_delay=0", "critic.allow_one_outcome=true", "critic.diagnostic_share=0"],
        rollouts=2,
        trials=2,
        step_limit=60,
        image_size_px=SIZE_PX,
    )
    done = pave("benchmark", "run", file, "--out", out, "--runtime", "onnx")
    assert done.returncode == 0, done.stderr
    trials, pool = read_trials([out / "results-table1/trials.csv"]), out / "libero/seed-3/PAVE"
    assert [(t.task, t.layout, t.seconds) for t in trials] == [
        ("Object", f"libero_object/{task}/{i}", 3) for i in (0, 1)
    ]
    episodes, record = list(open_dataset(pool / "dataset")), read_actor_record(pool / "rounds/1/actor")
    assert (
        sorted(episode.facts.kind for episode in episodes if episode.valid.all())
        == ["demonstration"] * 2 + ["rollout"] * 2
    )
    assert (trials[0].policy_id, len(record.log.episodes + record.log.validation_episodes)) == (record.policy_id, 4)
    assert len({episode.facts.instruction for episode in episodes}) == 1

    benchmark, start = load_design(PaperTable, file), {"suite": "libero_object", "task": task, "number": 0}
    with one_simulator(benchmark, Track.LIBERO, out) as simulator:
        view = simulator.call("reset", **start, digest="")
        shown = [episode for episode in episodes if episode.facts.kind == "demonstration"]
        demo = min(shown, key=lambda e: np.abs(e.image("agentview", 0).astype(int) - view["agentview"]).mean())
        for t, action in enumerate(demo.action):
            assert demo.state[t] == pytest.approx(view["state"], abs=1e-6)
            assert all(np.abs(demo.image(c, t).astype(int) - view[c]).mean() < 3 for c in ("agentview", "wrist"))
            view = simulator.call("step", action=action)
        assert view["success"]
        with pytest.raises(SimulatorError, match="not the one in the manifest"):
            simulator.call("reset", **start, digest="another")
    with (
        one_simulator(benchmark, Track.LIBERO_PLUS, out) as wrong,
        pytest.raises(SimulatorError, match="is LIBERO, not"),
    ):
        wrong.call("tasks", suite="libero_object")
