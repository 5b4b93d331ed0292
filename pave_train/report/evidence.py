"""Which trials compare two rounds, and what they say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pave_core.episode import Platform
from pave_core.evidence.comparison import Comparison, compare
from pave_core.evidence.rates import grouped, rate_of, valid
from pave_core.evidence.trials import TrialRow
from pave_train.report.evaluations import Planned
from pave_train.report.rounds import RoundResults
from pave_train.report.sample_size import trials_needed

VERDICT_WORDS = {"better": "better", "worse": "worse", "unresolved": "too close to call"}


@dataclass(frozen=True)
class Contest:
    """The trials of two rounds on one task, under the same conditions."""

    new: list[TrialRow]
    old: list[TrialRow]
    comparison: Comparison
    mishap: bool = False
    planned: Planned | None = None
    """The blind evaluation that the trials belong to. None for the trials of `pave eval`."""

    @property
    def done(self) -> int:
        """The number of trials of each round that count in the comparison."""
        return self.comparison.pairs or min(len(self.new), len(self.old))

    @property
    def needed(self) -> int:
        """The total number of trials of each round that would settle the comparison."""
        return trials_needed(self.comparison, rate_of([*self.new, *self.old]).rate / 100)

    def __str__(self) -> str:
        if self.planned:
            where = f"on {self.new[0].task} in the blind evaluation {self.planned.name}"
        else:
            where = "with a mishap in every trial" if self.mishap else "on the twin"
        return f"{where} it succeeded in {successes_of(self.new)} trials, against {successes_of(self.old)}"


@dataclass(frozen=True)
class Evidence:
    """All the trials that decide between two rounds."""

    contests: list[Contest]
    untried_tasks: list[str]
    """The tasks on which the old round was tried and the new one was not."""

    def having(self, verdict: str) -> list[Contest]:
        """Return the contests with this verdict on the new round."""
        return [contest for contest in self.contests if contest.comparison.verdict == verdict]

    @property
    def favours_new(self) -> bool:
        """Whether the new round is better in one contest and worse or untried in none, as `pave promote` requires."""
        return bool(self.having("better")) and not self.having("worse") and not self.untried_tasks


def successes_of(trials: Sequence[TrialRow]) -> str:
    """Format the successes among some valid trials, as in "7 of 10"."""
    return f"{sum(trial.succeeded for trial in trials)} of {len(trials)}"


def in_words(comparison: Comparison) -> str:
    """Format a comparison as `pave stats` does, but with its verdict in plain words."""
    return str(comparison).removesuffix(comparison.verdict) + VERDICT_WORDS[comparison.verdict]


def twin_contest(new: RoundResults, old: RoundResults, mishap: bool) -> Contest | None:
    """Compare two rounds by the trials of `pave eval`. Return None unless both have trials of the same task."""
    new_trials = new.trials(mishap)
    old_trials = old.trials(mishap)
    comparison = compare(new_trials, old_trials)
    if comparison is None or new_trials[0].task != old_trials[0].task:
        return None
    return Contest(new_trials, old_trials, comparison, mishap=mishap)


def blind_trials(results: RoundResults, evaluation: Planned) -> list[TrialRow]:
    """Return a round's valid trials in a blind evaluation, under the round's name."""
    own = [trial for trial in valid(evaluation.rows) if trial.policy_id == results.actor.policy_id]
    return [trial.model_copy(update={"method": results.name}) for trial in own]


def find_evidence(new: RoundResults, old: RoundResults, planned: Sequence[Planned], platform: Platform) -> Evidence:
    """Compare two rounds by the first of `planned` that tried both, or else, on the twin, by `pave eval`'s trials.

    Sources are never pooled, since they would repeat layouts.
    """
    for evaluation in planned:
        new_tasks = grouped(blind_trials(new, evaluation), lambda trial: trial.task)
        old_tasks = grouped(blind_trials(old, evaluation), lambda trial: trial.task)
        contests = []
        for task, old_trials in old_tasks.items():
            comparison = compare(new_tasks.get(task, []), old_trials)
            if comparison is not None:
                contests.append(Contest(new_tasks[task], old_trials, comparison, planned=evaluation))
        if contests:
            return Evidence(contests, [task for task in old_tasks if task not in new_tasks])
    if platform == Platform.HARDWARE:
        return Evidence([], [])
    on_twin = (twin_contest(new, old, mishap) for mishap in (False, True))
    return Evidence([contest for contest in on_twin if contest is not None], [])
