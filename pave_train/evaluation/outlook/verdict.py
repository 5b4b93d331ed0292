"""A round's figures in plain words: whether it is likely to help, and what to collect next.

A round can teach in two ways. Corrections teach recovery, if there are enough, they are long enough, and a batch holds
enough of them. Labels teach a better way, if the policy varies, the labels are steady, and the condition acts.
The thresholds are rules of thumb, which separate a route that cannot work from one that may.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from pave_console.feedback.corrections import SHORTEST_CORRECTION_S
from pave_core.episode import Word
from pave_train.evaluation.offline.record import OfflineEvaluation
from pave_train.evaluation.outlook.figures import Figures

FEWEST_CORRECTIONS = 20
"""The corrections that a round needs. Fewer cannot show a recovery from each kind of setback in several places."""
MOST_SHORT_CORRECTIONS = 0.25
"""The share of corrections that may be too short before that counts as the operator's habit."""
LEAST_CORRECTION_SHARE = 0.2
"""The share of a batch that corrections need.

Far below it, the chunks in which the policy carries on outnumber the corrections of the same states.
"""
LEAST_SPREAD = 0.02
"""The spread that labels need, as a share of the motion in a chunk.

Below it the policy does one thing in each state, so no action is better than another.
"""
LEAST_AGREEMENT = 0.4
"""The Cohen's kappa that labels need. Agreement is usually called moderate from this value on."""
LEAST_SHIFT = 0.5
"""How far the condition must move a chunk, as a share of the spread. A smaller shift is lost in the noise."""

_NOT_EVALUATED = "It has not been measured; `pave eval --offline` does that."


class Grade(Word):
    """What one figure says of a round."""

    GOOD = "good"
    WEAK = "weak"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Finding:
    """One question about a round, with its answer as a sentence."""

    question: str
    grade: Grade
    evidence: str
    remedy: str = ""
    """What the user should do if the grade is weak."""


@dataclass(frozen=True)
class Outlook:
    """The answer to "Will this round help?"."""

    answer: str
    findings: list[Finding]
    next_steps: list[str]


def outlook(figures: Figures) -> Outlook:
    """Judge whether a round is likely to help, or for the base, whether it is ready to collect rollouts."""
    learnt = _learnt(figures.offline)
    if not figures.number:
        findings = [learnt, _spread(figures.offline)]
        answer = "This is the base, so no round has been trained yet."
        usual = "Collect rollouts. Take over after each setback, and go on until it is made good."
    else:
        corrections = [_corrections(figures)]
        if figures.corrections:  # Without any, no setting could raise their share.
            corrections.append(_correction_share(figures.correction_share))
        labels = [_spread(figures.collector or figures.offline), _steadiness(figures), _condition(figures)]
        findings = [learnt, *corrections, *labels]
        answer = _answer(_worst(corrections), _worst(labels))
        usual = "Collect more rollouts with this policy, in the scenes where it still fails, and keep correcting it."
    if learnt.grade == Grade.WEAK:
        return Outlook(
            "Not yet: the policy has not learnt the task, so rounds cannot build on it.", findings, [learnt.remedy]
        )
    remedies = [finding.remedy for finding in findings if finding.grade == Grade.WEAK]
    lacks_corrections = figures.number > 0 and _corrections(figures).grade == Grade.WEAK
    return Outlook(answer, findings, remedies if lacks_corrections else [usual, *remedies])


def _worst(findings: Sequence[Finding]) -> Grade:
    grades = {finding.grade for finding in findings}
    return next(grade for grade in (Grade.WEAK, Grade.UNKNOWN, Grade.GOOD) if grade in grades)


def _answer(corrections: Grade, labels: Grade) -> str:
    of_corrections = {
        Grade.GOOD: "Its corrections can teach recovery.",
        Grade.WEAK: "Its corrections will teach little.",
        Grade.UNKNOWN: "Its corrections cannot be judged.",
    }
    of_labels = {
        Grade.GOOD: "Its labels can steer the policy.",
        Grade.WEAK: "Its labels will change little.",
        Grade.UNKNOWN: "Its labels cannot be judged.",
    }
    if corrections == Grade.GOOD:
        short = "Probably."
    elif labels == Grade.GOOD:
        short = "Perhaps."  # Steady labels may still be wrong.
    elif Grade.UNKNOWN in (corrections, labels):
        short = "It is too early to tell."
    else:
        short = "Probably not."
    return f"{short} {of_corrections[corrections]} {of_labels[labels]}"


def _graded(good: bool) -> Grade:
    return Grade.GOOD if good else Grade.WEAK


def _learnt(offline: OfflineEvaluation | None) -> Finding:
    question = "Has the policy learnt more than to hold still?"
    if offline is None:
        return Finding(question, Grade.UNKNOWN, _NOT_EVALUATED)
    return Finding(
        question,
        _graded(offline.error < offline.hold_still_error),
        f"Its offline error is {offline.error:.3f}, against {offline.hold_still_error:.3f} for holding still.",
        "Collect more demonstrations, or train the base for longer, before any rollout.",
    )


def _corrections(figures: Figures) -> Finding:
    question = "Were there enough takeovers, and were they long enough?"
    corrections = figures.corrections
    more = "Collect rollouts in which you take over after a setback, and go on until it is made good."
    if not corrections:
        return Finding(question, Grade.WEAK, "No correction was trained on.", more)
    short = sum(each.handed_back and each.seconds < SHORTEST_CORRECTION_S for each in corrections)
    evidence = (
        f"Corrections trained on: {len(corrections)}, with a median of {median(c.seconds for c in corrections):.1f} s; "
        f"{short} handed back within {SHORTEST_CORRECTION_S:g} s. At least {FEWEST_CORRECTIONS} longer ones are needed."
    )
    if short > MOST_SHORT_CORRECTIONS * len(corrections):
        longer = "Collect rollouts with longer takeovers: hand back only when the setback is made good."
        return Finding(question, Grade.WEAK, evidence, longer)
    return Finding(question, _graded(len(corrections) - short >= FEWEST_CORRECTIONS), evidence, more)


def _correction_share(share: float | None) -> Finding:
    question = "Do the corrections count in training?"
    if share is None:
        return Finding(question, Grade.UNKNOWN, "The release that trained this actor did not record their share.")
    return Finding(
        question,
        _graded(share >= LEAST_CORRECTION_SHARE),
        f"They are {share:.0%} of a batch; {LEAST_CORRECTION_SHARE:.0%} or more is needed.",
        "Give corrections more of each batch, with `--set data_use=by_source` and a lower demonstration_share.",
    )


def _spread(offline: OfflineEvaluation | None) -> Finding:
    question = "Does the policy try different things?"
    if offline is None or not offline.hold_still_error:
        return Finding(question, Grade.UNKNOWN, _NOT_EVALUATED)
    spread = offline.spread / offline.hold_still_error
    return Finding(
        question,
        _graded(spread >= LEAST_SPREAD),
        f"Another noise moves a chunk of {offline.policy_id} by {spread:.1%} of the motion in it; "
        f"labels need {LEAST_SPREAD:.0%} or more to choose between.",
        "Do not rely on rollouts without takeovers: this policy varies too little for labels to find a better way.",
    )


def _steadiness(figures: Figures) -> Finding:
    question = "Are the labels steady?"
    if figures.neighbour_agreement is None:
        return Finding(question, Grade.UNKNOWN, "No chunk of its rollouts has a label.")
    agreements = [figures.neighbour_agreement]
    evidence = f"Neighbouring chunks agree by {figures.neighbour_agreement:.2f}"
    if figures.round_agreement is not None:
        agreements.append(figures.round_agreement)
        evidence += f", and this round's critics with the last round's by {figures.round_agreement:.2f}"
    return Finding(
        question,
        _graded(min(agreements) >= LEAST_AGREEMENT),
        f"{evidence}, where 0 is chance and 1 is always; {LEAST_AGREEMENT:g} or more is needed.",
        "Collect more rollouts, with both successes and failures, so that the critics are less noisy.",
    )


def _condition(figures: Figures) -> Finding:
    question = "Does the condition change what the policy does?"
    offline = figures.offline
    if not figures.conditioned:
        return Finding(question, Grade.WEAK, "It was trained without one.", "To use labels, train with `conditioned`.")
    if offline is None or offline.condition_shift is None or not offline.hold_still_error:
        return Finding(question, Grade.UNKNOWN, _NOT_EVALUATED)
    shift = offline.condition_shift / offline.hold_still_error
    spread = offline.spread / offline.hold_still_error
    # Against a spread of nearly nothing, any shift would look large.
    needed = LEAST_SHIFT * max(spread, LEAST_SPREAD)
    return Finding(
        question,
        _graded(shift >= needed),
        f"It moves a chunk by {shift:.1%} of the motion in it; beside noise of {spread:.1%}, {needed:.1%} is needed.",
        "Let the condition act: use a preset whose decoder takes it, such as compact, and a higher `guidance`.",
    )
