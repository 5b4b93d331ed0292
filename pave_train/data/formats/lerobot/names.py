"""What a LeRobot dataset calls the numbers of a feature, in `meta/info.json` or in GR00T's `meta/modality.json`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt

from pave_core.io.files import read_json
from pave_train.data.formats.lerobot.layout import ACTION, STATE, Info

MODALITY = "meta/modality.json"
JOIN = "+"
"""The separator between the keys of features whose numbers are concatenated."""
_MERELY_COUNTED = re.compile(r"motor_\d+")


class Group(BaseModel):
    """Some numbers of the state or the action, such as an arm's."""

    start: NonNegativeInt
    end: NonNegativeInt
    original_key: str | None = None
    absolute: bool = True


class Alias(BaseModel):
    """Another name for a feature."""

    original_key: str | None = None


class Modality(BaseModel):
    """The contents of `meta/modality.json`, which only GR00T's datasets have."""

    state: dict[str, Group] = {}
    action: dict[str, Group] = {}
    video: dict[str, Alias] = {}
    annotation: dict[str, Alias] = {}

    def groups_in(self, key: str) -> dict[str, Group]:
        """Return, by name, the groups whose numbers are in the feature `key`."""
        return {
            name: group
            for usual, groups in ((STATE, self.state), (ACTION, self.action))
            for name, group in groups.items()
            if (group.original_key or usual) == key
        }


def read_modality(root: Path) -> Modality:
    """Read a dataset's `meta/modality.json`. A dataset without that file has no groups and no aliases."""
    return read_json(Modality, root / MODALITY) if (root / MODALITY).is_file() else Modality()


@dataclass(frozen=True)
class Names:
    """The names of a feature's numbers."""

    size: int
    spellings: list[list[str]]
    """The ways to name all the numbers, each in their order. The most usual way comes first."""
    stated: list[str]
    """What the dataset says of the order, even where that is not one name for each number."""

    def find(self, wanted: Sequence[str]) -> list[int] | None:
        """Return the index of each wanted name, in the first spelling that has each just once; None if none has."""
        for names in self.spellings:
            for spelt in (names, [name.removesuffix(".pos") for name in names]):
                if wanted and all(spelt.count(name) == 1 for name in wanted):
                    return [spelt.index(name) for name in wanted]
        return None

    @property
    def unique(self) -> list[str] | None:
        """The first spelling in which no two numbers share a name."""
        return next((names for names in self.spellings if len(set(names)) == len(names)), None)


def names_of(key: str, info: Info, modality: Modality) -> Names:
    """Return the names of a feature's numbers. `key` may be several keys, joined by `JOIN`."""
    parts = {part: _groups(part, info, modality) for part in key.split(JOIN)}
    size = sum(info.features[part].size for part in parts)
    if len(parts) == 1:
        views = parts[key]
    else:
        views = [[pair for part, own in parts.items() for pair in _as_group(part, own, info.features[part].size)]]
    spellings = [names for view in views if len(view) == size for names in _spellings(view)]
    # One name for many numbers, as openpi's `["state"]`, names the axis, and says nothing of their order.
    telling = [view for view in views if len(view) > 1 or size == 1]
    stated = [_spellings(view)[0] for view in telling]
    return Names(size, spellings, stated[0] if stated else [])


_Named = tuple[str, str | int]
"""A number's group, which may be empty, and its name or else its index in the group."""


def _groups(key: str, info: Info, modality: Modality) -> list[list[_Named]]:
    """Return the names that `info.json` and `modality.json` each give to a feature's numbers, the better first.

    Names that merely count, such as `motor_0`, give way to GR00T's groups.
    """
    own = _flattened(info.features[key].names, "")
    by_index = {
        group.start + i: (name, i)
        for name, group in modality.groups_in(key).items()
        for i in range(min(group.end, info.features[key].size) - group.start)
    }
    if not by_index:
        return [own]
    grouped: list[_Named] = [by_index.get(i, ("unnamed", i)) for i in range(info.features[key].size)]
    if all(_MERELY_COUNTED.fullmatch(str(name)) for _, name in own):
        return [grouped, own]
    return [own, grouped]


def _flattened(names: object, group: str) -> list[_Named]:
    """Flatten names that come as a list, as lists under the keys of groups, or as keys whose values are indices."""
    if isinstance(names, dict):
        if names and all(isinstance(index, int) for index in names.values()):
            return [(group, str(name)) for name in sorted(names, key=lambda name: names[name])]
        return [pair for key, inner in names.items() for pair in _flattened(inner, str(key))]
    if isinstance(names, list):
        return [pair for inner in names for pair in _flattened(inner, group)]
    return [] if names is None else [(group, str(names))]


def _as_group(key: str, views: list[list[_Named]], size: int) -> list[_Named]:
    """Name the numbers of one of several joined features as a group, which is called by the end of its key."""
    group = key.rpartition(".")[2]
    view = next((view for view in views if len(view) == size), [("", i) for i in range(size)])
    return [(inner if isinstance(name, int) and inner else group, name) for inner, name in view]


def _spellings(view: list[_Named]) -> list[list[str]]:
    sizes = {group: sum(each == group for each, _ in view) for group, _ in view}

    def plain(group: str, name: str | int, first: int) -> str:
        if isinstance(name, str):
            return name
        return group if sizes[group] == 1 else f"{group}_{name + first}"

    spellings = [[plain(group, name, first) for group, name in view] for first in (1, 0)]
    for mark in "_./":
        spellings.append(
            [
                f"{group}{mark}{name}" if group and isinstance(name, str) else plain(group, name, 1)
                for group, name in view
            ]
        )
    return spellings
