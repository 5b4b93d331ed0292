import pytest

from pave_core.episode import Kind
from pave_train.labelling.returns import value_targets
from pave_train.labelling.store import judged_episodes
from pave_train.presets import load_preset


@pytest.mark.parametrize("step_limit", [0, 20, 200])
def test_a_demonstration_has_the_returns_of_a_rollout_as_long_whatever_its_own_limit(take, converted, step_limit):
    preset = load_preset("tiny")
    shown = converted(take(kind=Kind.DEMONSTRATION, step_limit=step_limit).run(8).end())
    rollout = converted(take(step_limit=20).run(8).end())

    judged = judged_episodes([shown, rollout], preset)

    assert [episode.key for episode in judged] == [shown.key, rollout.key]
    for episode in judged:
        assert value_targets(episode, preset)[0] * 40 == pytest.approx(range(-7, 1))
    assert shown.facts.step_limit == step_limit


def test_a_demonstration_is_not_judged_until_its_task_has_rollouts(take, converted):
    shown = converted(take(kind=Kind.DEMONSTRATION, task="pour").run(8).end())
    rollout = converted(take().run(8).end())
    assert judged_episodes([shown, rollout], load_preset("tiny")) == [rollout]
