"""What each ablation's setting does to the samples."""

import numpy as np
import pytest

from pave_core.episode import Condition, Kind, Outcome
from pave_core.errors import PaveError
from pave_train.data.masks import MaskSettings, episode_masks
from pave_train.models.vocabulary import make_tokenizer
from pave_train.presets import load_preset
from pave_train.training.interface import fit_interface, for_round
from pave_train.training.samples.pool import Pool

SIZE = 4000


@pytest.fixture
def draw(workspace, preset):
    """A large batch under some changes. A rollout's chunks are positive from frames 0 and 1, and else negative."""
    dataset, episodes = workspace.training_episodes(1)
    rollouts = [episode for episode in episodes if episode.facts.kind == Kind.ROLLOUT]
    labels = {e.facts.id: np.array([*["positive"] * 2, *["negative"] * (len(e) - 4), "", ""]) for e in rollouts}

    class Drawn:
        def __init__(self, *changes):
            used = preset.changed(["condition_dropout=0", *changes])
            tokenizer, prompt = make_tokenizer(used.language, [])
            interface = for_round(
                fit_interface(dataset.profile, episodes, used, prompt), dataset.profile, episodes, used
            )
            pool = Pool(episodes, [False] * len(episodes), labels, used, interface, tokenizer)
            self.__dict__ |= vars(pool.draw(SIZE, np.random.default_rng(0)))
            texts = tokenizer.decode_batch(self.token_ids.tolist())
            self.negative = np.array(["Advantage: negative" in text for text in texts])
            self.null = np.array(["Advantage" not in text for text in texts])
            self.rollout = np.array([episodes[i].facts.kind == Kind.ROLLOUT for i in self.episode])
            self.failed = np.array([episodes[i].facts.outcome == Outcome.FAILURE for i in self.episode])
            self.last = np.array([len(episodes[i]) - 1 for i in self.episode])
            self.predicts = self.weights.any(1)

        def negative_chunks(self):
            return set(zip(self.episode[self.negative], self.t[self.negative], strict=True))

    return Drawn


def test_pave_predicts_from_all_and_imitates_both_conditions(draw):
    drawn = draw()
    assert drawn.predicts.all()
    assert drawn.action_mask.all()
    assert (drawn.negative == (drawn.rollout & (drawn.t >= 2))).all()
    assert draw("condition_dropout=0.5").null.mean() == pytest.approx(0.5, abs=0.03)


def test_unconditioned_actions_are_the_same_chunks_without_a_condition(draw):
    drawn = draw("conditioned=false")
    assert drawn.null.all()
    assert (drawn.actions == draw().actions).all()


def test_success_only_prediction_keeps_the_actions_and_the_number_of_predicting_samples(draw):
    drawn, usual = draw("data_use=success_only_prediction"), draw()
    assert drawn.failed.any()
    assert (drawn.predicts == ~drawn.failed).all()
    assert (drawn.predicts.sum(), (drawn.predicts & drawn.rollout).sum()) == (SIZE, SIZE / 4)
    assert (drawn.actions[drawn.action_mask] == usual.actions).all()


def test_filtering_both_branches_draws_only_positive_chunks(draw):
    drawn = draw("data_use=positives_only")
    assert (set(drawn.t[drawn.rollout]), drawn.rollout.sum(), drawn.predicts.all()) == ({0, 1}, SIZE / 4, True)


def test_cloning_corrections_draws_no_action_of_the_policys_own(draw):
    drawn = draw("data_use=corrections_only")
    assert (drawn.rollout.any(), drawn.action_mask.all(), draw().rollout.any()) == (False, True, True)


def test_positive_only_actions_still_predict_from_the_negative_chunks(draw):
    drawn = draw("data_use=positive_only_actions")
    assert (drawn.action_mask == ~(drawn.rollout & (drawn.t >= 2))).all()
    assert drawn.predicts.all()


def test_shuffling_keeps_the_proportion_and_flipping_changes_its_share_of_rollout_labels(draw):
    usual, shuffled, flipped = draw(), draw("data_use=shuffled_labels"), draw("label_flip_share=0.2")
    assert len(shuffled.negative_chunks()) == len(usual.negative_chunks()) == 36
    assert len(shuffled.negative_chunks() ^ usual.negative_chunks()) > 10
    assert len(flipped.negative_chunks() ^ usual.negative_chunks()) == 0.2 * 60
    assert not ((shuffled.negative | flipped.negative) & ~usual.rollout).any()


@pytest.mark.parametrize(("loss", "columns"), [("local", [0]), ("relative", [1, 2, 3, 4])])
def test_a_loss_that_is_off_asks_for_no_pair(draw, loss, columns):
    assert np.flatnonzero(~draw(f"prediction.{loss}_weight=0").weights.any(0)).tolist() == columns


def test_random_anchors_are_sorted_spread_over_what_remains_and_weighted_as_the_others(draw):
    drawn = draw("masks.anchors=random")
    anchors, weights, t = drawn.others[:, 1:], drawn.weights[:, 1:], drawn.t[:, None]
    assert (np.diff(anchors) >= 0).all()
    assert ((anchors - t) / (drawn.last[:, None] - t)).mean(0) == pytest.approx([0.2, 0.4, 0.6, 0.8], abs=0.03)
    assert weights.sum(1) == pytest.approx([len(set(row) - {own}) for row, own in zip(anchors, drawn.t, strict=True)])


def test_equation_4_and_fixed_offsets_by_hand(workspace):
    episode = workspace.training_episodes(0)[1][3]
    assert len(episode) == 11
    masks = episode_masks(episode, MaskSettings(horizon=2))
    # From 0: 2.5, 5, 7.5 and 10, with halves going to the even frame. From 8: 8.5, 9, 9.5 and 10.
    assert masks.relative_index[[0, 8]].tolist() == [[2, 5, 8, 10], [8, 9, 10, 10]]
    assert masks.relative_weight[[0, 8]].tolist() == [[1, 1, 1, 1], [0, 1, 0.5, 0.5]]
    fixed = episode_masks(episode, MaskSettings(horizon=2, anchors="offsets", offsets=(2, 6, 9)))
    assert (fixed.relative_index[5].tolist(), fixed.relative_weight[5].tolist()) == ([7, 10, 10], [1, 0.5, 0.5])


def test_a_chunk_is_scored_if_its_advantages_span_stays_in_its_segment_or_ends_the_episode(take, converted):
    episode = converted(take().run(6).run(6, policy_id="p2").end())
    for span, first_segment in ((2, [0, 1, 2, 3]), (3, [0, 1, 2]), (5, [0])):
        scored = episode_masks(episode, MaskSettings(horizon=3, advantage_horizon=span)).scored
        assert np.flatnonzero(scored).tolist() == [*first_segment, 6, 7, 8, 9]


def test_an_instruction_cannot_hold_a_control_token_nor_an_unconditioned_actor_be_negative(preset):
    tokenizer, prompt = make_tokenizer(preset.language, [])
    with pytest.raises(PaveError, match="control token"):
        prompt.encode(tokenizer, "go <|IM_END|>", Condition.POSITIVE)
    with pytest.raises(PaveError, match="without conditions"):
        prompt.model_copy(update={"conditioned": False}).encode(tokenizer, "go", Condition.NEGATIVE)


def test_every_delay_is_as_likely_and_the_papers_configurations_have_none(draw):
    assert np.bincount(draw().committed.sum(1)) / SIZE == pytest.approx([0.5, 0.5], abs=0.03)
    assert not draw("max_delay=0").committed.any()
    assert [load_preset(name).max_delay for name in ("paper", "table7", "local_qc", "table6a_local")] == [8, 0, 0, 0]
    with pytest.raises(PaveError, match=r"max_delay: at most half of masks\.horizon"):
        draw("max_delay=2")
