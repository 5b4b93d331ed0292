import numpy as np
import pytest
import torch

from pave_core.episode import EventKind, Source
from pave_train.labelling.conditions import rank_chunks
from pave_train.labelling.diagnostics import calibration_error, jaccard
from pave_train.labelling.returns import advantages, returns, rewards, top_share, value_targets
from pave_train.models.critic import expected_return, return_loss, two_hot
from pave_train.presets import load_preset


def test_returns_follow_equation_9():
    assert returns(rewards(4, True, 10, False)) == pytest.approx([-3 / 20, -2 / 20, -1 / 20, 0])
    assert returns(rewards(4, False, 10, False)) == pytest.approx([-13 / 20, -12 / 20, -11 / 20, -10 / 20])


def test_failing_early_is_worth_no_more_than_failing_at_the_limit():
    early, late = (returns(rewards(length, False, 100, True)) for length in (10, 100))
    assert early == pytest.approx(late[:10])
    assert late == pytest.approx(returns(rewards(100, False, 100, False)))


def test_the_three_treatments_of_a_rescue(take, converted):
    recording = take(step_limit=10).run(3).event(EventKind.TAKEOVER).run(2, source=Source.CORRECTION).run(3)
    episode = converted(recording.end())

    def targets(treatment):
        target, kept = value_targets(episode, load_preset("tiny").changed([f"critic.rescues={treatment}"]))
        return [round(20 * value) if known else None for value, known in zip(target, kept, strict=True)]

    assert targets("observed") == [-7, -6, -5, -4, -3, -2, -1, 0]
    assert targets("censored") == [None] * 5 + [-2, -1, 0]
    assert targets("failure") == [-19, -18, -17, None, None, -2, -1, 0]


def test_advantages_follow_equation_11():
    value = np.array([-0.5, -0.4, -0.45, -0.2, -0.1])
    expected = [-0.1 - 0.45 + 0.5, -0.1 - 0.2 + 0.4, -0.1 - 0.1 + 0.45, -0.05 - 0.5 + 0.2, -0.5 + 0.1]
    assert advantages(rewards(5, False, 10, False), value, 2) == pytest.approx(expected)


def test_a_perfect_critic_finds_no_advantage():
    reward = rewards(37, False, 50, True)
    assert advantages(reward, returns(reward), 10) == pytest.approx(np.zeros(37), abs=1e-12)


def test_two_hot_targets_keep_their_mean():
    values = torch.tensor([-1, -0.7531, -0.0001, 0])
    targets = two_hot(values)
    torch.testing.assert_close(targets.sum(-1), torch.ones(4))
    torch.testing.assert_close(targets @ torch.linspace(-1, 0, 201), values)
    assert (targets > 0).sum(-1).tolist() == [1, 2, 2, 1]


@pytest.mark.parametrize(("count", "positives"), [(0, 0), (1, 0), (2, 1), (5, 2), (10, 3), (15, 5)])
def test_the_top_share_rounds_half_up_and_the_earlier_wins_a_tie(count, positives):
    assert top_share(np.zeros(count), 0.3).tolist() == [True] * positives + [False] * (count - positives)


def test_without_a_share_the_chunks_above_zero_are_positive():
    assert rank_chunks([np.array([0.1, 0, -0.1, np.nan])], ["a"], None)[0].tolist() == [
        "positive",
        "negative",
        "negative",
        "",
    ]


def test_equation_14_by_hand():
    """Ten bins of two. The errors cancel in the lowest, add up to 0.3 in the next, and to -0.1 in the highest."""
    predicted = np.linspace(-1, 0, 20)
    errors = np.array([0.2, -0.2, 0.1, 0.2, *[0] * 15, -0.1])
    order = np.random.default_rng(0).permutation(20)
    assert calibration_error(predicted[order], (predicted - errors)[order]) == pytest.approx(0.1 * 0.15 + 0.1 * 0.05)
    assert calibration_error(np.array([-0.5, -0.2]), np.array([-0.4, -0.5])) == pytest.approx((0.1 + 0.3) / 2)


def test_the_value_and_its_loss_by_hand():
    """A return of -0.7525 lies halfway between bins 49 and 50."""
    chances = torch.zeros(1, 201)
    chances[0, [49, 50, 200]] = torch.tensor([0.5, 0.25, 0.25])
    logits = chances.clamp(min=1e-30).log()
    assert expected_return(logits).item() == pytest.approx(0.5 * -0.755 + 0.25 * -0.75)
    assert return_loss(logits, torch.tensor([-0.7525])).item() == pytest.approx(1.5 * np.log(2), abs=1e-3)


def test_jaccard_is_the_overlap_of_the_positive_sets():
    assert jaccard(np.array([1, 1, 0, 0, 1], bool), np.array([1, 0, 1, 0, 1], bool)) == 0.5


def test_chunks_are_ranked_within_their_task_and_unscored_ones_get_no_label():
    scores = [np.array([1.0, np.nan]), np.array([-9.0, -8, -7]), np.array([3.0, 2])]
    assert [labels.tolist() for labels in rank_chunks(scores, ["a", "b", "a"], 0.3)] == [
        ["negative", ""],
        ["negative", "negative", "positive"],
        ["positive", "negative"],
    ]
