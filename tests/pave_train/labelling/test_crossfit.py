from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from pave_core.episode import EpisodeFacts
from pave_core.errors import PaveError
from pave_train.labelling.crossfit import check_pool, cross_fit, load_critics
from pave_train.labelling.diagnostics import diagnose
from pave_train.labelling.fitting import fit_critic, predict, selection_groups
from pave_train.labelling.folds import Seat, assign_folds
from pave_train.labelling.inputs import CriticFrames
from pave_train.models.critic import Critic
from pave_train.presets import load_preset

PRESET = (
    load_preset("quick")
    .changed(["critic={fusion_widths: [32, 16], head_width: 16, input_noise: 0, prediction_weights: [0.1, 1]}"])
    .changed(["critic.schedule={steps: 60, batch_size: 32, learning_rate: 0.02, patience: 0}", "critic.value=expected"])
)
SEATS = [Seat(number // 2 % 2, f"g{number}", number >= 12) for number in range(16)]
H = PRESET.masks.horizon


def facts(number, outcome="success", **others):
    usual = {"kind": "rollout", "task": "t", "instruction": "do", "platform": "twin", "step_limit": 9}
    return EpisodeFacts(id=f"e{number:02}", outcome=outcome, **(usual | others))


def episode(seed, length=30):
    """Its images show whether it will succeed, and nothing else does."""
    generator, failed, t = torch.Generator().manual_seed(seed), seed % 2, torch.arange(length)
    vision, text, state, action = (torch.randn(length, width, generator=generator) for width in (8, 4, 3, 2))
    masks = t >= 0, t + H <= length, t + H < length
    return CriticFrames(vision + 3 * failed, text, state, action, torch.full((length,), -0.8 * failed), *masks, t)


def fitted(folder, seeds, preset=PRESET):
    frames = [episode(seed) for seed in seeds]
    records = cross_fit(folder, [SimpleNamespace(key=seed) for seed in seeds], frames, SEATS, preset, "")
    return records, load_critics(folder, records, preset, frames[0].widths), frames


def test_folds_are_stratified_keep_groups_together_and_never_change(tmp_path):
    def folds_of(episodes, count=2):
        settings = PRESET.critic.model_copy(update={"folds": count})
        return [seat.fold for seat in assign_folds(tmp_path / "folds.json", episodes, settings)]

    folds = folds_of(first := [facts(n, "success" if n % 3 else "failure") for n in range(12)])
    assert Counter(zip(folds, (e.outcome for e in first), strict=True)) == {
        (fold, outcome): count for fold in (0, 1) for outcome, count in (("success", 4), ("failure", 2))
    }
    assert set(folds_of(first, 5)) == set(range(5))
    later = folds_of([facts(-1 - n, group="same reset") for n in range(3)] + first[::-1])
    assert later[3:] == folds[::-1]
    assert len(set(later[:3])) == 1


def test_an_episode_cannot_change_the_critic_that_scores_it_nor_a_diagnostic_one_any(tmp_path):
    """The other episode also has the other outcome. Normalisation, selection and temperature are in the hash."""
    preset = PRESET.changed(["critic.temperature=true", "critic.schedule.patience=1"])
    before = fitted(tmp_path / "a", range(16), preset)[0]
    after = fitted(tmp_path / "b", [99, *range(1, 12), 50, 51, 52, 53], preset)[0]
    assert before[0] == after[0]
    assert before[1].normalisation_key != after[1].normalisation_key
    assert before[0].choice.temperature != 1


@pytest.mark.parametrize("head", ["distribution", "scalar"])
def test_a_critic_learns_the_return_of_episodes_that_it_never_saw(tmp_path, head):
    _, critics, frames = fitted(tmp_path, range(16), PRESET.changed([f"critic.head={head}"]))
    predictions = [predict(critics[s.fold], e, H) for s, e in zip(SEATS, frames, strict=True)]
    errors = [abs(p.value - e.returns.numpy()).mean() for p, e in zip(predictions, frames, strict=True)]
    assert max(errors) < 0.15
    found = diagnose(predictions, frames, SEATS)
    assert (found.episodes, found.frames, found.mae) == (4, 120, pytest.approx(sum(errors[12:]) / 4, abs=1e-6))
    assert (found.cross_entropy is None) == (head == "scalar")


def test_a_critic_that_only_learns_by_heart_is_stopped_early_and_tempered():
    frames = [replace(episode(2 * seed), vision=torch.eye(10)[seed].expand(30, -1)) for seed in range(10)]
    frames = [replace(e, returns=torch.full((30,), -0.1 * i)) for i, e in enumerate(frames)]
    preset = PRESET.changed(["critic.temperature=true", "critic.schedule={steps: 400, validations: 20, patience: 2}"])
    critic, choice = fit_critic(frames, [f"g{i}" for i in range(10)], preset, 0, "")
    assert choice.updates < 200
    assert choice.temperature > 1.5
    assert critic.temperature.item() == pytest.approx(choice.temperature)
    assert choice.prediction_weight == (0.1, 1)[choice.selection_losses.index(min(choice.selection_losses))]
    assert len(set(choice.selection_losses)) == 2


def test_the_nested_split_keeps_both_outcomes_on_both_sides():
    selected = selection_groups([episode(seed) for seed in range(10)], [str(seed) for seed in range(10)], 0.2)
    assert sorted(int(group) % 2 for group in selected) == [0, 1]


@pytest.mark.parametrize(("term", "head"), [(0, "value_head"), (1, "predictor")])
def test_each_loss_reaches_the_fusion_and_its_own_head(term, head):
    critic = Critic(PRESET.critic, episode(0).widths, H)
    critic.losses(episode(0).batch(H))[term].backward()
    reached = {name for name, p in critic.named_parameters() if p.grad is not None and p.grad.any()}
    assert reached == {name for name, _ in critic.named_parameters() if name.startswith(("fusion", head))}


def test_the_value_sees_neither_actions_nor_the_future_but_q_sees_the_actions():
    critic = Critic(PRESET.changed(["critic.score=q_minus_v"]).critic, episode(0).widths, H).eval()
    other = replace(batch := episode(0).batch(H), actions=-batch.actions, future_vision=-batch.future_vision)
    assert torch.equal(critic(batch), critic(other))
    assert not torch.equal(critic(batch, of_chunk=True), critic(other, of_chunk=True))


def test_too_few_rollouts_and_one_outcome_only_are_said_plainly():
    mixed = [facts(n, "failure" if n % 2 else "success") for n in range(16)]
    strict = PRESET.changed(["critic.allow_one_outcome=false"]).critic
    assert check_pool(mixed, SEATS, strict) == []
    with pytest.raises(PaveError, match=r"too few rollouts: 3 have a known outcome, .* fold 0 1 .* at least 2"):
        check_pool(mixed[:3], SEATS[:3], strict)
    with pytest.raises(PaveError, match=r"the task t has only the outcome success.*allow_one_outcome"):
        check_pool([facts(n) for n in range(16)], SEATS, strict)
    assert "only the outcome success" in check_pool([facts(n) for n in range(16)], SEATS, PRESET.critic)[0]
    one_failure = [facts(n, "success" if n else "failure") for n in range(16)]
    assert check_pool(one_failure, SEATS, strict) == ["the critic of fold 0 has seen only the outcome success"]
