"""A served policy in the workstation's commands, wherever a bundle goes."""

import json
import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from pave_console.seat import Supervision
from pave_control.state_folder import StateFolder
from pave_core.episode import EventKind, Source
from pave_core.errors import PaveError
from pave_core.evidence.trials import read_trials
from pave_core.observation import Observation
from pave_core.policies.finding import find_policy
from pave_core.policies.protocol import LoadOptions
from pave_core.policy import Policy
from pave_core.profile import load_profile
from pave_ops.commands import promote, protocol_plan
from pave_train import open_dataset
from pave_train.commands.experiments import collect, evaluate, protocol
from pave_train.data.convert.conversion import convert
from pave_train.experiments.twin.live import LiveTwin

LISTS = runpy.run_path(str(Path(__file__).parents[3] / "ros2_ws/src/pave_bringup/nodes/s1_nodes.py"))
pytestmark = pytest.mark.usefixtures("one_core")


def run(command, *words):
    result = CliRunner().invoke(command.app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def hold_still(request):
    return {"actions": np.tile(request["observation/state"], (10, 1))}


@pytest.fixture
def brief(tmp_path):
    """A profile whose episodes end after a few chunks."""
    path = tmp_path / "brief.yaml"
    path.write_text("extends: s1_demo\ntasks: {tabletop: {step_limit: 12}}")
    return path


def test_a_served_bundle_gives_the_bundles_own_chunks(demo, serve):
    profile = load_profile("s1_demo")
    bundle = Policy(demo.round(1).bundle, runtime="onnx")
    served = find_policy(serve("serve", demo.round(1).bundle).url).load(profile, LoadOptions())
    case = bundle.reference[0]
    observation = Observation(case.images, case.state, np.empty(0), case.state, ())
    committed = np.tile(case.state, 4)
    seed = np.random.default_rng(1).integers(1 << 31)
    expected = bundle.act(observation, case.instruction, np.random.default_rng(seed), committed=committed)
    actions = served.act(observation, case.instruction, np.random.default_rng(1), committed=committed)
    served.close()
    assert actions == pytest.approx(expected, abs=1e-3)
    assert served.interface.tasks == bundle.interface.tasks
    assert served.interface.max_delay == bundle.interface.max_delay


def test_a_server_is_evaluated_and_then_promoted_and_refused_once_it_has_changed(foreign_server, brief, tmp_path):
    server = foreign_server(hold_still, {"policy_id": "still"})
    words = "--policy", server.url, "--robot", brief, "--trials", 2, "--json"
    result = json.loads(run(evaluate, tmp_path / "work", *words))
    sheet = tmp_path / "work/policies" / result["policy_id"] / "trials/evaluation.csv"
    assert result["execution"] == "real_time"
    assert [(trial.method, trial.outcome) for trial in read_trials([sheet])] == [(result["policy_id"], "failure")] * 2

    state = tmp_path / "state"
    words = server.url, "--sim", "--state", state, "--trials", sheet
    with pytest.raises(PaveError, match="does not say which robot it is for; give --robot"):
        run(promote, *words)
    with pytest.raises(PaveError, match="has never succeeded"):
        run(promote, *words, "--robot", brief)
    run(promote, *words, "--robot", brief, "--yes")
    (node,) = LISTS["policy_nodes"](sim="true", state=str(state))
    assert node.parameters["robot"] == str(brief)
    promoted = find_policy(node.parameters["bundle"])
    assert promoted.describe(load_profile(brief)).policy_id == result["policy_id"]
    server.metadata = {"policy_id": "another"}
    with pytest.raises(PaveError, match=f"has changed: {result['policy_id']} was promoted"):
        promoted.describe(load_profile(brief))


def test_a_launch_passes_an_address_on_and_wants_to_know_the_robot():
    (node,) = LISTS["policy_nodes"](bundle="ws://127.0.0.1:8000", robot="s1")
    assert node.parameters["bundle"] == "ws://127.0.0.1:8000"
    with pytest.raises(LISTS["BadArgument"], match="give robot:="):
        LISTS["policy_nodes"](bundle="ws://127.0.0.1:8000")


def test_rollouts_name_the_server_and_join_smoothly_and_its_failure_leaves_no_bag(foreign_server, brief, tmp_path):
    def wavering(request):
        """Its chunks want the left hand 2 cm higher and lower by turns."""
        actions = hold_still(request)["actions"]
        actions[:, 2] = 0.98 + 0.01 * (-1) ** len(server.requests)
        return {"actions": actions}

    server = foreign_server(wavering, {"policy_id": "wavering"})
    work = tmp_path / "work"
    words = work, "--policy", server.url, "--robot", brief, "--round", 1, "--assisted-share", 0, "--mishap-share", 0
    run(collect, *words, "--rollouts", 1)
    convert([work / "bags"], None, work / "dataset").check()
    (episode,) = open_dataset(work / "dataset")
    assert episode.facts.policy_id == find_policy(server.url).describe(load_profile(brief)).policy_id
    assert episode.valid.all()
    assert (episode.source == Source.POLICY).all()
    assert np.abs(np.diff(episode.action_asked[:, 2])).max() == pytest.approx(0.02 / 4)

    server.infer = lambda request: wavering(request) if request["prompt"] == "tabletop" else {"actions": [[1]]}
    with pytest.raises(PaveError, match="actions of the shape"):
        run(collect, *words, "--rollouts", 2)
    assert len(list((work / "bags/round-1").glob("[!.]*"))) == 1


def test_a_planned_evaluation_runs_a_bundle_against_a_server(demo, foreign_server, brief, tmp_path):
    server = foreign_server(hold_still, {"policy_id": "still"})
    folder = tmp_path / "evaluation"
    entrants = f"theirs={server.url}", f"ours={demo.round(1).bundle}"
    run(protocol_plan, folder, *entrants, "--sim", "--trials", 1, "--robot", brief)
    server.metadata = {"policy_id": "another"}
    with pytest.raises(PaveError, match="has been replaced since the plan was made"):
        run(protocol, folder)
    server.metadata = {"policy_id": "still"}
    run(protocol, folder)
    trials = read_trials([folder / "trials.csv"])
    assert sorted(trial.method for trial in trials) == ["ours"] * 5 + ["theirs"] * 5
    assert all(trial.policy_id.startswith("still-") for trial in trials if trial.method == "theirs")


def test_a_users_task_is_planned_run_and_launched_as_the_policy_names_it(foreign_server, monkeypatch, tmp_path):
    text = (Path(__file__).parents[3] / "examples/tasks/lifting.py").read_text()
    (tmp_path / "lifting.py").write_text(text.replace("seconds=8", "seconds=1"))
    monkeypatch.setenv("PAVE_TASKS", str(tmp_path))
    monkeypatch.delenv("ROS_DOMAIN_ID", raising=False)
    server = foreign_server(hold_still, {"policy_id": "still", "tasks": {"lifting": {"step_limit": 10}}})
    folder = tmp_path / "evaluation"
    run(protocol_plan, folder, server.url, "--sim", "--trials", 1, "--robot", "s1_demo")
    run(protocol, folder)
    assert [trial.task for trial in read_trials([folder / "trials.csv"])] == ["lifting"] * 2
    assert server.requests[-1]["prompt"] == "lift the blue block"

    launch = partial(LISTS["nodes"], sim="true", evaluation=str(folder), state=str(tmp_path / "state"))
    assert {spec.parameters["twin_task"] for spec in launch()} == {"lifting"}
    with pytest.raises(LISTS["BadArgument"], match="planned for twin_task:=lifting"):
        launch(twin_task="pouring")


def test_pouring_runs_at_the_console_freely_and_as_planned(console, foreign_server, operator_at, pave, tmp_path):
    free = console("--task", "pouring")
    operator = operator_at(free.url).takes_command().sees("demonstrations of pouring", "title")
    operator.presses("start").sees("pour the beads", "instruction")
    free.end()

    server = foreign_server(hold_still, {"policy_id": "still"})
    folder = tmp_path / "evaluation"
    run(protocol_plan, folder, server.url, "--sim", "--task", "pouring", "--trials", 1, "--robot", "s1_demo")
    refused = pave("console", "--sim", "--evaluation", folder, "--task", "tabletop", "--state", tmp_path / "other")
    assert "planned for the task pouring, not tabletop" in refused.stderr
    operator = operator_at(console("--evaluation", folder, "--state", tmp_path / "other").url).takes_command()
    operator.sees("Trial 1: pouring", "advice").presses("start").sees("Policy in control")
    operator.presses("failure").sees("1 of 5", "count")


def test_the_consoles_twin_stops_with_the_cause_when_the_server_fails(foreign_server, tmp_path):
    server = foreign_server(hold_still, {"policy_id": "still", "round": 2})
    twin = LiveTwin(load_profile("s1_demo"), tmp_path / "bags", StateFolder(tmp_path / "state"))

    def tick_until(done):
        twin.run(lambda: Supervision("page", ""), done)

    try:
        twin.serve("load_bundle", {"path": server.url})
        tick_until(lambda: twin.snapshot.policy_round == 2)
        scene = twin.serve("twin/reset", {"seed": 0})
        twin.serve("arm", {})
        twin.serve("start_episode", {"kind": "rollout", **scene})
        tick_until(lambda: twin.snapshot.frames >= 2 or twin.snapshot.stop_cause)
        server.infer = lambda request: {"actions": np.full((10, 14), np.nan)}
        tick_until(lambda: twin.snapshot.stop_cause or not twin.snapshot.episode_id)
        (stop,) = (event for event in twin.news() if getattr(event, "kind", None) == EventKind.STOP)
    finally:
        twin.close()
    assert stop.cause == f"the policy failed: {server.url}: it gave an action that is not finite"
