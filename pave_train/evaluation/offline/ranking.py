"""How well the offline error orders policies that the twin has tried."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from scipy import stats

from pave_core.errors import PaveError
from pave_core.io.files import Model
from pave_core.io.tables import format_table, printable
from pave_core.seeds import Split
from pave_train.evaluation.offline.evaluation import evaluate_offline
from pave_train.evaluation.offline.record import figure
from pave_train.workspace.folders import Round, Workspace
from pave_train.workspace.results import Count

_SIGNIFICANCE = 0.05


class RankedPolicy(Model):
    """One policy's successes on the twin, and its offline errors."""

    folder: str
    policy_id: str
    successes: Count
    error: float
    hold_still_error: float

    @property
    def rate(self) -> float:
        return self.successes.hits / self.successes.trials


class Agreement(Model):
    """How well a lower offline error predicts a higher success rate."""

    rank_correlation: float | None
    """Spearman's correlation, where 1 is the same order. None if all policies tie in error or in success rate."""
    pairs: Count
    """Of the pairs of policies whose success rates differ, those in which the better policy has the lower error."""
    resolved_pairs: Count
    """The same count over only the pairs whose rates differ significantly, by Fisher's exact test."""


class Ranking(Model):
    """The ranking of one task's policies. Errors on different tasks are not comparable."""

    task: str
    policies: tuple[RankedPolicy, ...]
    by_error: Agreement
    by_error_over_hold_still: Agreement
    """The agreement of the error divided by that of holding still.

    It is fairer between workspaces, which hold out different demonstrations.
    """

    def __str__(self) -> str:
        policies = [
            [each.folder, _share(each.successes), figure(each.error), figure(each.hold_still_error)]
            for each in self.policies
        ]
        measures = {"error": self.by_error, "error / hold-still error": self.by_error_over_hold_still}
        agreements = [
            [name, figure(each.rank_correlation), _share(each.pairs), _share(each.resolved_pairs)]
            for name, each in measures.items()
        ]
        parts = [
            f"{printable(self.task)}: {len(self.policies)} policies",
            format_table(["Round", "Successes", "Error", "Holding still"], policies),
            format_table(["Ranked by", "Rank correlation", "Pairs in order", "Resolved pairs in order"], agreements),
        ]
        return "\n\n".join(parts)


def _share(count: Count) -> str:
    return f"{count.hits} of {count.trials} ({count.hits / count.trials:.0%})" if count.trials else "-"


def rank_policies(paths: Sequence[Path], split: Split, mishap: bool, frames: int, runtime: str) -> list[Ranking]:
    """Compare policies' stored trials with their offline errors, and return a ranking for each task.

    Args:
        paths: Workspaces, whose rounds all count, or the folders of single rounds.
        split: The layouts whose trials are used.
        mishap: Whether to use the trials with a mishap instead of the plain ones.
        frames: The most held-out frames on which each policy is measured.
        runtime: The runtime that runs the bundles.
    """
    by_task: dict[str, dict[str, RankedPolicy]] = {}
    for path in paths:
        workspace, folders = _rounds_at(path)
        tried = [(folder, trials) for folder in folders if (trials := folder.stored_trials(split, mishap))]
        if not tried:
            kind = f"{split} trials with a mishap" if mishap else f"{split} trials"
            raise PaveError(f"{path}: has no {kind} to rank by; `pave eval` runs them")
        for folder, trials in tried:
            offline = evaluate_offline(workspace, folder.number, frames, runtime)
            errors = offline.tasks.get(trials.task, offline)
            # Workspaces may share a base, which must count once.
            by_task.setdefault(trials.task, {})[trials.policy_id] = RankedPolicy(
                folder=str(folder.path),
                policy_id=trials.policy_id,
                successes=trials.successes,
                error=errors.error,
                hold_still_error=errors.hold_still_error,
            )
    if all(len(policies) < 2 for policies in by_task.values()):
        raise PaveError(f"{paths[0]}: ranking needs two policies with trials of one task; name more workspaces")
    return [_ranking(task, list(policies.values())) for task, policies in sorted(by_task.items())]


def _rounds_at(path: Path) -> tuple[Workspace, list[Round]]:
    if path.parent.name == "rounds" and path.name.isdecimal():
        workspace = Workspace(path.parent.parent)
        return workspace, [workspace.round(int(path.name))]
    return Workspace(path), Workspace(path).rounds()


def _ranking(task: str, policies: list[RankedPolicy]) -> Ranking:
    policies.sort(key=lambda policy: -policy.rate)
    successes = [policy.successes for policy in policies]
    return Ranking(
        task=task,
        policies=tuple(policies),
        by_error=agreement([policy.error for policy in policies], successes),
        by_error_over_hold_still=agreement([policy.error / policy.hold_still_error for policy in policies], successes),
    )


def agreement(errors: Sequence[float], successes: Sequence[Count]) -> Agreement:
    """Compare the order of some policies' offline errors with the order of their success rates."""
    rates = [count.hits / count.trials for count in successes]
    in_order = []
    resolved_in_order = []
    for one, other in combinations(range(len(rates)), 2):
        if rates[one] == rates[other]:
            continue
        right = (rates[one] - rates[other]) * (errors[one] - errors[other]) < 0
        in_order.append(right)
        table = [[count.hits, count.trials - count.hits] for count in (successes[one], successes[other])]
        if stats.fisher_exact(table).pvalue < _SIGNIFICANCE:
            resolved_in_order.append(right)
    level = len(set(rates)) < 2 or len(set(errors)) < 2
    return Agreement(
        rank_correlation=None if level else -float(stats.spearmanr(errors, rates).statistic),
        pairs=Count(hits=sum(in_order), trials=len(in_order)),
        resolved_pairs=Count(hits=sum(resolved_in_order), trials=len(resolved_in_order)),
    )
