"""Success rates, as in the paper's Table 4, with what the paper leaves out: intervals, times and takeovers."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from scipy.stats import binomtest

from pave_core.evidence.trials import TrialOutcome, TrialRow
from pave_core.io.files import Model

K = TypeVar("K")


class Rate(Model):
    """A success rate in percent, with its 95% Wilson interval."""

    successes: int
    trials: int
    rate: float
    low: float
    high: float

    @classmethod
    def of(cls, successes: int, trials: int) -> Rate:
        """Compute the rate and its interval from counts. `trials` must be at least 1."""
        interval = binomtest(successes, trials).proportion_ci(method="wilson")
        percent = {"rate": 100 * successes / trials, "low": 100 * interval.low, "high": 100 * interval.high}
        return cls(successes=successes, trials=trials, **percent)

    def __str__(self) -> str:
        return f"{self.successes} of {self.trials} ({self.low:.0f} to {self.high:.0f}%)"


class Summary(Model):
    """The results of one method on one task. Invalid trials count only in `outcomes`."""

    task: str
    method: str
    mean: float | None
    """The mean of the training seeds' success rates, in percent. It is None without a valid trial."""
    sd: float | None
    """The sample standard deviation of the seeds' rates. It is None with fewer than two seeds."""
    seeds: dict[str, Rate]
    pooled: Rate | None
    """The rate over all valid trials, as if they came from one policy. It ignores how much training runs differ."""
    outcomes: dict[str, int]
    median_seconds: float | None
    """The median duration of the successful trials."""
    takeovers_per_hour: float | None
    """The rate of takeovers, over the valid trials that have a duration."""


def grouped(trials: Iterable[TrialRow], key: Callable[[TrialRow], K]) -> dict[K, list[TrialRow]]:
    """Group trials by `key`, with the groups in order of first appearance."""
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return dict(groups)


def valid(trials: Iterable[TrialRow]) -> list[TrialRow]:
    """Return the trials whose outcome is not `invalid`."""
    return [trial for trial in trials if trial.outcome != TrialOutcome.INVALID]


def rate_of(trials: Sequence[TrialRow]) -> Rate:
    """Return the success rate of these trials. They must all be valid, and there must be at least one."""
    return Rate.of(sum(trial.succeeded for trial in trials), len(trials))


def summarise(trials: Sequence[TrialRow]) -> Summary:
    """Summarise the trials of one method on one task."""
    counted = valid(trials)
    seeds = {seed: rate_of(own) for seed, own in grouped(counted, lambda trial: trial.seed).items()}
    rates = [each.rate for each in seeds.values()]
    timed = [(t, t.seconds) for t in counted if t.seconds is not None]
    completions = [s for trial, s in timed if trial.succeeded]
    hours = sum(s for _, s in timed) / 3600
    return Summary(
        task=trials[0].task,
        method=trials[0].method,
        mean=statistics.fmean(rates) if rates else None,
        sd=statistics.stdev(rates) if len(rates) > 1 else None,
        seeds=dict(sorted(seeds.items(), key=lambda item: (len(item[0]), item[0]))),
        pooled=rate_of(counted) if counted else None,
        outcomes=Counter(trial.outcome.value for trial in trials),
        median_seconds=statistics.median(completions) if completions else None,
        takeovers_per_hour=sum(trial.takeovers for trial, _ in timed) / hours if hours else None,
    )
