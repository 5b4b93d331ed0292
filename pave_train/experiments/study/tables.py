"""A study's trial sheets, tables and plots, from the jobs that are done."""

from __future__ import annotations

from pathlib import Path

from pave_core.evidence.comparison import Interval, compare
from pave_core.evidence.rates import grouped, summarise
from pave_core.evidence.trials import TrialRow, write_trials
from pave_core.io.files import atomic, write_text
from pave_train.experiments.study.design import Job, jobs_of
from pave_train.experiments.study.folder import Findings, StudyFolder
from pave_train.experiments.study.markdown import markdown_table, provenance, spread
from pave_train.experiments.study.study import Study
from pave_train.experiments.study.throughput import compare_throughput, successes_an_hour
from pave_train.report.charts import seeds_chart

_TITLES = {
    "rounds": "Success by round",
    "rounds-recovery": "Recovery by round, with a mishap in every trial",
    "methods": "Methods on the last pool",
    "methods-recovery": "Recovery of the methods, with a mishap in every trial",
    "conditions": "The last actor under each condition",
    "variations": "The last actor under held-out variations",
}


def write_tables(folder: StudyFolder, study: Study) -> Path:
    """Write the results of the finished jobs, and return the path of `results/README.md`.

    That folder is small and self-contained.
    """
    done = {job: found for job in jobs_of(study) if (found := folder.findings(job))}
    rounds = (
        f"Rounds: {study.rounds}, of {study.rollouts} rollouts, of which {study.mishap_share:.0%} have a mishap and "
        f"{study.assisted_share:.0%} are assisted."
    )
    lines = [
        "# Study",
        f"Preset {study.preset}, with {', '.join(study.changes) or 'no change'}. The look is {study.look}. "
        f"Demonstrations: {study.demonstrations}, {study.demonstrator}. {rounds if study.rounds else 'No rounds.'}",
        f"Each training seed has the same {study.trials} {study.layouts} layouts, without takeovers, under the "
        f"execution {study.execution}.",
        f"{provenance(done.values())} Rates are in percent, ± the seeds' standard deviation. Differences are from "
        "each table's first row, with 95% intervals, and unresolved if either holds zero. Successes an hour count "
        "the time of failures too, and none for laying the table.",
    ]
    missing = folder.missing()
    if missing:
        lines.append(f"**Unfinished.** These jobs are missing: {', '.join(missing)}.")
    results = folder.path / "results"
    with atomic(results) as partial:
        for table, title in _TITLES.items():
            trials = [trial for found in done.values() for trial in found.trials.get(table, ())]
            if trials:
                write_trials(partial / f"{table}.csv", (trial.cells() for trial in trials))
                by_task = {
                    task: grouped(own, lambda t: t.method) for task, own in grouped(trials, lambda t: t.task).items()
                }
                summaries = {task: list(map(summarise, own.values())) for task, own in by_task.items()}
                (partial / f"{table}.svg").write_bytes(seeds_chart(summaries, joined=table.startswith("rounds")))
                lines += [f"## {title}", f"![{title}]({table}.svg)", _rates(by_task), f"`pave stats {table}.csv`"]
                lines.append(_throughputs(by_task))
        write_text(partial / "README.md", "\n\n".join([*lines, *_critics(done)]) + "\n")
    return results / "README.md"


def _interval(ends: Interval | None) -> str:
    return "{:+.1f} to {:+.1f}".format(*ends) if ends else ""


def _rates(by_task: dict[str, dict[str, list[TrialRow]]]) -> str:
    rows = []
    for task, methods in by_task.items():
        first = next(iter(methods.values()))
        for method, trials in methods.items():
            rates = [seed.rate for seed in summarise(trials).seeds.values()]
            row = [task, method, ", ".join(f"{rate:.1f}" for rate in rates), spread(rates, 1)]
            if trials is not first and (found := compare(trials, first)):
                row += [
                    f"{found.difference:+.1f}",
                    *map(_interval, (found.interval, found.seed_interval)),
                    found.verdict,
                ]
            rows.append(row)
    return markdown_table(
        ("Task", "Policy", "Each seed", "Mean", "Difference", "Over trials", "Over seeds", "Verdict"), rows
    )


def _throughputs(by_task: dict[str, dict[str, list[TrialRow]]]) -> str:
    rows = []
    for task, methods in by_task.items():
        first = next(iter(methods.values()))
        for method, trials in methods.items():
            by_seed = grouped(trials, lambda trial: trial.seed)
            rates = [successes_an_hour(by_seed[seed]) for seed in summarise(trials).seeds]
            row = [task, method, ", ".join(f"{rate:.1f}" for rate in rates), spread(rates, 1)]
            found = None if trials is first else compare_throughput(trials, first)
            if found is not None:
                percent = "" if found.percent is None else f" ({found.percent:+.1f}%)"
                row.append(f"{found.difference:+.1f}{percent}")
                row += [_interval(found.interval), _interval(found.seed_interval), found.verdict]
            rows.append(row)
    titles = ("Task", "Successes an hour", "Each seed", "Mean", "Difference", "Over trials", "Over seeds", "Verdict")
    return markdown_table(titles, rows)


def _critics(done: dict[Job, Findings]) -> list[str]:
    diagnostics = list[list[str]]()
    errors = list[list[str]]()
    mistakes = list[list[str]]()
    for task in dict.fromkeys(job.task for job in done):
        seeds = [found for job, found in done.items() if job.task == task and found.return_errors]
        for name in dict.fromkeys(name for found in seeds for name in found.diagnostics):
            own = [found.diagnostics[name] for found in seeds if name in found.diagnostics]
            columns = ([getattr(each, key) for each in own] for key in ("mae", "cross_entropy", "rce"))
            overlap = [found.jaccard.get(name) for found in seeds]
            diagnostics.append([task, name, *(spread(column, 3) for column in (*columns, overlap))])
        for name in seeds[0].return_errors if seeds else ():
            maes, rmses = zip(*((f.return_errors[name].mae, f.return_errors[name].rmse) for f in seeds), strict=True)
            errors.append([task, name, spread(maes, 3), spread(rmses, 3)])
        for name in seeds[0].mistakes if seeds else ():
            counts = [found.mistakes[name] for found in seeds]
            mistakes.append([task, name, spread([100 * c.hits / c.trials for c in counts if c.trials], 1)])
    tables = (
        (
            ("Task", "Critics, on rollouts that none was fitted on", "MAE", "Cross-entropy", "RCE", "Jaccard"),
            diagnostics,
        ),
        (("Task", "Predicting the return, out of fold", "MAE", "RMSE"), errors),
        (("Task", "Planted mistake", "Ranked below the clean chunk"), mistakes),
    )
    return (["## The last critics"] if errors else []) + [
        markdown_table(titles, rows) for titles, rows in tables if rows
    ]
