"""Scales and offsets: from the units of an imported dataset, or of another policy, to the profile's."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from pave_core.errors import PaveError, choices_hint

_FACTORS = {"deg": math.pi / 180, "mm": 1e-3, "cm": 1e-2, "percent": 1e-2}
"""The factors that convert these units to radians, metres and fractions."""

Rules = tuple[tuple[str, float], ...]
"""Patterns of names, each with a number. Of those that fit a name, the last counts."""


def parse_rules(option: str, pairs: Sequence[str]) -> Rules:
    """Read the values of `--scale` or `--offset`, each of the form `NAMES=NUMBER`."""
    words = _FACTORS if option.lstrip("-") == "scale" else {}
    rules = []
    for pair in pairs:
        pattern, _, text = (part.strip() for part in pair.rpartition("="))
        try:
            number = words[text.lower()] if text.lower() in words else float(text)
        except ValueError:
            number = math.nan
        if not pattern or not math.isfinite(number) or (words and number == 0):
            expected = f"a factor other than 0, or {', '.join(words)}" if words else "a number"
            raise PaveError(f"{option} {pair}: expected NAMES=VALUE, as in gripper=0.01, where VALUE is {expected}")
        rules.append((pattern, number))
    return tuple(rules)


def check_rules(option: str, rules: Rules, names_by_part: Mapping[str, Sequence[str]]) -> None:
    """Refuse a pattern that fits no number, since a misspelt one would silently leave the unit wrong."""
    for pattern, _ in rules:
        if not any(_fits(pattern, part, name) for part, names in names_by_part.items() for name in names):
            known = {*names_by_part, *(name for names in names_by_part.values() for name in names)}
            raise PaveError(f"{option} {pattern}: no number has such a name; {choices_hint(pattern, known)}")


def value_for(rules: Rules, part: str, name: str, otherwise: float) -> float:
    """Return the value of the last rule that fits the number `name`, or `otherwise` if none does.

    `part` is `state`, `action` or `posture`.
    """
    return next((number for pattern, number in rules[::-1] if _fits(pattern, part, name)), otherwise)


def _fits(pattern: str, part: str, name: str) -> bool:
    short = name.removesuffix(".pos")
    known_as = (part, name, short, f"{part}.{name}", f"{part}.{short}")
    return any(each == pattern or fnmatchcase(each, pattern) for each in known_as)
