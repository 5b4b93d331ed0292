"""Writing a workspace's self-contained `report.html`, and its `summary.json`."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import jinja2

from pave_core.errors import noting
from pave_core.evidence.comparison import Comparison
from pave_core.io.files import Model, Stored, read_json, write_json, write_text
from pave_core.io.progress import console
from pave_core.io.tables import printable
from pave_core.seeds import Split
from pave_train.evaluation.offline.record import figure
from pave_train.evaluation.outlook.figures import round_figures
from pave_train.evaluation.outlook.verdict import outlook
from pave_train.report import charts, freshness, recordings
from pave_train.report.decision import decide
from pave_train.report.evidence import in_words, twin_contest
from pave_train.report.labels import audit_labels, positive_percent
from pave_train.report.offline import chunk_plot
from pave_train.report.recordings import Recordings, read_recordings
from pave_train.report.rounds import RoundResults, read_or_note, read_rounds, round_name, with_round_names
from pave_train.report.situation import read_planned, situation_of
from pave_train.workspace.folders import Workspace
from pave_train.workspace.results import LABEL_RECORD, Checks, Evaluation, LabelRecord

Rounds = Mapping[int, RoundResults]
Values = dict[str, Any]
"""The values that some sections of the template show, by the template's names for them."""


class RoundSummary(Model):
    """One evaluated round."""

    round: int
    successes: int
    trials: int
    policy_id: str


class Summary(Stored):
    """The contents of `summary.json`."""

    split: Split
    rounds: tuple[RoundSummary, ...]
    recovery: tuple[RoundSummary, ...] = ()
    """The rounds' results in the trials with a mishap in each."""
    checks: Checks | None


def write_report(workspace: Workspace, split: Split = Split.EVALUATION, against: int | None = None) -> Path:
    """Write `report.html` and `summary.json` from what the rounds have stored, and return the page's path.

    Args:
        workspace: The workspace to report on, which must have a trained actor.
        split: The layouts whose trials on the twin are shown.
        against: The round in use. By default it is the one that `pave promote` has put to use on this computer.
    """
    last_number = workspace.latest().number
    faults: list[str] = []
    rounds = read_rounds(workspace, split, faults)
    last = rounds.get(last_number)
    recorded = read_or_note(faults, lambda: read_recordings(workspace.dataset, faults))
    labels = _read_label_records(workspace, faults)
    evaluations = read_planned(workspace, rounds, faults)
    situation = situation_of(workspace, split, rounds, evaluations, against, faults)
    values: Values = {
        "name": workspace.path.resolve().name,
        "made": datetime.now().astimezone(),
        "split": split,
        "rounds": rounds,
        "last": last,
        "labels": labels,
        "planned": evaluations.readable,
        "decision": decide(situation),
        **_freshness(workspace, split, rounds, labels, recorded, faults),
        **_trial_sections(rounds),
        **_training_sections(rounds, last),
        **_dataset_sections(workspace, rounds, labels, recorded, faults),
    }
    unreadable = list(dict.fromkeys(faults))
    path = workspace.path / "report.html"
    write_json(workspace.path / "summary.json", _summary(split, rounds, last))
    write_text(path, _template(rounds).render(values, unreadable=unreadable))
    for fault in unreadable:
        console.print(printable(f"left out: {fault}"))
    return path


def _evaluations(rounds: Rounds, mishap: bool) -> dict[int, Evaluation]:
    found = {number: each.recovery if mishap else each.evaluation for number, each in rounds.items()}
    return {number: evaluation for number, evaluation in found.items() if evaluation}


def _summary(split: Split, rounds: Rounds, last: RoundResults | None) -> Summary:
    def rows(mishap: bool) -> tuple[RoundSummary, ...]:
        return tuple(
            RoundSummary(round=number, successes=each.successes.hits, trials=len(each.trials), policy_id=each.policy_id)
            for number, each in _evaluations(rounds, mishap).items()
        )

    return Summary(split=split, rounds=rows(False), recovery=rows(True), checks=last.checks if last else None)


def _read_label_records(workspace: Workspace, faults: list[str]) -> dict[int, LabelRecord]:
    labels = {}
    for folder in workspace.labelled_rounds():
        with noting(faults):
            labels[folder.number] = read_json(LabelRecord, folder.labels / LABEL_RECORD)
    return labels


def _freshness(
    workspace: Workspace,
    split: Split,
    rounds: Rounds,
    labels: Mapping[int, LabelRecord],
    recorded: Recordings | None,
    faults: list[str],
) -> Values:
    actors = freshness.outdated_actors(workspace, rounds, recorded, faults)
    outdated = list(actors.values())
    if recorded:
        # The command that trains an actor again makes its labels again too.
        others = {number: record for number, record in labels.items() if number not in actors}
        outdated += freshness.outdated_labels(workspace, others, recorded)
        outdated += freshness.untrained_round(workspace, recorded)
        outdated += freshness.unconverted_bags(workspace, recorded, faults)
    for results in rounds.values():
        outdated += freshness.outdated_results(workspace, results, split, faults)
    return {"outdated": outdated, "outdated_actors": actors}


def _trial_sections(rounds: Rounds) -> Values:
    successes = {number: each.successes for number, each in _evaluations(rounds, mishap=False).items()}
    recoveries = {number: each.successes for number, each in _evaluations(rounds, mishap=True).items()}
    return {
        "success_chart": charts.success_chart(successes, recoveries) if successes or recoveries else None,
        "recoveries": recoveries,
        "comparisons": _against_earlier([rounds[number] for number in successes], mishap=False),
        "recovery_comparisons": _against_earlier([rounds[number] for number in recoveries], mishap=True),
    }


def _against_earlier(tried: Sequence[RoundResults], mishap: bool) -> list[tuple[str, Comparison]]:
    """Compare each round with the first, and with the round before if that is another."""
    found = []
    for before, results in pairwise(tried):
        baselines = [before] if before is tried[0] else [tried[0], before]
        contests = (twin_contest(results, baseline, mishap) for baseline in baselines)
        found += [(results.name, contest.comparison) for contest in contests if contest]
    return found


def _training_sections(rounds: Rounds, last: RoundResults | None) -> Values:
    # The last round's film is shown after the first round's, which says nothing by itself.
    ends = [rounds[min(rounds)], last] if last and last.film else []
    logs = {number: each.actor.log for number, each in rounds.items()}
    return {
        "films": {each.name: each.film for each in ends if each.film},
        "offline": {each.name: each.offline for each in rounds.values() if each.offline},
        "parents": {"": "", **{each.actor.digest: each.name for each in rounds.values()}},
        "loss_chart": charts.loss_chart(logs) if logs else None,
    }


def _dataset_sections(
    workspace: Workspace,
    rounds: Rounds,
    labels: Mapping[int, LabelRecord],
    recorded: Recordings | None,
    faults: list[str],
) -> Values:
    """Prepare the sections that need the episodes. They are left out if the dataset cannot be opened."""
    values: Values = {"recorded": recorded, "outlook": None, "chunk_plot": None, "audits": {}, "calibration": None}
    if recorded is None:
        return values
    episodes = recorded.episodes
    rate_hz = recorded.profile.rate_hz
    last_number = workspace.latest().number
    if last_number in rounds:
        values["outlook"] = outlook(round_figures(workspace, last_number, episodes, rate_hz, faults))
    offline = [each.offline for each in rounds.values() if each.offline]
    if offline:
        values["chunk_plot"] = read_or_note(faults, lambda: chunk_plot(offline[-1], episodes, rate_hz))
    audits = {}
    for number, record in labels.items():
        with noting(faults):
            folder = workspace.round(number).labels
            audits[number] = audit_labels(folder, record.preset, episodes, [*recorded.profile.cameras])
    curves = {number: audit.calibration for number, audit in audits.items() if len(audit.calibration)}
    return values | {
        "audits": audits,
        "calibration": charts.calibration_chart(curves) if curves else None,
        "inventory": recordings.inventory(episodes),
        "failures": recordings.failures(episodes),
        "stops": recordings.stops(episodes),
        "latencies": recordings.latencies(episodes),
    }


def _uri(data: bytes, media_type: str = "image/svg+xml") -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _template(rounds: Rounds) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "figure": figure,
        "in_words": in_words,
        "positive_percent": positive_percent,
        "round_name": round_name,
        "success_chart": charts.success_chart,
        "uri": _uri,
        "wilson": charts.wilson_percent,
        "with_round_names": lambda text: with_round_names(text, rounds),
    }
    return environment.get_template("report.html")
