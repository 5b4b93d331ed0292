"""The trial sheet and the page of a run on Meta-World."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from pathlib import Path

from pave_core.evidence.rates import grouped, rate_of
from pave_core.evidence.trials import TrialRow
from pave_train.benchmarks.design import MetaWorld
from pave_train.benchmarks.tables import simulator_faults, write_results
from pave_train.study.design import jobs_of
from pave_train.study.folder import StudyFolder
from pave_train.study.markdown import markdown_table, provenance, spread


def write_page(folder: StudyFolder, benchmark: MetaWorld) -> Path:
    """Write the results of the finished jobs. Returns `results-NAME/README.md`."""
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
    if missing := folder.missing():
        paragraphs.append(f"**Unfinished.** These jobs are missing: {', '.join(missing)}.")
    paragraphs.append(success_table(benchmark.tasks, trials))
    return write_results(folder.path / f"results-{benchmark.name}", paragraphs, trials)


def success_table(tasks: Sequence[str], trials: Sequence[TrialRow]) -> str:
    """Give a row for each method. A seed counts in the last column only if it has every task."""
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
