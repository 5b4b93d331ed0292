"""Whether one method or policy succeeds more often than another on a task."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from scipy import stats

from pave_core.evidence.rates import Rate, grouped, rate_of, valid
from pave_core.evidence.trials import TrialRow
from pave_core.io.files import Model

_Z = float(stats.norm.ppf(0.975))
_LEAST_PAIRED_SHARE = 0.5

Interval = tuple[float, float]


class Comparison(Model):
    """A method's success rate minus its baseline's, in percentage points, with 95% intervals."""

    baseline: str
    difference: float
    interval: Interval
    """The interval for the particular policies that were tried, from their trials."""
    pairs: int
    """The number of paired trials. It is 0 if the trials could not be paired."""
    unpaired: int
    """The number of valid trials that had no partner, and are left out of a paired comparison."""
    only_this: int
    """The number of pairs in which only this method succeeded."""
    only_baseline: int
    """The number of pairs in which only the baseline succeeded."""
    p: float
    """The p-value of McNemar's exact test for paired trials, or of Fisher's for unpaired ones."""
    seed_interval: Interval | None
    """The interval for the methods, from how their training seeds differ. It is None unless each has two or more."""
    verdict: Literal["better", "worse", "unresolved"]
    """The conclusion, which is `unresolved` unless p is below 0.05 and every interval excludes zero."""

    def __str__(self) -> str:
        spread = "{:+.1f} to {:+.1f}".format
        basis = f"{self.pairs} paired trials" if self.pairs else "unpaired trials"
        text = f"{self.difference:+.1f} points against {self.baseline} ({spread(*self.interval)} over {basis}"
        text += (f", leaving out {self.unpaired}" if self.unpaired else "") + f"; p = {self.p:.2g}"
        text += f"; {spread(*self.seed_interval)} over training seeds" if self.seed_interval else ""
        return f"{text}): {self.verdict}"


def compare(trials: Sequence[TrialRow], baseline: Sequence[TrialRow]) -> Comparison | None:
    """Compare two methods' trials of one task, or return None unless each method has a valid trial.

    The comparison is paired if at least half of each method's valid trials have a partner.
    """
    own = valid(trials)
    other = valid(baseline)
    if not (own and other):
        return None
    pairs = _pairs(own, other)
    total = len(own) + len(other)
    if len(pairs) >= _LEAST_PAIRED_SHARE * max(len(own), len(other)):
        own, other = map(list, zip(*pairs, strict=True))
    else:
        pairs = []
    only_this = sum(a.succeeded and not b.succeeded for a, b in pairs)
    only_baseline = sum(b.succeeded and not a.succeeded for a, b in pairs)
    first = rate_of(own)
    second = rate_of(other)
    difference = first.rate - second.rate
    if pairs:
        interval = _paired_interval(only_this, only_baseline, len(pairs))
        p = stats.binomtest(only_this, only_this + only_baseline).pvalue if only_this + only_baseline else 1.0
    else:
        interval = _unpaired_interval(first, second)
        p = stats.fisher_exact([[each.successes, each.trials - each.successes] for each in (first, second)])[1]
    seed_interval = _seed_interval(own, other, bool(pairs))
    ends = (*interval, *(seed_interval or ()))
    resolved = p < 0.05 and (min(ends) > 0 or max(ends) < 0)
    return Comparison(
        baseline=baseline[0].method,
        difference=difference,
        interval=interval,
        pairs=len(pairs),
        unpaired=total - len(own) - len(other),
        only_this=only_this,
        only_baseline=only_baseline,
        p=p,
        seed_interval=seed_interval,
        verdict=("better" if ends[0] > 0 else "worse") if resolved else "unresolved",
    )


def _pairs(own: Sequence[TrialRow], other: Sequence[TrialRow]) -> list[tuple[TrialRow, TrialRow]]:
    """Pair trials by layout, platform and repeat, and also by seed unless each side is a single policy."""
    seeds = [{trial.seed for trial in side} for side in (own, other)]
    by_seed = max(map(len, seeds)) > 1
    if by_seed and seeds[0] != seeds[1]:
        return []  # Pairing would leave out whole seeds.

    def keyed(side: Sequence[TrialRow]) -> dict[tuple[object, int], TrialRow]:
        seen = Counter[object]()
        found = dict[tuple[object, int], TrialRow]()
        for trial in (trial for trial in side if trial.layout):
            key = trial.seed if by_seed else "", trial.layout, trial.platform
            seen[key] += 1
            found[key, seen[key]] = trial
        return found

    partners = keyed(other)
    return [(trial, partners[key]) for key, trial in keyed(own).items() if key in partners]


def _paired_interval(only_this: int, only_baseline: int, pairs: int) -> Interval:
    """Return Bonett and Price's adjusted Wald interval, in points. It keeps its coverage when few pairs differ."""
    ahead = (only_this + 1) / (pairs + 2)
    behind = (only_baseline + 1) / (pairs + 2)
    reach = _Z * math.sqrt((ahead + behind - (ahead - behind) ** 2) / (pairs + 2))
    return 100 * max(-1, ahead - behind - reach), 100 * min(1, ahead - behind + reach)


def _unpaired_interval(first: Rate, second: Rate) -> Interval:
    """Return Newcombe's interval of the difference, in points, from the two Wilson intervals."""
    difference = first.rate - second.rate
    below = math.hypot(first.rate - first.low, second.high - second.rate)
    above = math.hypot(first.high - first.rate, second.rate - second.low)
    return difference - below, difference + above


def _seed_interval(own: Sequence[TrialRow], other: Sequence[TrialRow], paired: bool) -> Interval | None:
    """Return the interval over training seeds, in points: Student's if they are paired, and otherwise Welch's."""
    first, second = (
        {seed: rate_of(trials).rate for seed, trials in grouped(side, lambda trial: trial.seed).items()}
        for side in (own, other)
    )
    if min(len(first), len(second)) < 2:
        return None
    samples = [[first[seed] - second[seed] for seed in first]] if paired else [[*first.values()], [*second.values()]]
    mean = statistics.fmean(first.values()) - statistics.fmean(second.values())
    # Rates come in steps of one trial, so seeds that agree exactly are known to agree only within that rounding.
    rounding = (100 * len(first) / len(own)) ** 2 / 12 * (2 if paired else 1)
    parts = [(max(statistics.variance(sample), rounding) / len(sample), len(sample) - 1) for sample in samples]
    variance = sum(part for part, _ in parts)
    reach = float(stats.t.ppf(0.975, variance**2 / sum(part**2 / freedom for part, freedom in parts))) * variance**0.5
    return mean - reach, mean + reach
