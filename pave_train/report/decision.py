"""The decision that the report opens with: promote the last round, or keep the one before."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.evidence.trials import PLANNED_TRIALS, TrialRow
from pave_core.seeds import Split
from pave_train.report import commands
from pave_train.report.evidence import Contest, Evidence, blind_trials, find_evidence, successes_of
from pave_train.report.rounds import RoundResults, round_name
from pave_train.report.sample_size import sought_difference
from pave_train.report.situation import Situation

_KEEP_UNNAMED = "Keep what is in use"
_SETTLED = "No more trials are needed."
_UNKNOWN = "How many trials would settle it is known after the first ones."
_UNREAD = "How many trials would settle it is known once that is mended."
_ROLLOUTS = 100


@dataclass(frozen=True)
class Decision:
    """What to do with the last round."""

    promote: bool
    headline: str
    reason: str
    """One sentence that gives the reason for the decision."""
    trials: str
    """One sentence on how many more trials would settle it."""
    commands: list[str]
    """The command lines that the user should run next, in order."""
    basis: str = ""
    """Why the last round is compared with this particular earlier round."""


def decide(situation: Situation) -> Decision:
    """Decide between the last round and the one in use, or the best before it if none is known to be in use."""
    last_number = situation.workspace.latest().number
    in_use = next((each for each in situation.rounds.values() if each.actor.policy_id == situation.in_use), None)
    # Unless the round in use is known, any earlier one may be the one to beat.
    numbers = [in_use.number, last_number] if in_use else [folder.number for folder in situation.workspace.rounds()]
    for number in numbers:
        if number not in situation.rounds:
            reason = f"The actor of {round_name(number)} cannot be read."
            command = commands.for_round("round", situation.workspace, number)
            return Decision(promote=False, headline=_KEEP_UNNAMED, reason=reason, trials=_UNREAD, commands=[command])
    new = situation.rounds[last_number]
    if new is in_use:
        reason = "It is in use already, and there is no later round."
        return Decision(
            promote=False, headline=f"Keep {new.name}", reason=reason, trials=_SETTLED, commands=[_collect(situation)]
        )
    keep = f"Keep {in_use.name}" if in_use else _KEEP_UNNAMED
    damaged = _damaged_evidence(situation, keep, [situation.rounds[number] for number in numbers])
    if damaged:
        return damaged
    old = in_use or _best_before(situation, new)
    decision = _between(situation, new, old) if old else _alone(situation, new)
    return replace(decision, basis=_basis(situation, old, is_kept=not decision.promote))


def _best_before(situation: Situation, new: RoundResults) -> RoundResults | None:
    """Return the round that would be in use if this report's advice had been followed after each earlier one."""
    earlier = [each for each in situation.rounds.values() if each is not new]
    tried = [each for each in earlier if _was_tried(situation, each)]
    if not tried:
        return earlier[-1] if earlier else None
    best = tried[0]
    for later in tried[1:]:
        if find_evidence(later, best, situation.planned, situation.platform).favours_new:
            best = later
    return best


def _was_tried(situation: Situation, results: RoundResults) -> bool:
    on_twin = situation.platform == Platform.TWIN and (results.evaluation or results.recovery)
    return bool(on_twin) or any(blind_trials(results, evaluation) for evaluation in situation.planned)


def _basis(situation: Situation, old: RoundResults | None, is_kept: bool) -> str:
    if old and old.actor.policy_id == situation.in_use:
        return f"{old.name.capitalize()} is the one in use."
    sentences = []
    if situation.in_use:
        sentences.append(f"The policy in use, {situation.in_use}, is none of these; `pave promote` compares with it.")
    if old:
        sentences.append(
            f"{old.name.capitalize()} is taken to be in use, since no other earlier round is shown to beat it. "
            "`pave report --against N` names another."
        )
        if is_kept and any(trial.succeeded for trial in _own_trials(situation, old)):
            sentences.append(f"If none is in use yet, run `{_first_promotion(situation, old)[-1]}`.")
    return " ".join(sentences)


def _alone(situation: Situation, new: RoundResults) -> Decision:
    """Decide on a round that has no earlier one to replace. One success is enough, as it is for `pave promote`."""
    keep = f"Do not promote {new.name} yet"
    trials = _own_trials(situation, new)
    if not trials:
        reason = f"It has no trials on the {situation.platform}."
        return Decision(
            promote=False, headline=keep, reason=reason, trials=_UNKNOWN, commands=_first_trials(situation, [new])
        )
    if not any(trial.succeeded for trial in trials):
        return Decision(
            promote=False,
            headline=keep,
            reason=f"It failed all its {len(trials)} trials.",
            trials=_SETTLED,
            commands=_demonstrate(situation),
        )
    reason = f"There is no earlier round to beat, and it succeeded in {successes_of(trials)} trials."
    return Decision(
        promote=True,
        headline=f"Promote {new.name}",
        reason=reason,
        trials=_SETTLED,
        commands=_first_promotion(situation, new),
    )


def _own_trials(situation: Situation, results: RoundResults) -> list[TrialRow]:
    """Return a round's trials in its newest blind evaluation, or else, for the twin, those of `pave eval`."""
    for evaluation in situation.planned:
        trials = blind_trials(results, evaluation)
        if trials:
            return trials
    return results.trials(mishap=False) if situation.platform == Platform.TWIN else []


def _between(situation: Situation, new: RoundResults, old: RoundResults) -> Decision:
    keep = f"Keep {old.name}"
    subject = new.name.capitalize()
    evidence = find_evidence(new, old, situation.planned, situation.platform)
    if not evidence.contests:
        reason = f"{subject} has not been tried beside it on the {situation.platform}."
        return Decision(
            promote=False, headline=keep, reason=reason, trials=_UNKNOWN, commands=_first_trials(situation, [old, new])
        )
    worse = evidence.having("worse")
    if worse:
        return Decision(
            promote=False,
            headline=keep,
            reason=f"{subject} is worse: {worse[0]}.",
            trials=_SETTLED,
            commands=[_collect(situation)],
        )
    if evidence.untried_tasks:
        reason = f"{subject} has not been tried on {' or '.join(evidence.untried_tasks)}, as {old.name} has."
        return Decision(
            promote=False, headline=keep, reason=reason, trials=_UNKNOWN, commands=_plan(situation, [old, new])
        )
    if not any(trial.succeeded for contest in evidence.contests for trial in (*contest.new, *contest.old)):
        reason = f"Neither it nor {new.name} has succeeded in any trial."
        trials = "More trials are of no use before a policy succeeds, so give more demonstrations first."
        return Decision(promote=False, headline=keep, reason=reason, trials=trials, commands=_demonstrate(situation))
    if evidence.favours_new:
        best = evidence.having("better")[0]
        others = ", and it is not shown to be worse in the other trials" if len(evidence.contests) > 1 else ""
        reason = f"It is better than {old.name}: {best}{others}."
        sheets = _sheets_of(situation, best, [old, new])
        return Decision(
            promote=True,
            headline=f"Promote {new.name}",
            reason=reason,
            trials=_SETTLED,
            commands=_promotion(situation, new, sheets),
        )
    if not evidence.contests[0].planned and bool(old.recovery) != bool(new.recovery):
        return _without_recovery(situation, evidence.contests[0], new, old)
    return _too_close(situation, evidence, new, old)


def _without_recovery(situation: Situation, contest: Contest, new: RoundResults, old: RoundResults) -> Decision:
    """Advise trials with a mishap for the one of the two rounds that has none.

    Rounds mostly teach recovery, so these come before more trials of the usual kind.
    """
    lacking = new if old.recovery else old
    reason = f"{new.name.capitalize()} is not shown to be better: {contest}."
    missing = len(old.trials(mishap=True) or new.trials(mishap=True))
    trials = f"{missing} trials with a mishap may settle it, since {lacking.name} has had none."
    command = _as_many_as_others(situation, lacking, [old, new], mishap=True)
    return Decision(promote=False, headline=f"Keep {old.name}", reason=reason, trials=trials, commands=[command])


def _too_close(situation: Situation, evidence: Evidence, new: RoundResults, old: RoundResults) -> Decision:
    """Advise the trials that would settle it soonest."""
    # No number of trials can show a gain where the old round never fails.
    with_room = [each for each in evidence.contests if not all(trial.succeeded for trial in each.old)]
    contests = with_room or evidence.contests
    unsettled = [contest for contest in contests if contest.needed > contest.done]
    contest = min(unsettled or contests, key=lambda each: each.needed - each.done)
    keep = f"Keep {old.name}"
    reason = f"{new.name.capitalize()} is not shown to be better: {contest}, which could be chance."
    difference = f"a difference of {100 * sought_difference(contest.comparison):.0f} points"
    if not unsettled:
        trials = f"{_SETTLED} These were enough to show {difference}, and none showed."
        return Decision(promote=False, headline=keep, reason=reason, trials=trials, commands=[_collect(situation)])
    chance = f"{difference} would then show four times in five"
    if contest.planned:
        trials = f"About {contest.needed} more trials of each, in a new blind evaluation, would settle it: {chance}."
        per_group = math.ceil(contest.needed / contest.planned.groups[contest.new[0].task])
        return Decision(
            promote=False, headline=keep, reason=reason, trials=trials, commands=_plan(situation, [old, new], per_group)
        )
    trials = f"About {contest.needed - contest.done} more trials of each would settle it: {chance}."
    lines = [
        commands.twin_trials(situation.workspace, each.number, situation.split, contest.mishap, contest.needed)
        for each in (old, new)
    ]
    return Decision(promote=False, headline=keep, reason=reason, trials=trials, commands=lines)


def _damaged_evidence(situation: Situation, headline: str, rounds: Sequence[RoundResults]) -> Decision | None:
    """Return a decision not to promote if some trials cannot be read, and otherwise None.

    The unreadable trials might have spoken against a promotion, so the others must not decide without them.
    """
    if situation.unreadable_evaluations:
        folder = situation.unreadable_evaluations[0]
        reason = f"The blind evaluation {folder.name} cannot be read; restore it, or move it out of the workspace."
        return Decision(
            promote=False,
            headline=headline,
            reason=reason,
            trials=_UNREAD,
            commands=[commands.pave("protocol", "show", folder)],
        )
    if situation.platform == Platform.HARDWARE:
        return None
    lines = [
        _as_many_as_others(situation, each, rounds, mishap) for each in rounds for mishap in sorted(each.unsound_trials)
    ]
    if not lines:
        return None
    names = " and ".join(each.name for each in rounds if each.unsound_trials)
    return Decision(
        promote=False,
        headline=headline,
        reason=f"Some trials of {names} cannot be read.",
        trials=_UNREAD,
        commands=lines,
    )


def _as_many_as_others(situation: Situation, own: RoundResults, rounds: Sequence[RoundResults], mishap: bool) -> str:
    most = max(len(each.trials(mishap)) for each in rounds)
    return commands.twin_trials(situation.workspace, own.number, situation.split, mishap, most or None)


def _first_trials(situation: Situation, rounds: Sequence[RoundResults]) -> list[str]:
    if situation.platform == Platform.HARDWARE:
        return _plan(situation, rounds)
    untried = [each for each in rounds if each.evaluation is None]
    if not untried:  # Each was tried, but on another task.
        return _plan(situation, rounds)
    exports = [line for each in untried for line in _export(situation, each)]
    return exports + [_as_many_as_others(situation, each, rounds, mishap=False) for each in untried]


def _plan(situation: Situation, rounds: Sequence[RoundResults], per_group: int | None = None) -> list[str]:
    """Advise a blind evaluation of these rounds: one that is under way, or else a new one."""
    policies = {each.actor.policy_id for each in rounds}
    for evaluation in situation.planned:
        if evaluation.done < evaluation.trials and policies <= evaluation.policy_ids:
            return [_run_plan(situation, evaluation.folder)]
    folders = (situation.workspace.evaluations / f"r{rounds[-1].number}-{attempt}" for attempt in count(1))
    folder = next(each for each in folders if not each.exists())
    options: list[object] = ["--sim"] if situation.platform == Platform.TWIN else ["--groups", "groups.csv"]
    if per_group is not None:
        options += ["--trials", per_group]
    exports = [line for each in rounds for line in _export(situation, each)]
    plan = commands.pave("protocol", "plan", folder, *(each.folder.bundle for each in rounds), *options)
    return [*exports, plan, _run_plan(situation, folder)]


def _run_plan(situation: Situation, folder: Path) -> str:
    if situation.platform == Platform.TWIN:
        return commands.pave("protocol", "run", folder)
    return commands.launch(f"evaluation:={folder}")


def _export(situation: Situation, results: RoundResults) -> list[str]:
    """Advise an export, if the round's bundle is missing, damaged or of an earlier actor."""
    try:
        results.folder.exported_policy()
    except PaveError:
        return [commands.for_round("export", situation.workspace, results.number)]
    return []


def _sheets_of(situation: Situation, contest: Contest, rounds: Sequence[RoundResults]) -> list[Path]:
    if contest.planned:
        return [contest.planned.folder / PLANNED_TRIALS]
    return _twin_sheets(situation, rounds, contest.mishap)


def _twin_sheets(situation: Situation, rounds: Sequence[RoundResults], mishap: bool) -> list[Path]:
    return [each.folder.trials_file(situation.split, mishap).with_suffix(".csv") for each in rounds]


def _promotion(situation: Situation, new: RoundResults, sheets: Sequence[Path]) -> list[str]:
    """Advise a promotion. It names the trials' CSVs, so that `pave promote` judges by the trials that decided here."""
    options: list[object] = ["--sim"] if situation.platform == Platform.TWIN else []
    for sheet in sheets:
        options += ["--trials", sheet]
    return [*_export(situation, new), commands.for_round("promote", situation.workspace, new.number, *options)]


def _first_promotion(situation: Situation, results: RoundResults) -> list[str]:
    """Advise a first promotion. `pave promote` finds a round's trials itself, unless they ran on validation layouts."""
    is_unusual = situation.platform == Platform.TWIN and situation.split != Split.EVALUATION and results.evaluation
    return _promotion(situation, results, _twin_sheets(situation, [results], mishap=False) if is_unusual else [])


def _collect(situation: Situation) -> str:
    """Advise rollouts for the next round."""
    if situation.platform == Platform.HARDWARE:
        return commands.launch()
    following = situation.workspace.latest().number + 1
    return commands.for_round("collect", situation.workspace, following, "--rollouts", _ROLLOUTS)


def _demonstrate(situation: Situation) -> list[str]:
    """Advise twice the demonstrations, since rounds cannot build on a policy that never succeeds."""
    if situation.platform == Platform.HARDWARE:
        return [commands.launch()]
    log = situation.rounds[min(situation.rounds)].actor.log
    total = 2 * (len(log.episodes) + len(log.validation_episodes))
    collect = commands.pave("collect", situation.workspace.path, "--demonstrations", total)
    return [collect, commands.for_round("round", situation.workspace, 0)]
