"""Rules for what trains, and how often. `rule` has the protocol, and each other module implements it.

Nothing here imports torch or the presets, so a preset can be checked against the rules.
"""

from __future__ import annotations

import pkgutil

from pave_train.data.data_use import by_source, paper
from pave_train.data.data_use.rule import DataUse

BUILT_IN: dict[str, DataUse] = {**paper.RULES, **by_source.RULES}


def load_data_use(name: str) -> DataUse:
    """Return a built-in rule, or a user's own that is named as `module:object`."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if ":" not in name:
        raise ValueError(f"{name!r} is neither module:object nor one of {', '.join(BUILT_IN)}")
    try:
        rule = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"{name} cannot be imported ({error})") from None
    if not isinstance(rule, DataUse):
        raise ValueError(f"{name} is no DataUse")
    return rule
