"""From policies and configuration groups to an evaluation's plan."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from pave_core.episode import Platform
from pave_core.errors import PaveError, choices_hint
from pave_core.io.settings import fold
from pave_core.io.sheets import list_faults, read_sheet
from pave_core.policies.finding import find_policy, is_address
from pave_core.profile import Profile
from pave_ops.evaluation.plan import Configuration, Entrant

_COLUMNS = ("group", "task", "instruction", "setup")
_FIRST_TWIN_TASK = "tabletop"
_MAX_TEXT = 500


class Group(NamedTuple):
    """A kind of initial scene on a robot."""

    group: str
    task: str
    instruction: str
    setup: str = ""


def entrants_of(given: Sequence[str], profile: Profile, platform: Platform) -> list[Entrant]:
    """Find and check the policies to compare, each given as POLICY, METHOD=POLICY or METHOD:SEED=POLICY."""
    entrants = []
    for text in given:
        method, seed, location = split_entrant(text)
        source = find_policy(location)
        source.check_files()
        card = source.describe(profile)
        card.check_platform(platform, location, "; add --sim for the twin")
        entrants.append(
            Entrant(
                path=source.location,
                policy_id=card.policy_id,
                method=method or card.policy_id,
                training_seed=seed or str(card.training_seed),
                tasks=tuple(card.interface.tasks or profile.tasks),
            )
        )
    for key, count in Counter((e.method.casefold(), e.training_seed, t) for e in entrants for t in e.tasks).items():
        if count > 1:
            raise PaveError(f"{key[0]}: named twice with the training seed {key[1]}; write METHOD:SEED=BUNDLE")
    return entrants


def check_startable(entrant: Entrant, scenes: Sequence[Configuration], profile: Profile) -> None:
    """Raise `PaveError` now for any scene that the policy's node would refuse, since a plan cannot skip a trial."""
    source = find_policy(entrant.path)
    own = [scene for scene in scenes if scene.task in entrant.tasks]
    source.check_instructions(profile, list(dict.fromkeys(scene.instruction for scene in own)))
    interface = source.describe(profile).interface
    for task in dict.fromkeys(scene.task for scene in own):
        mismatch = interface.posture_mismatch(task, profile.task(task))
        if mismatch:
            raise PaveError(f"{entrant.path}: {mismatch}")


def usual_twin_task(trained_tasks: Collection[str]) -> str:
    """Return the twin's default task for a policy: the tabletop, unless it was trained only on other tasks."""
    if not trained_tasks or _FIRST_TWIN_TASK in trained_tasks:
        return _FIRST_TWIN_TASK
    return next(iter(trained_tasks))


def split_entrant(text: str) -> tuple[str, str, str]:
    """Split [METHOD[:SEED]=]POLICY into the method, the training seed and the policy. The first two may be empty."""
    if "=" not in text or is_address(text) or Path(text).exists():
        return "", "", text
    label, _, location = text.partition("=")
    method, _, seed = label.partition(":")
    return method.strip(), seed.strip(), location


def read_groups(path: Path, profile: Profile) -> list[Group]:
    """Read a CSV file with a row for each group. Faulty rows are reported together, in one `PaveError`."""
    groups = []
    faults = []
    seen = set()
    tasks = {fold(name): name for name in profile.tasks}
    for place, found in read_sheet(path, _COLUMNS, "group", required=("group", "instruction")):
        cells = {name: unicodedata.normalize("NFC", text) for name, text in found.items()}
        task = tasks.get(fold(cells.get("task", next(iter(tasks)) if len(tasks) == 1 else "")))
        missing = [name for name in ("group", "instruction") if name not in cells]
        if missing:
            faults.append(f"{place}: {missing[0]}: is empty")
        elif task is None:
            given = cells.get("task", "")
            faults.append(f"{place}: task: {given[:40]!r} is not the profile's; {choices_hint(given, profile.tasks)}")
        elif long := [name for name, text in cells.items() if len(text) > _MAX_TEXT]:
            faults.append(f"{place}: {long[0]}: is longer than {_MAX_TEXT} characters")
        elif (key := (task, cells["group"].casefold())) in seen:
            faults.append(f"{place}: group: {cells['group']!r} is repeated")
        else:
            seen.add(key)
            groups.append(Group(cells["group"], task, cells["instruction"], cells.get("setup", "")))
    if faults or not groups:
        raise PaveError(list_faults(faults) or f"{path}: holds no group")
    return groups


def robot_configurations(groups: Sequence[Group], trials: int) -> list[Configuration]:
    """Return `trials` scenes for each group, numbered so that the operator can lay one alike for every bundle."""
    return [Configuration(layout=f"{g.group} #{n}", **g._asdict()) for g in groups for n in range(1, trials + 1)]
