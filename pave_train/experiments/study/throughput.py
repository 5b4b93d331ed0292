"""Successes an hour, and whether one policy has more of them than another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import stats

from pave_core.arrays import Floats
from pave_core.evidence.comparison import Interval
from pave_core.evidence.rates import grouped, valid
from pave_core.evidence.trials import TrialRow

_HOUR_S = 3600
_RESAMPLES = 2000


@dataclass(frozen=True)
class ThroughputComparison:
    """A policy's successes an hour minus its baseline's, over the trials that both ran, with 95% intervals."""

    difference: float
    percent: float | None
    """The difference in percent of the baseline's successes an hour, or None if the baseline never succeeded."""
    interval: Interval
    """The difference's interval for the policies that were evaluated, from their paired trials."""
    seed_interval: Interval | None
    """The difference's interval for the methods, from the spread over training seeds. None with only one seed."""
    verdict: Literal["better", "worse", "unresolved"]
    """The verdict, which is resolved only if a paired permutation test gives p < 0.05 and no interval holds zero."""


def successes_an_hour(trials: Sequence[TrialRow]) -> float:
    """Return the successes per hour of all timed trials, failures included. Resetting the scene counts as no time."""
    timed = _timed(trials)
    seconds = sum(trial.seconds or 0 for trial in timed)
    return _HOUR_S * sum(trial.succeeded for trial in timed) / seconds if seconds else 0.0


def compare_throughput(trials: Sequence[TrialRow], baseline: Sequence[TrialRow]) -> ThroughputComparison | None:
    """Compare two policies' trials, paired by training seed and layout. Return None with fewer than two pairs."""
    partners = {(trial.seed, trial.layout): trial for trial in _timed(baseline)}
    own = [trial for trial in _timed(trials) if (trial.seed, trial.layout) in partners]
    other = [partners[trial.seed, trial.layout] for trial in own]
    if len(own) < 2:
        return None
    differences = _contributions(own) - _contributions(other)
    interval = _student_interval(differences)
    by_seed = [
        successes_an_hour(ours) - successes_an_hour([partners[trial.seed, trial.layout] for trial in ours])
        for ours in grouped(own, lambda trial: trial.seed).values()
    ]
    seed_interval = _student_interval(np.array(by_seed)) if len(by_seed) > 1 else None
    test = stats.permutation_test(
        (differences,), np.mean, permutation_type="samples", n_resamples=_RESAMPLES, batch=100, random_state=0
    )
    ends = (*interval, *(seed_interval or ()))
    verdict: Literal["better", "worse", "unresolved"] = "unresolved"
    if test.pvalue < 0.05 and min(ends) > 0:
        verdict = "better"
    elif test.pvalue < 0.05 and max(ends) < 0:
        verdict = "worse"
    usual = successes_an_hour(other)
    difference = successes_an_hour(own) - usual
    return ThroughputComparison(
        difference=difference,
        percent=100 * difference / usual if usual else None,
        interval=interval,
        seed_interval=seed_interval,
        verdict=verdict,
    )


def _timed(trials: Sequence[TrialRow]) -> list[TrialRow]:
    return [trial for trial in valid(trials) if trial.seconds]


def _contributions(trials: Sequence[TrialRow]) -> Floats:
    """Return a value for each trial, whose mean is the successes an hour.

    By the delta method, the standard error of these values' mean is that of the ratio.
    """
    successes = np.array([trial.succeeded for trial in trials])
    hours = np.array([trial.seconds for trial in trials], dtype=np.float64) / _HOUR_S
    rate = successes_an_hour(trials)
    return np.asarray(rate + (successes - rate * hours) / hours.mean())


def _student_interval(values: Floats) -> Interval:
    reach = float(stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1)) / math.sqrt(len(values))
    return float(values.mean()) - reach, float(values.mean()) + reach
