"""`report.html`, which needs no other file, and `summary.json`."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import jinja2

from pave_console.protocol.plan import PLAN
from pave_core.errors import noting
from pave_core.evidence.comparison import Comparison, compare
from pave_core.evidence.trials import read_trials
from pave_core.files import Model, Stored, atomic, read_json, write_json
from pave_core.progress import console
from pave_core.seeds import Split
from pave_core.tables import printable
from pave_train.data.dataset import Episode, open_dataset
from pave_train.experiments.offline.record import figure, read_offline
from pave_train.experiments.outlook.figures import round_figures
from pave_train.experiments.outlook.verdict import outlook
from pave_train.report import recordings
from pave_train.report.charts import calibration_chart, loss_chart, success_chart, wilson_percent
from pave_train.report.evaluations import planned_evaluation
from pave_train.report.labels import audit_labels, positive_percent
from pave_train.report.offline import chunk_plot
from pave_train.results import LABEL_RECORD, ActorRecord, Checks, Count, Evaluation, LabelRecord, read_actor_record
from pave_train.workspace import Round, Workspace


class RoundSummary(Model):
    """One evaluated round."""

    round: int
    successes: int
    trials: int
    policy_id: str


class Summary(Stored):
    """`summary.json`."""

    split: Split
    rounds: tuple[RoundSummary, ...]
    recovery: tuple[RoundSummary, ...] = ()
    """The same of the trials with a mishap in each."""
    checks: Checks | None


@dataclass(frozen=True)
class _Results:
    actor: ActorRecord
    evaluation: Evaluation | None
    recovery: Evaluation | None
    """The trials with a mishap in each."""
    checks: Checks | None


def _read(folder: Round, split: Split) -> _Results:
    """A round's results, less those that belong to an actor which has since been replaced."""
    actor = read_actor_record(folder.actor)
    checks = read_json(Checks, folder.checks) if folder.checks.is_file() else None
    return _Results(
        actor=actor,
        evaluation=folder.stored_trials(split),
        recovery=folder.stored_trials(split, mishap=True),
        checks=checks if checks and (checks.policy_id, checks.split) == (actor.policy_id, split) else None,
    )


def _summaries(evaluations: Mapping[int, Evaluation]) -> tuple[RoundSummary, ...]:
    return tuple(
        RoundSummary(round=number, successes=each.successes.hits, trials=len(each.trials), policy_id=each.policy_id)
        for number, each in evaluations.items()
    )


def _successes(evaluations: Mapping[int, Evaluation]) -> dict[int, Count]:
    return {number: evaluation.successes for number, evaluation in evaluations.items()}


def _against_earlier(
    workspace: Workspace, split: Split, evaluated: Iterable[int], mishap: bool = False
) -> dict[int, list[Comparison]]:
    """Each round against the base, and against the round before if that is another."""
    sheets = {number: workspace.round(number).trials_file(split, mishap).with_suffix(".csv") for number in evaluated}
    trials = {number: read_trials([sheet]) for number, sheet in sheets.items() if sheet.is_file()}
    numbers = list(trials)
    return {
        number: [found for other in sorted({numbers[0], before}) if (found := compare(trials[number], trials[other]))]
        for before, number in pairwise(numbers)
    }


def _films(folders: Sequence[Round]) -> dict[int, str]:
    """The last round's film, after the first round's if both have one that is of their present actor."""

    def is_current(folder: Round) -> bool:
        return folder.film.is_file() and folder.film.stat().st_mtime >= folder.actor.stat().st_mtime

    if not is_current(folders[-1]):
        return {}
    ends = folders[0], folders[-1]
    return {folder.number: _uri("image/gif", folder.film.read_bytes()) for folder in ends if is_current(folder)}


def _uri(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _svg_uri(svg: bytes) -> str:
    return _uri("image/svg+xml", svg)


def _readable(episodes: Iterable[Episode], faults: list[str]) -> list[Episode]:
    found = []
    for episode in episodes:
        with noting(faults):
            _ = episode.facts  # An episode's file is read only now.
            found.append(episode)
    return found


def write_report(workspace: Workspace, split: Split = Split.EVALUATION) -> Path:
    """Write both files from what the rounds have stored. Returns the page."""
    last = workspace.latest()
    rounds = {folder.number: _read(folder, split) for folder in workspace.rounds()}
    evaluations = {number: results.evaluation for number, results in rounds.items() if results.evaluation}
    recoveries = {number: results.recovery for number, results in rounds.items() if results.recovery}
    checks = rounds[last.number].checks
    summary = Summary(split=split, rounds=_summaries(evaluations), recovery=_summaries(recoveries), checks=checks)
    write_json(workspace.path / "summary.json", summary)

    unreadable: list[str] = []
    dataset = open_dataset(workspace.dataset)
    episodes = _readable(dataset, unreadable)
    labels, audits, planned, comparisons, recovery_comparisons, offline = {}, {}, [], {}, {}, {}
    for folder in workspace.labelled_rounds():
        with noting(unreadable):
            record = labels[folder.number] = read_json(LabelRecord, folder.labels / LABEL_RECORD)
            audits[folder.number] = audit_labels(folder.labels, record.preset, episodes, [*dataset.profile.cameras])
    for plan in sorted(workspace.evaluations.glob(f"*/{PLAN}")):
        with noting(unreadable):
            planned.append(planned_evaluation(plan.parent, {r.actor.policy_id: n for n, r in rounds.items()}))
    with noting(unreadable):
        comparisons = _against_earlier(workspace, split, evaluations)
    with noting(unreadable):
        recovery_comparisons = _against_earlier(workspace, split, recoveries, mishap=True)
    for folder in workspace.rounds():
        with noting(unreadable):
            if found := read_offline(folder):
                offline[folder.number] = found
    prospects = None
    with noting(unreadable):
        prospects = outlook(round_figures(workspace, last.number, episodes, dataset.profile.rate_hz))
    plot = None
    if offline:
        with noting(unreadable):
            plot = chunk_plot(offline[max(offline)], episodes, dataset.profile.rate_hz)
    trial_chart = success_chart(_successes(evaluations), _successes(recoveries)) if evaluations or recoveries else None
    curves = {number: audit.calibration for number, audit in audits.items() if len(audit.calibration)}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("report.html").render(
        name=workspace.path.resolve().name,
        split=split,
        rounds=rounds,
        last=rounds[last.number],
        parents={"": "", **{results.actor.digest: results.actor.policy_id for results in rounds.values()}},
        comparisons=comparisons,
        recoveries=recoveries,
        recovery_comparisons=recovery_comparisons,
        outlook=prospects,
        offline=offline,
        chunk_plot=plot,
        figure=figure,
        unreadable=list(dict.fromkeys(unreadable)),
        labels=labels,
        planned=planned,
        chart=lambda counts: _svg_uri(success_chart(counts)),
        checks=checks,
        inventory=recordings.inventory(episodes),
        failures=recordings.failures(episodes),
        stops=recordings.stops(episodes),
        latencies=recordings.latencies(episodes),
        audits=audits,
        positive_percent=positive_percent,
        uri=_uri,
        calibration_chart=_svg_uri(calibration_chart(curves)) if curves else "",
        wilson=wilson_percent,
        success_chart=_svg_uri(trial_chart) if trial_chart else "",
        loss_chart=_svg_uri(loss_chart({number: r.actor.log for number, r in rounds.items()})),
        films=_films(workspace.rounds()),
    )
    with atomic(path := workspace.path / "report.html") as partial:
        partial.write_text(page, encoding="utf-8")
    for fault in dict.fromkeys(unreadable):
        console.print(printable(f"left out: {fault}"))
    return path
