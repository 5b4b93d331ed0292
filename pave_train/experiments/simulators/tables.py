"""A benchmark's trial sheet, and its table beside the paper's."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from pathlib import Path

from pave_core.evidence.rates import grouped, rate_of
from pave_core.evidence.trials import TrialRow, write_trials
from pave_core.io.files import atomic, write_text
from pave_core.seeds import Split
from pave_train.experiments.simulators.design import PaperTable
from pave_train.experiments.simulators.published import AVERAGE, TABLES
from pave_train.experiments.study.design import Job, jobs_of
from pave_train.experiments.study.folder import StudyFolder
from pave_train.experiments.study.markdown import markdown_table, provenance, spread


def write_table(folder: StudyFolder, benchmark: PaperTable) -> Path:
    """Write the results of the finished jobs, and return the path of `results-TABLE/README.md`.

    A method's training seed counts only once all its groups are done.
    """
    jobs = jobs_of(benchmark)
    paper = TABLES[benchmark.table]
    done = {job: found for job in jobs if (found := folder.findings(job))}
    whole = [job for job in done if all(Job(group, job.seed, job.method) in done for group in benchmark.pools)]
    trials = [trial for job in whole for trial in done[job].trials.get("methods", ())]
    lines = [
        f"# Table {benchmark.table}: {paper.title}",
        f"Success in percent: the mean over training seeds, ± their standard deviation. {provenance(done.values())}",
    ]
    unlike = departures(benchmark)
    if unlike:
        lines.append(f"**Not the paper's protocol:** {'; '.join(unlike)}.")
    missing = folder.missing()
    if missing:
        lines.append(f"**Unfinished.** These jobs are missing: {', '.join(missing)}.")
    lines.append(rates_table(benchmark, trials))
    return write_results(folder.path / f"results-{benchmark.name}", lines, trials)


def write_results(results: Path, paragraphs: Sequence[str], trials: Sequence[TrialRow]) -> Path:
    """Write a folder with a Markdown page and the CSV of its trials, and return the page's path."""
    lines = list(paragraphs)
    with atomic(results) as partial:
        if trials:
            write_trials(partial / "trials.csv", (trial.cells() for trial in trials))
            lines.append("`pave stats trials.csv` gives the success again, with intervals and paired differences.")
        write_text(partial / "README.md", "\n\n".join(lines) + "\n")
    return results / "README.md"


def rates_table(benchmark: PaperTable, trials: Sequence[TrialRow]) -> str:
    """Format success rates as a Markdown table, with this run's rows above the paper's.

    The average is each seed's mean of the columns, and is given only for a seed that has them all.
    """
    paper = TABLES[benchmark.table]
    columns = list(dict.fromkeys([*paper.columns, *(trial.task for trial in trials)]))
    rows = []
    for method, own in grouped(trials, lambda trial: trial.method).items():
        seeds = [
            {column: rate_of(cell).rate for column, cell in grouped(each, lambda trial: trial.task).items()}
            for each in grouped(own, lambda trial: trial.seed).values()
        ]
        for rates in seeds:
            parts = set(paper.columns) - {AVERAGE}
            if rates.keys() >= parts:
                rates[AVERAGE] = statistics.fmean(rates[column] for column in parts)
        cells = [spread([rates.get(column) for rates in seeds], 1) for column in columns]
        rows.append([method, str(len(seeds)), str(len(own) // len(seeds)), *cells])
    for method, figures in paper.rows.items():
        rows.append([f"{method}, in the paper", "5", "", *(f"{mean:.1f} ± {sd:.1f}" for mean, sd in figures)])
    table = markdown_table(("Policy", "Seeds", "Trials a seed", *columns), rows)
    return table + simulator_faults(trials)


def simulator_faults(trials: Sequence[TrialRow]) -> str:
    """Return a paragraph that counts the trials in which the simulator failed, or an empty string if there are none."""
    faults = sum(trial.reason.startswith("the simulator") for trial in trials)
    return f"\n\nIn {faults} trials the simulator failed twice. They count as failures." if faults else ""


def departures(benchmark: PaperTable, training: bool = True) -> list[str]:
    """List how a benchmark's file departs from the paper's protocol, in its trials and, if asked, in its training."""
    paper = TABLES[benchmark.table]
    preset = benchmark.settings(0)
    sizes = {
        "trials a task": (benchmark.trials, paper.trials),
        "suites" if benchmark.table < 3 else "tasks": (sum(map(len, benchmark.groups.values())), paper.suites),
    }
    if training:
        sizes |= {
            "seeds": (len(benchmark.seeds), 5),
            "rounds": (benchmark.rounds, 3),
            "rollouts a round": (benchmark.rollouts, 96),
            "base updates": (preset.base.steps, 60_000),
            "updates a round": (preset.retrain.steps, 30_000),
        }
    others = {
        f"the preset {preset.name}": training and preset.name != "table7",
        "validation starts": benchmark.layouts == Split.VALIDATION,
        "only some tasks": benchmark.only != ("*",) or benchmark.skip_trials,
        f"a step limit of {benchmark.step_limit}": benchmark.step_limit,
    }
    counted = [f"{name} {ours} instead of {theirs}" for name, (ours, theirs) in sizes.items() if ours != theirs]
    return [text for text, applies in others.items() if applies] + counted
