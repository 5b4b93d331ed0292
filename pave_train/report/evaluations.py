"""What the report shows of a workspace's planned evaluations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.evidence.comparison import Comparison, compare
from pave_core.evidence.rates import Summary, grouped, summarise
from pave_core.evidence.trials import PLANNED_TRIALS, TrialRow, read_trials
from pave_ops.evaluation.attempts import Ledger
from pave_ops.evaluation.plan import Entrant
from pave_train.report.rounds import round_name
from pave_train.workspace.results import Count


class TaskResults(NamedTuple):
    """One task's results: each method's summary, with its comparison against the plan's first method."""

    methods: list[tuple[Summary, Comparison | None]]
    by_round: dict[int, Count]
    """The successes of the bundles that belong to this workspace, by round."""


class Planned(NamedTuple):
    """One planned evaluation. It has no results until its last trial is done."""

    folder: Path
    platform: Platform
    policy_ids: frozenset[str]
    groups: Counter[str]
    """By task, the number of groups of scenes."""
    done: int
    trials: int
    last_start_s: float
    """When its latest trial began, in seconds since 1970; 0 before the first."""
    excluded: Counter[str]
    """The number of excluded attempts, by method."""
    rows: list[TrialRow]
    tasks: dict[str, TaskResults]

    @property
    def name(self) -> str:
        return self.folder.name


def planned_evaluation(folder: Path, rounds: Mapping[str, int]) -> Planned:
    """Read one evaluation. `rounds` has the numbers of the workspace's rounds, by policy id."""
    ledger = Ledger(folder)
    plan = ledger.plan
    left = len(ledger.due())
    names = _method_names(plan.entrants, rounds)
    order = {name: place for place, name in enumerate(names.values())}
    stored = [] if left else _finished_trials(ledger)
    trials = [trial.model_copy(update={"method": names.get(trial.method, trial.method)}) for trial in stored]
    trials.sort(key=lambda trial: order.get(trial.method, len(order)))
    return Planned(
        folder=folder,
        platform=plan.platform,
        policy_ids=frozenset(entrant.policy_id for entrant in plan.entrants),
        groups=Counter(task for task, _ in {(scene.task, scene.group) for scene in plan.configurations}),
        done=len(plan.order) - left,
        trials=len(plan.order),
        last_start_s=max((attempt.started.timestamp() for attempt in ledger.attempts.values()), default=0),
        excluded=Counter(names[plan.trial(attempt.trial)[1].method] for attempt in ledger.excluded()),
        rows=trials,
        tasks={task: _results(own, rounds) for task, own in sorted(grouped(trials, lambda t: t.task).items())},
    )


def _finished_trials(ledger: Ledger) -> list[TrialRow]:
    """Read a finished evaluation's trials, and raise `PaveError` unless there are as many as planned.

    A CSV has no checksum, and one that is cut between two rows would otherwise read as a shorter evaluation.
    """
    sheet = ledger.folder / PLANNED_TRIALS
    trials = read_trials([sheet])
    if len(trials) != len(ledger.plan.order):
        raise PaveError(f"{sheet}: has {len(trials)} trials, and its plan {len(ledger.plan.order)}")
    return trials


def _method_names(entrants: tuple[Entrant, ...], rounds: Mapping[str, int]) -> dict[str, str]:
    """Return the name to show for each method. One that is a single round of this workspace gets the round's name.

    If that method has a name of its own, the round's follows it in brackets.
    """
    names = {}
    for entrant in entrants:
        policies = {each.policy_id for each in entrants if each.method == entrant.method}
        if len(policies) > 1 or entrant.policy_id not in rounds:
            names[entrant.method] = entrant.method
        elif entrant.method == entrant.policy_id:
            names[entrant.method] = round_name(rounds[entrant.policy_id])
        else:
            names[entrant.method] = f"{entrant.method} ({round_name(rounds[entrant.policy_id])})"
    return names


def _results(trials: list[TrialRow], rounds: Mapping[str, int]) -> TaskResults:
    first, *others = grouped(trials, lambda trial: trial.method).values()
    ours = grouped((trial for trial in trials if trial.policy_id in rounds), lambda trial: rounds[trial.policy_id])
    return TaskResults(
        [(summarise(first), None), *((summarise(own), compare(own, first)) for own in others)],
        {n: Count(hits=sum(trial.succeeded for trial in ours[n]), trials=len(ours[n])) for n in sorted(ours)},
    )
