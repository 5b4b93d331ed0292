"""The trial sheet and the page of a run on Meta-World."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from pathlib import Path

from pave_core.episode import Source
from pave_core.evidence.rates import grouped, rate_of
from pave_core.evidence.trials import TrialRow
from pave_train.data.dataset import open_dataset
from pave_train.experiments.simulators.design import MetaWorld, OperatorTime
from pave_train.experiments.simulators.metaworld.act import read_act_record
from pave_train.experiments.simulators.metaworld.operator_time import demonstrations_in, operator_seconds, rollouts_of
from pave_train.experiments.simulators.tables import simulator_faults, write_results
from pave_train.experiments.study.design import Job, jobs_of
from pave_train.experiments.study.folder import StudyFolder
from pave_train.experiments.study.markdown import markdown_table, provenance, spread
from pave_train.workspace.results import read_actor_record


def write_page(folder: StudyFolder, benchmark: MetaWorld) -> Path:
    """Write the results of the finished jobs, and return the path of `results-NAME/README.md`."""
    done = {job: found for job in jobs_of(benchmark) if (found := folder.findings(job))}
    trials = [trial for found in done.values() for trial in found.trials.get("methods", ())]
    paragraphs = [
        "# Meta-World",
        f"Success in percent on {benchmark.trials} {benchmark.layouts} starts of each task: the mean over training "
        f"seeds, ± their standard deviation. Each policy has the preset `{benchmark.preset}`, and starts from "
        f"{benchmark.demonstrations} demonstrations of its task. {provenance(done.values())}",
    ]
    if benchmark.changes:
        paragraphs.append(f"The preset is changed: {', '.join(f'`{change}`' for change in benchmark.changes)}.")
    if benchmark.step_limit:
        paragraphs.append(f"**The step limit is {benchmark.step_limit}**, and not Meta-World's own.")
    missing = folder.missing()
    if missing:
        paragraphs.append(f"**Unfinished.** These jobs are missing: {', '.join(missing)}.")
    paragraphs.append(success_table(benchmark.tasks, trials))
    pools = [job for job in done if job.seed is not None and not job.method]
    if pools:
        paragraphs += ["## Training", _training_table(folder, benchmark, pools)]
    if pools and benchmark.rounds and benchmark.takeovers:
        paragraphs += [
            "## The scripted operator's time",
            "For a seed, over all rounds. In brackets: the demonstrations that take as long.",
            _operator_table(folder, benchmark, pools),
        ]
    return write_results(folder.path / f"results-{benchmark.name}", paragraphs, trials)


def success_table(tasks: Sequence[str], trials: Sequence[TrialRow]) -> str:
    """Format success rates as a Markdown table, with a row for each method and a column for each task.

    A training seed counts in the last column, the mean, only if it has trials of every task.
    """
    rows = []
    for method, own in grouped(trials, lambda trial: trial.method).items():
        seeds = [
            {task: rate_of(cell).rate for task, cell in grouped(of_seed, lambda trial: trial.task).items()}
            for of_seed in grouped(own, lambda trial: trial.seed).values()
        ]
        cells = [spread([rates.get(task) for rates in seeds], 1) for task in tasks]
        means = [statistics.fmean(rates.values()) for rates in seeds if len(rates) == len(tasks)]
        rows.append([method, str(len(seeds)), *cells, spread(means, 1)])
    return markdown_table(("Policy", "Seeds", *tasks, "Mean"), rows) + simulator_faults(trials)


def _training_table(folder: StudyFolder, benchmark: MetaWorld, pools: Sequence[Job]) -> str:
    logs = [read_actor_record(folder.workspace(job).round(0).actor).log for job in pools]
    rows = [["PAVE's base", spread([log.steps[-1] for log in logs], 0), spread([log.seconds for log in logs], 0)]]
    for name in benchmark.act:
        records = [read_act_record(folder.workspace(job._replace(method=name)).path) for job in pools]
        title = f"{name}, by LeRobot {records[0].versions['lerobot']}"
        rows.append(
            [title, spread([each.updates for each in records], 0), spread([each.seconds for each in records], 0)]
        )
    return markdown_table(("Policy", "Updates", "Seconds of updates"), rows)


def _operator_table(folder: StudyFolder, benchmark: MetaWorld, pools: Sequence[Job]) -> str:
    rounds = range(1, benchmark.rounds + 1)
    rows = []
    for task in dict.fromkeys(job.task for job in pools):
        datasets = [open_dataset(folder.workspace(job).dataset) for job in pools if job.task == task]
        corrected = [
            sum(bool((episode.source == Source.CORRECTION).any()) for episode in rollouts_of(dataset, rounds))
            for dataset in datasets
        ]
        row = [task, f"{spread(corrected, 0)} of {benchmark.rounds * benchmark.rollouts}"]
        for counted in OperatorTime:
            seconds = [operator_seconds(dataset, rounds, counted) for dataset in datasets]
            row.append(f"{spread(seconds, 0)} ({spread(map(demonstrations_in, datasets, seconds), 0)})")
        rows.append(row)
    return markdown_table(("Task", "Rollouts with a takeover", *(f"Seconds {each}" for each in OperatorTime)), rows)
