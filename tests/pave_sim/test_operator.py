"""The scripted operator as a person: its reactions, corrections and demonstrations, and the truth about them."""

from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

from pave_core.episode import Kind, Outcome
from pave_core.profile import load_profile
from pave_sim.operators.demonstrator import Demonstrator
from pave_sim.operators.progress import Progress
from pave_sim.operators.supervisor import Supervisor
from pave_sim.runner.episodes import Plan, Runner
from pave_sim.task import load_task
from pave_sim.tasks.tabletop.scene import draw_layout

PROFILE = load_profile("s1_demo")


@pytest.fixture(scope="module")
def runner():
    return Runner(PROFILE)


def runs(flags):
    """The length of each run of true values."""
    return [len(list(run)) for flag, run in groupby(flags) if flag]


def control(work_m, setback, seed, rate_hz=10):
    supervisor = Supervisor(rate_hz, np.random.default_rng(seed))
    return np.array([supervisor.wants_control(*tick) for tick in zip(work_m, setback, strict=True)])


@pytest.mark.parametrize("rate_hz", [10, 30])
def test_it_reacts_within_a_persons_times_and_hands_back_a_second_after_the_setback_is_made_good(rate_hz):
    seconds = np.arange(8 * rate_hz) / rate_hz
    setback = (seconds >= 1) & (seconds < 5)
    work_m = 2 - 0.2 * seconds + setback
    reactions_s = []
    for seed in range(100):
        in_control = control(work_m, setback, seed, rate_hz)
        assert len(runs(in_control)) == 1
        assert np.flatnonzero(in_control)[-1] == 6 * rate_hz - 1
        reactions_s.append(in_control.argmax() / rate_hz - 1)
    assert min(reactions_s) == pytest.approx(0.3, abs=0.04)
    assert max(reactions_s) == pytest.approx(1.2, abs=0.04)


def test_it_corrects_a_stall_until_the_work_moves_on_and_leaves_a_finished_task_alone():
    work_m = np.concatenate([np.ones(40), 0.98 - 0.02 * np.arange(30)])
    in_control = control(work_m, np.zeros(70, bool), seed=0)
    assert 15 <= in_control.argmax() <= 24
    assert np.flatnonzero(in_control)[-1] == 42 + 9
    finished_meanwhile = np.concatenate([np.ones(14), np.zeros(30)])
    assert not control(finished_meanwhile, np.zeros(44, bool), seed=0).any()


class Told:
    """Both an operator and its scene, with the work and the holds that a test gives it."""

    def __init__(self, works_m=(0, 0), holds=(False, False)):
        self.works_m = works_m
        self.holds = holds

    def action(self, scene, state):
        return state

    def work_left_m(self, scene, state):
        return sum(scene.works_m)

    def work_by_arm_m(self, scene, state):
        return scene.works_m

    def holding(self, arm):
        return self.holds[arm]


def setbacks(scenes):
    progress = Progress(Told(), draw_layout(0), 10)
    for scene in scenes:
        progress.observe(scene, np.zeros(14))
    return progress.setback


def test_one_arms_progress_does_not_make_good_the_others_missed_grasp():
    right_m = [0.4] * 3 + [0.45, 0.5, 0.55, 0.55, 0.5, 0.45, 0.4, 0.4] + [0.3] * 3
    setback = setbacks(Told((2 - 0.1 * t, work_m), (True, work_m == 0.3)) for t, work_m in enumerate(right_m))
    assert np.flatnonzero(setback).tolist() == list(range(4, 11))


def test_a_flicker_of_contact_is_no_setback():
    assert not any(setbacks(Told((0, work_m)) for work_m in [0.5, 0.5, 1.1, 0.5, 0.5, 0, 0.5, 0.5, 0.5]))


def test_a_mishap_opens_one_setback_which_the_operator_makes_good_within_the_limit(runner):
    clean = runner.run(Plan(Kind.DEMONSTRATION, 0)).truth
    assert not clean.setback.any()
    assert not clean.pausing.any()
    assert clean.work_left_m[0] > 0.8
    assert clean.work_left_m[-1] == 0
    for seed in range(3):
        result = runner.run(Plan(Kind.DEMONSTRATION, seed, mishap=True))
        assert result.facts.outcome == Outcome.SUCCESS
        assert len(runs(result.truth.setback)) == 1
        assert not result.truth.setback[-1]


def test_a_human_like_demonstrator_pauses_fumbles_and_still_succeeds(runner):
    plans = [Plan(Kind.DEMONSTRATION, seed, demonstrator=Demonstrator.HUMAN_LIKE) for seed in (0, 1, 2, 9, 23)]
    results = [runner.run(plan) for plan in plans]
    assert {result.facts.outcome for result in results} == {Outcome.SUCCESS}
    # An episode's end can cut its last pause short.
    whole = [result.truth.pausing[: np.flatnonzero(~result.truth.pausing)[-1]] for result in results]
    pauses = [length for pausing in whole for length in runs(pausing)]
    assert len(pauses) > 5
    assert 4 <= min(pauses) < max(pauses) <= 8
    actions = np.concatenate([result.actions for result in results])
    pausing = np.concatenate([result.truth.pausing for result in results])[1:]
    steps_m = np.abs(np.diff(actions[:, [0, 1, 2, 7, 8, 9]], axis=0)).max(axis=1)
    assert np.median(steps_m[pausing]) < 1e-4 < np.median(steps_m[~pausing])
    grasps = [sum(len(runs(result.actions[:, gripper] > 10)) for gripper in (6, 13)) for result in results]
    assert set(grasps) == {2, 3}
    assert [result.truth.setback.any() for result in results] == [count == 3 for count in grasps]
    assert np.array_equal(runner.run(plans[0]).actions, results[0].actions)


def test_a_users_task_gets_a_human_like_demonstrator_and_setbacks_too(monkeypatch):
    monkeypatch.setenv("PAVE_TASKS", str(Path(__file__).parents[2] / "examples/tasks"))
    lifting = Runner(load_task("lifting").in_profile(PROFILE), task="lifting")
    result = lifting.run(Plan(Kind.DEMONSTRATION, 1, mishap=True, demonstrator=Demonstrator.HUMAN_LIKE))
    assert result.facts.outcome == Outcome.SUCCESS
    assert result.truth.pausing.any()
    assert result.truth.setback.any()
    assert not result.truth.setback[-1]


def test_an_episode_keeps_the_id_that_the_first_release_gave_it_unless_it_has_changed():
    tabletop = PROFILE.task("tabletop").model_copy(update={"step_limit": 100})
    released = Runner(PROFILE.model_copy(update={"tasks": {"tabletop": tabletop}}))

    def episode_id(**settings):
        return released.run(Plan(Kind.DEMONSTRATION, 0, unrelated_stop_at=1, **settings)).facts.id

    assert episode_id(disturbed=True) == "e0825b49-4897-5655-b0a9-edaf4ba3e9a3"
    assert episode_id(disturbed=True, demonstrator=Demonstrator.HUMAN_LIKE) != "e0825b49-4897-5655-b0a9-edaf4ba3e9a3"
    assert episode_id(assisted=True) != "02b5b68e-5340-5588-8ef9-14c74560061a"
