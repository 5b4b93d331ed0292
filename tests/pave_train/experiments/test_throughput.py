"""Successes an hour, and their comparison."""

import numpy as np
import pytest

from pave_core.evidence.trials import TrialRow
from pave_train.experiments.study.throughput import compare_throughput, successes_an_hour

LIMIT_S = 15


def trials(seconds, seed=0):
    """A trial that took the whole limit is a failure."""
    outcomes = ["success" if each < LIMIT_S else "failure" for each in seconds]
    return [
        TrialRow(task="t", method="m", seed=str(seed), layout=str(i), outcome=outcome, seconds=seconds[i])
        for i, outcome in enumerate(outcomes)
    ]


def test_the_time_of_failures_counts():
    assert successes_an_hour(trials([7, 8, LIMIT_S])) == 240


def test_pairing_resolves_a_small_gain_that_the_layouts_would_drown():
    slow = np.random.default_rng(0).uniform(5, 14, 30)
    found = compare_throughput(trials(slow / 1.02)[::-1], trials(slow))
    assert found.percent == pytest.approx(2)
    assert found.interval[0] < found.difference < found.interval[1]
    assert found.verdict == "better"
    assert compare_throughput(trials(slow), trials(slow / 1.02)).verdict == "worse"
    assert compare_throughput(trials(slow), trials(slow)).verdict == "unresolved"


def test_seeds_that_disagree_or_too_few_trials_resolve_nothing():
    own = trials([6] * 20, seed=0) + trials([10.5] * 20, seed=1)
    found = compare_throughput(own, trials([10] * 20, seed=0) + trials([10] * 20, seed=1))
    assert found.interval[0] > 0 > found.seed_interval[0]
    assert found.verdict == "unresolved"
    found = compare_throughput(trials([8] * 3), trials([LIMIT_S] * 3))
    assert found.verdict == "unresolved"
    assert found.percent is None
    assert compare_throughput(trials([8]), trials([9])) is None


def test_the_interval_over_trials_covers_the_true_difference_nineteen_times_in_twenty(monkeypatch):
    monkeypatch.setattr("pave_train.experiments.study.throughput._RESAMPLES", 2)  # Only the verdict needs them.
    rng = np.random.default_rng(1)
    truth = 3600 * (0.9 / (0.9 * 8 + 0.1 * LIMIT_S) - 0.7 / (0.7 * 10 + 0.3 * LIMIT_S))

    def draw(success, mean_s):
        return trials(np.where(rng.random(60) < success, rng.uniform(-2, 2, 60) + mean_s, LIMIT_S))

    intervals = [compare_throughput(draw(0.9, 8), draw(0.7, 10)).interval for _ in range(100)]
    assert 88 <= sum(low < truth < high for low, high in intervals) <= 99
