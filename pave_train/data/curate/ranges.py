"""Numbers that lie far from where the profile, or the rest of the dataset, says that they should."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pave_core.arrays import Floats
from pave_core.profile import Profile

CONSTANT_RANGE = 1e-6
FAR_SHARE = 0.25
"""A value is far outside a range if it passes one end by this share of the range's width."""
SPIKE_WIDTHS = 100
"""A spike lies this many times the width of a dimension's usual values outside them."""
OTHER_UNIT_RATIO = 20
"""Widths that differ by more than this factor suggest two units: a radian is 57 degrees, and a metre 100 cm."""
_LEAST_MOTION = 0.01
"""A dimension that spans less than this may show nothing but its sensor's noise."""
_SAMPLED_ROWS = 64
_RANGE_WIDTHS = 3
"""A derived range reaches at most this many times the width of the usual values beyond them."""


@dataclass(frozen=True)
class Spread:
    """Where the states, or the actions, of one episode lie."""

    lowest: Floats
    """[size] The lowest value of each dimension."""
    highest: Floats
    """[size] The highest value of each dimension."""
    sample: Floats
    """[n, size] A sample of evenly spaced rows."""

    @classmethod
    def of(cls, rows: Floats) -> Spread:
        """Summarise the valid rows [n, size] of an episode."""
        step = -(-len(rows) // _SAMPLED_ROWS)
        return cls(rows.min(axis=0), rows.max(axis=0), rows[::step].copy())


def usual_range(spreads: list[Spread]) -> Floats:
    """Return the 1st and the 99th percentile [2, size] of each dimension over some episodes."""
    rows = np.sort(np.concatenate([spread.sample for spread in spreads]), axis=0)
    outer = len(rows) // 100
    return rows[[outer, -1 - outer]]


def covering_range(spreads: list[Spread]) -> tuple[tuple[float, float], ...]:
    """Return a `state_range` for these episodes: what they span without their spikes, widened to round numbers.

    With round numbers, one more episode seldom changes the range, which would invalidate the labels.
    """
    usual_low, usual_high = usual_range(spreads)
    usual_width = usual_high - usual_low
    reach = np.where(usual_width > _LEAST_MOTION, _RANGE_WIDTHS * usual_width, np.inf)
    low = np.maximum(np.min([spread.lowest for spread in spreads], axis=0), usual_low - reach)
    high = np.minimum(np.max([spread.highest for spread in spreads], axis=0), usual_high + reach)
    step = 2 ** np.floor(np.log2(np.maximum(high - low, _LEAST_MOTION) / 4))
    low = np.floor(low / step - 0.25) * step
    high = np.ceil(high / step + 0.25) * step
    return tuple(zip(low.tolist(), high.tolist(), strict=True))


def stated_ranges(profile: Profile, part: str) -> dict[str, tuple[float, float, str]]:
    """Return, by dimension name, the lowest value, the highest value and the profile key that states them.

    `part` is `state` or `action`.
    """
    ranges = {}
    if profile.space == "joint":
        for name, ends in profile.grippers.items():
            ranges[name] = (min(ends), max(ends), "grippers")
        if profile.limits is not None:
            for name, (low, high) in profile.limits.joint_range.items():
                ranges[name] = (low, high, "limits.joint_range")
    for name, (low, high) in zip(profile.state_names, profile.state_range, strict=False):
        ranges[name] = (low, high, "state_range")
    # A velocity or an effort has the name of its joint, but not its range.
    commands_positions = all(signal.field not in ("velocity", "effort") for signal in profile.action)
    return ranges if part == "state" or commands_positions else {}


def far_outside(
    spread: Spread, part: str, names: tuple[str, ...], ranges: dict[str, tuple[float, float, str]]
) -> Iterator[str]:
    """Describe the dimensions of one episode that lie far outside the range that the profile states for them."""
    found = []
    for i, name in enumerate(names):
        if name not in ranges:
            continue
        low, high, key = ranges[name]
        margin = FAR_SHARE * (high - low)
        if spread.lowest[i] < low - margin or spread.highest[i] > high + margin:
            found.append(
                f"{part} {name} spans {spread.lowest[i]:.4g} to {spread.highest[i]:.4g}, "
                f"far outside its {key} of {low:g} to {high:g}"
            )
    if len(found) > 1:
        yield f"{found[0]}, and so do {len(found) - 1} more; is the unit the profile's?"
    elif found:
        yield f"{found[0]}; is the unit the profile's?"


def spikes(spread: Spread, part: str, names: tuple[str, ...], usual: Floats) -> Iterator[str]:
    """Describe the dimensions of one episode that leap far from their `usual` range [2, size]."""
    low, high = usual
    margin = SPIKE_WIDTHS * (high - low)
    below = spread.lowest < low - margin
    above = spread.highest > high + margin
    for i in np.flatnonzero((below | above) & (high - low > _LEAST_MOTION)):
        value = spread.highest[i] if above[i] else spread.lowest[i]
        yield f"{part} {names[i]} reaches {value:.4g}, but 98% of its values lie from {low[i]:.4g} to {high[i]:.4g}"


def other_units(profile: Profile, usual_state: Floats, usual_action: Floats) -> Iterator[str]:
    """Describe the joints whose commands and measurements seem to be in different units."""
    for a, name in enumerate(profile.action_names):
        if name not in profile.state_names:
            continue
        state = usual_state[:, profile.state_names.index(name)]
        action = usual_action[:, a]
        narrow, wide = sorted((np.ptp(state), np.ptp(action)))
        if narrow > _LEAST_MOTION and wide > OTHER_UNIT_RATIO * narrow:
            yield (
                f"{name} is commanded from {action[0]:.4g} to {action[1]:.4g}, but measured from {state[0]:.4g} to "
                f"{state[1]:.4g}; are the two in one unit?"
            )
