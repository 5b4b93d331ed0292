"""`report.html`, which needs no other file, and `summary.json`."""

from __future__ import annotations

import base64
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import jinja2

from pave_core.episode import Outcome
from pave_core.files import Model, Stored, atomic, read_json, write_json
from pave_core.seeds import Split
from pave_train.data.dataset import open_dataset
from pave_train.report.charts import loss_chart, success_chart, wilson_percent
from pave_train.results import LABEL_RECORD, ActorRecord, Checks, Evaluation, LabelRecord, read_actor_record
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
    checks: Checks | None


@dataclass(frozen=True)
class _Results:
    actor: ActorRecord
    labels: LabelRecord | None
    evaluation: Evaluation | None
    checks: Checks | None


def _read(folder: Round, split: Split) -> _Results:
    """A round's results, less those that belong to an actor which has since been replaced."""
    actor = read_actor_record(folder.actor)
    trials, labels = folder.trials / f"{split}.json", folder.labels / LABEL_RECORD
    evaluation = read_json(Evaluation, trials) if trials.is_file() else None
    checks = read_json(Checks, folder.checks) if folder.checks.is_file() else None
    return _Results(
        actor,
        read_json(LabelRecord, labels) if labels.is_file() else None,
        evaluation if evaluation and evaluation.policy_id == actor.policy_id else None,
        checks if checks and (checks.policy_id, checks.split) == (actor.policy_id, split) else None,
    )


def _inventory(workspace: Workspace) -> dict[tuple[int, str], Counter[str]]:
    rows: dict[tuple[int, str], Counter[str]] = {}
    for episode in open_dataset(workspace.dataset):
        rows.setdefault((episode.facts.round, str(episode.facts.kind)), Counter()).update(
            episodes=1,
            frames=len(episode),
            invalid=int((~episode.valid).sum()),
            succeeded=int(episode.facts.outcome == Outcome.SUCCESS),
            rescued=int(episode.rescued),
            stopped=int(episode.stopped),
        )
    return dict(sorted(rows.items()))


def _uri(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def write_report(workspace: Workspace, split: Split = Split.EVALUATION) -> Path:
    """Write both files from what the rounds have stored. Returns the page."""
    last = workspace.latest()
    rounds = {folder.number: _read(folder, split) for folder in workspace.rounds()}
    evaluations = {number: results.evaluation for number, results in rounds.items() if results.evaluation}
    successes = {number: evaluation.successes for number, evaluation in evaluations.items()}
    checks = rounds[last.number].checks
    summaries = tuple(
        RoundSummary(round=number, successes=count.hits, trials=count.trials, policy_id=evaluations[number].policy_id)
        for number, count in successes.items()
    )
    write_json(workspace.path / "summary.json", Summary(split=split, rounds=summaries, checks=checks))

    film_is_current = last.film.is_file() and last.film.stat().st_mtime >= last.actor.stat().st_mtime
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("report.html").render(
        name=workspace.path.resolve().name,
        split=split,
        rounds=rounds,
        last=rounds[last.number],
        parents={"", *(results.actor.digest for results in rounds.values())},
        checks=checks,
        inventory=_inventory(workspace),
        wilson=wilson_percent,
        success_chart=_uri("image/svg+xml", success_chart(successes)) if successes else "",
        loss_chart=_uri("image/svg+xml", loss_chart({number: r.actor.log for number, r in rounds.items()})),
        film=_uri("image/gif", last.film.read_bytes()) if film_is_current else "",
    )
    with atomic(path := workspace.path / "report.html") as partial:
        partial.write_text(page, encoding="utf-8")
    return path
