"""Which trials speak for a bundle that is to be promoted, and what they say."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pave_core.episode import Platform
from pave_core.evidence.comparison import compare
from pave_core.evidence.rates import grouped, rate_of, valid
from pave_core.evidence.trials import PLANNED_TRIALS, TrialRow, read_trials
from pave_core.io.sheets import read_sheet
from pave_ops.promotion.history import Promoted


class Evidence(NamedTuple):
    """One policy's trials, and a summary of them in lines of text."""

    trials: list[TrialRow]
    lines: list[str]
    doubt: str
    """Why the evidence does not justify a promotion; empty if it does."""


def workspace_sheets(bundle: Path) -> Iterator[list[Path]]:
    """Yield the sources of trials in a bundle's workspace, each as a list of CSV files.

    The planned evaluations come first, newest first, and then the files of `pave eval`. They are kept apart because
    together they would repeat layouts.
    """
    rounds = bundle.resolve().parent.parent
    if rounds.name == "rounds":
        planned = rounds.parent.glob(f"evaluations/*/{PLANNED_TRIALS}")
        yield from ([sheet] for sheet in sorted(planned, key=_last_start, reverse=True))
        yield sorted(rounds.glob("*/trials/evaluation.csv"))


def _last_start(sheet: Path) -> str:
    rows = read_sheet(sheet, ("outcome", "started"), "outcome", others=True)
    return max((cells.get("started", "") for _, cells in rows), default="")


def weigh(name: str, present: Promoted | None, sources: Sequence[Sequence[Path]], platform: Platform) -> Evidence:
    """Compare the policy with the id `name` against the present one, and return the evidence.

    The trials come from the first source that tried both policies, or else from the first that tried this one. It
    counts as better if it is better on at least one task, and worse or untried on none.
    """
    tried = [(sheets, _by_policy(sheets, platform)) for sheets in sources]
    tried = [each for each in tried if name in each[1]]
    beside = [each for each in tried if present and present.policy_id in each[1]]
    sheets, by_policy = next(iter(beside or tried), ((), {}))
    own = by_policy.get(name, [])
    old = by_policy.get(present.policy_id, []) if present else []
    lines = [f"By {', '.join(map(str, sheets))}" if sheets else "There is no evidence"]
    if present and not old and present.trials:
        lines.append(f"For {present.policy_id}, by the trials from when it was promoted")
        # The twin lays a layout alike on any day. People do not.
        old = [t if platform == Platform.TWIN else t.model_copy(update={"layout": ""}) for t in present.trials]
    verdicts = set()
    (news, olds) = (grouped(side, lambda trial: trial.task) for side in (own, old))
    for task in news | olds:
        sides = (side[task] for side in (olds, news) if task in side)
        lines += [f"{task}: {trials[0].method} succeeded in {rate_of(trials)}" for trials in sides]
        comparison = compare(news.get(task, ()), olds.get(task, ()))
        if comparison:
            lines.append(f"{task}: {comparison}")
        verdicts.add(comparison.verdict if comparison else "untried" if task in olds else "new")
    doubts = {
        f"{name} has no trials on the {platform}": not own,
        f"{name} is WORSE than the present bundle": "worse" in verdicts,
        f"{name} has never succeeded": not any(trial.succeeded for trial in own),
        f"{name} has not been tried on every task of the present bundle": "untried" in verdicts,
        f"{name} is not shown to be better than the present bundle": present and "better" not in verdicts,
        f"{name} has not been tried beside the present bundle": present and not beside and platform != Platform.TWIN,
    }
    return Evidence(own, lines, next((doubt for doubt, holds in doubts.items() if holds), ""))


def _by_policy(sheets: Sequence[Path], platform: Platform) -> dict[str, list[TrialRow]]:
    """Group the valid trials by policy, and set each one's method to that policy.

    Trials on another platform are left out, since those on the twin say little about a robot.
    """
    trials = (trial for trial in valid(read_trials(sheets)) if trial.platform in (None, platform))
    return grouped((t.model_copy(update={"method": t.policy_id or t.method}) for t in trials), lambda t: t.method)
