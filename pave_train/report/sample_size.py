"""How many trials it takes to tell two policies apart."""

from __future__ import annotations

import math

from scipy import stats

from pave_core.evidence.comparison import Comparison

SMALLEST_DIFFERENCE = 0.05
"""The smallest difference in success rate that is looked for. A smaller one would take thousands of trials."""

_Z_LEVEL = float(stats.norm.ppf(0.975))
_Z_POWER = float(stats.norm.ppf(0.8))


def sought_difference(comparison: Comparison) -> float:
    """Return the difference in success rate that more trials should show, as a share from 0 to 1.

    It is the difference so far, but at least `SMALLEST_DIFFERENCE`.
    """
    return max(abs(comparison.difference) / 100, SMALLEST_DIFFERENCE)


def trials_needed(comparison: Comparison, mean_rate: float) -> int:
    """Return the trials of each policy, in all, that resolve the sought difference at least four times in five.

    For paired trials this is Connor's formula for McNemar's test, and otherwise the one for two proportions. Both
    get a continuity correction, since `compare` uses exact tests.

    Args:
        comparison: The comparison of the trials so far.
        mean_rate: The share of successes among the trials of both policies.
    """
    difference = sought_difference(comparison)
    if comparison.pairs:
        differing = (comparison.only_this + comparison.only_baseline) / comparison.pairs
        # A few pairs may all agree by chance, so the rule of succession keeps that from passing for certainty.
        variance = max(differing, difference, 1 / (comparison.pairs + 2))
        variance_if_real = variance - difference**2
    else:
        rate = min(max(mean_rate, difference / 2), 1 - difference / 2)
        variance = 2 * rate * (1 - rate)
        variance_if_real = variance - difference**2 / 2
    reach = _Z_LEVEL * math.sqrt(variance) + _Z_POWER * math.sqrt(max(variance_if_real, 0))
    return math.ceil((reach / difference) ** 2 + 2 / difference)
