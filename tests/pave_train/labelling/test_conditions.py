"""The rules that keep labels from rewarding a lost attempt, and the ranking of demonstrations."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pave_core.episode import Kind, Outcome
from pave_train.labelling.conditions import Scored, assign_conditions, lost_ground, rank_chunks, smoothed
from pave_train.models.critic import expected_return, return_given_success, two_hot
from pave_train.presets import load_preset

H = 3
PRESET = load_preset("paper").changed([f"masks.horizon={H}", "max_delay=0", "critic.demonstrations=true"])
SOURCES = {"p": "policy", "c": "correction", "d": "demonstration"}


class Episode(SimpleNamespace):
    """All that the rules read of an episode, from one letter for each frame's source."""

    def __init__(self, letters, outcome=Outcome.SUCCESS):
        kind = Kind.DEMONSTRATION if "d" in letters else Kind.ROLLOUT
        super().__init__(
            source=np.array([SOURCES[letter] for letter in letters]),
            valid=np.ones(len(letters), bool),
            events=(),
            facts=SimpleNamespace(kind=kind, outcome=outcome, task="t", step_limit=50),
        )

    def __len__(self):
        return len(self.source)


def marked(episode, value, reaction):
    return np.flatnonzero(lost_ground(episode, np.array(value, float), reaction, H)).tolist()


def test_chunks_that_reach_past_the_values_peak_before_a_takeover_are_lost():
    episode = Episode("pppppppppccppp")
    assert marked(episode, [0, 1, 2, 3, 4, 2, 2, 2, 2, 3, 4, 5, 6, 7], reaction=1) == [3, 4, 5, 6, 7, 8]


def test_the_operators_reaction_is_lost_even_where_the_critic_saw_nothing():
    assert marked(Episode("pppppppppccppp"), range(14), reaction=3) == [4, 5, 6, 7, 8]


def test_a_failure_is_lost_from_its_last_attempts_peak_and_a_success_never():
    value = [9, 9, 0, 0, 1, 2, 3, 4, 1, 1]
    assert marked(Episode("ppccpppppp", Outcome.FAILURE), value, reaction=0) == [0, 1, 6, 7, 8, 9]
    assert marked(Episode("pppppppppp"), value, reaction=0) == []


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.text("pc", min_size=2, max_size=30), min_size=1, max_size=4), st.integers(0, 99), st.integers(1, 4))
def test_no_chunk_of_the_policys_just_before_a_takeover_is_positive_and_no_correction_is_labelled(texts, seed, stages):
    rng = np.random.default_rng(seed)
    preset = PRESET.changed([f"labels={{lost_ground_is_negative: true, reaction_s: 0.2, stages: {stages}}}"])
    scored = []
    for episode in map(Episode, texts):
        advantage = np.where(episode.source == "policy", rng.normal(size=len(episode)), np.nan)
        scored.append(Scored(episode, rng.normal(size=len(episode)), advantage))
    for letters, labels in zip(texts, assign_conditions(scored, preset, rate_hz=10), strict=True):
        for t, letter in enumerate(letters):
            if letter == "c":
                assert labels[t] == ""
            elif "c" in letters[t : t + H + 2]:
                assert labels[t] == "negative"
            else:
                assert labels[t] in ("positive", "negative")


def test_only_a_stretch_that_ends_in_success_has_positives():
    episodes = [Episode("ppppppccpp"), Episode("pppppp", Outcome.FAILURE)]
    scored = [Scored(e, np.arange(len(e), dtype=float), np.where(e.source == "policy", 1.0, np.nan)) for e in episodes]
    preset = PRESET.changed(["positive_rule=above_zero", "labels.positive_only_in_successes=true"])
    rescued, failed = assign_conditions(scored, preset, rate_hz=10)
    assert rescued.tolist() == [""] * 8 + ["positive"] * 2
    assert failed.tolist() == [""] * 6


def test_stages_give_each_part_of_a_task_its_own_positives():
    advantage, value = np.array([5, 6, 7, 8, 0.1, 0.2, 0.3, 0.4]), np.arange(8.0)
    for stages, expected in ((1, [0, 1, 2, 3]), (2, [2, 3, 6, 7])):
        labels = rank_chunks([advantage], ["t"], 0.5, [value], stages)[0]
        assert np.flatnonzero(labels == "positive").tolist() == expected


def test_a_demonstrations_pauses_are_negative_and_a_faultless_one_has_no_negative():
    standing_still = -H / 100
    noise = np.random.default_rng(0).normal(0, 0.05 * -standing_still, (2, 40))
    paused = np.arange(40) % 10 == 3
    scored = [
        Scored(Episode("d" * 40), np.zeros(40), noise[0]),
        Scored(Episode("d" * 40), np.zeros(40), noise[1] + 0.6 * standing_still * paused),
    ]
    faultless, pausing = assign_conditions(scored, PRESET.changed(["labels.demonstration_slack=0.3"]), rate_hz=10)
    assert (faultless == "positive").all()
    assert ((pausing == "negative") == paused).all()
    assert all((labels == "").all() for labels in assign_conditions(scored, PRESET, rate_hz=10))


def test_smoothing_keeps_a_steady_rise_and_stays_within_segments():
    value = np.array([0, 1, 2, 3, np.nan, 50, 53, 50, 9])
    found = smoothed(value, np.array([0, 0, 0, 0, -1, 1, 1, 1, 2]), reach=2)
    np.testing.assert_allclose(found, [0, 1, 2, 3, np.nan, 50, 51, 50, 9])


def test_the_value_given_success_does_not_move_with_the_chance_of_failing():
    def logits(chance):
        return ((1 - chance) * two_hot(torch.tensor([-0.2])) + chance * two_hot(torch.tensor([-0.9]))).log()

    assert expected_return(logits(0.5)).item() == pytest.approx(-0.55, abs=1e-5)
    assert return_given_success(logits(0.5)).item() == pytest.approx(-0.2, abs=1e-5)
    assert return_given_success(logits(0.1)).item() == pytest.approx(-0.2, abs=1e-5)
