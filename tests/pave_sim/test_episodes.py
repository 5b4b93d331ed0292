import os
from pathlib import Path

import numpy as np
import pytest

from pave_control.execution.chunking import Chunking
from pave_core.bundle.manifest import read_manifest
from pave_core.episode import Execution, Kind, Outcome, Source
from pave_core.policy import Policy
from pave_core.profile import load_profile
from pave_sim.runner.episodes import Plan, Runner
from pave_sim.tasks.tabletop.scene import draw_layout
from pave_train import open_dataset
from pave_train.data.convert.conversion import convert
from pave_train.data.masks import MaskSettings, episode_masks

PROFILE = load_profile("s1_demo")
BUNDLE = Path(os.environ["PAVE_TEST_BUNDLE"])


@pytest.fixture(scope="module")
def runner():
    """With the quick demo's policy, which has learnt too little to do the task."""
    return Runner(PROFILE, Policy(BUNDLE, PROFILE))


def recorded(runner, plan, tmp_path):
    result = runner.run(plan, tmp_path / "bag")
    convert([tmp_path / "bag"], None, tmp_path / "dataset").check()
    return result, open_dataset(tmp_path / "dataset")[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_scripted_operator_gives_two_arrangements_for_two_instructions(runner, seed):
    plain, swapped = (runner.run(Plan(Kind.DEMONSTRATION, seed, swapped=swap)) for swap in (False, True))
    assert plain.facts.outcome == swapped.facts.outcome == Outcome.SUCCESS
    assert plain.arrangement == draw_layout(seed).goals != swapped.arrangement


def test_the_scripted_operator_also_works_at_the_robots_full_rate():
    assert Runner(load_profile("s1")).run(Plan(Kind.DEMONSTRATION, 0)).facts.outcome == Outcome.SUCCESS


def test_a_disturbed_demonstration_converts_to_the_actions_that_were_sent(runner, tmp_path):
    result, episode = recorded(runner, Plan(Kind.DEMONSTRATION, 1, disturbed=True), tmp_path)
    assert episode.valid.all()
    assert np.array_equal(episode.action, result.actions)
    assert np.array_equal(runner.run(result.plan).actions, result.actions)
    assert not np.array_equal(runner.run(Plan(Kind.DEMONSTRATION, 1)).actions[:10], result.actions[:10])
    assert episode_masks(episode, MaskSettings()).chunk.sum() == len(episode) - 19


def test_the_operator_takes_over_from_a_poor_policy_until_it_has_made_progress(runner, tmp_path):
    result, episode = recorded(runner, Plan(Kind.ROLLOUT, 2, assisted=True), tmp_path)
    assert result.rescued
    assert episode.valid.all()
    assert set(episode.source[episode.segment == 0]) == {Source.POLICY}
    assert set(episode.source[episode.segment == 1]) == {Source.CORRECTION}
    work_left_m = result.truth.work_left_m
    assert work_left_m[episode.segment == 1][-10] < work_left_m[episode.segment == 0].min()


def test_an_unrelated_stop_leaves_the_outcome_unknown_and_trains_no_value(runner, tmp_path):
    _, episode = recorded(runner, Plan(Kind.ROLLOUT, 2, unrelated_stop_at=12), tmp_path)
    assert (episode.facts.outcome, episode.stopped, len(episode)) == (Outcome.UNKNOWN, True, 12)
    assert not episode_masks(episode, MaskSettings(horizon=10)).value.any()


def test_another_layouts_images_reach_the_policy_while_the_table_stays(runner, tmp_path):
    first_images = []
    for other in (False, True):
        plan = Plan(Kind.EVALUATION, 4, other_images=other, unrelated_stop_at=1)
        first_images.append(recorded(runner, plan, tmp_path / str(other))[1].image_bytes("head", 0))
        assert runner.twin.layout == draw_layout(4)
    assert first_images[0] != first_images[1]


def test_a_mishap_makes_the_scripted_operator_grasp_again(runner):
    def grasps(plan):
        closed = runner.run(plan).actions[:, [6, 13]] > 10
        return (closed[1:] & ~closed[:-1]).sum()

    for seed in range(4):
        assert grasps(Plan(Kind.DEMONSTRATION, seed)) == 2
        assert grasps(Plan(Kind.DEMONSTRATION, seed, mishap=True)) > 2


@pytest.mark.parametrize(("execution", "idle_ticks"), [(Execution.REAL_TIME, 0), (Execution.WAIT, 3)])
def test_with_slow_inference_only_the_waiting_mode_idles_and_both_record_one_segment(
    runner, tmp_path, execution, idle_ticks
):
    plan = Plan(
        Kind.ROLLOUT,
        2,
        chunking=Chunking.choose(read_manifest(BUNDLE).interface, execution),
        delay_ms=200,
        unrelated_stop_at=18,
    )
    result, episode = recorded(runner, plan, tmp_path)
    assert (result.motion.idle_ticks, result.motion.ticks) == (idle_ticks, 3 + 18 + idle_ticks)
    assert episode.segment.tolist() == [0] * 18
    assert len(result.truth.work_left_m) == 18
    assert set(episode.provenance.inference_ms) == {200}
