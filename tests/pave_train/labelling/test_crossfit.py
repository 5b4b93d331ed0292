from collections import Counter

import pytest
import torch

from pave_core.episode import EpisodeFacts
from pave_core.errors import PaveError
from pave_train.labelling.crossfit import cross_fit, values
from pave_train.labelling.folds import assign_folds
from pave_train.labelling.inputs import CriticFrames
from pave_train.presets import load_preset

PRESET = load_preset("quick")
FOLDS = [0, 0, 1, 1] * 2


def facts(number, outcome="success", **others):
    usual = {"kind": "rollout", "task": "t", "instruction": "do", "platform": "twin", "step_limit": 9}
    return EpisodeFacts(id=f"e{number:02}", outcome=outcome, **usual, **others)


def episode(seed, length=30):
    """Its images show whether it will succeed, and nothing else does."""
    generator, failed, t = torch.Generator().manual_seed(seed), seed % 2, torch.arange(length)
    vision, text, state, action = (torch.randn(length, width, generator=generator) for width in (8, 4, 3, 2))
    paired = t + PRESET.masks.horizon < length
    return CriticFrames(
        vision + 3 * failed, text, state, action, torch.full((length,), -0.1 - 0.7 * failed), t >= 0, paired, t
    )


def test_folds_are_stratified_keep_groups_together_and_never_change(tmp_path):
    path = tmp_path / "folds.json"
    first = [facts(n, "success" if n % 3 else "failure") for n in range(12)]
    folds = assign_folds(path, first, 2)
    assert Counter(zip(folds, (e.outcome for e in first), strict=True)) == {
        (fold, outcome): count for fold in (0, 1) for outcome, count in (("success", 4), ("failure", 2))
    }
    later = assign_folds(path, [facts(20 + n, group="same reset") for n in range(3)] + first[::-1], 2)
    assert later[3:] == folds[::-1]
    assert len(set(later[:3])) == 1
    with pytest.raises(PaveError, match=r"folds\.json: .* 2 folds"):
        assign_folds(path, first, 5)


def test_an_episode_cannot_change_the_critic_that_scores_it():
    episodes = [episode(seed) for seed in range(8)]
    before, after = (cross_fit([first, *episodes[1:]], FOLDS, PRESET, "") for first in (episodes[0], episode(99)))
    torch.testing.assert_close(before[0].state_dict(), after[0].state_dict(), rtol=0, atol=0)
    assert not torch.equal(before[1].vision_scale.mean, after[1].vision_scale.mean)


def test_a_critic_learns_the_return_of_episodes_that_it_never_saw():
    episodes = [episode(seed) for seed in range(8)]
    critics = cross_fit(episodes, FOLDS, PRESET, "")
    for fold, frames in zip(FOLDS, episodes, strict=True):
        assert values(critics[fold], frames).mean() == pytest.approx(frames.returns.mean().item(), abs=0.15)


def test_one_rollout_is_too_few():
    with pytest.raises(PaveError, match="too few rollouts"):
        cross_fit([episode(0)], [0], PRESET, "")
