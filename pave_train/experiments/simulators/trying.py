"""A policy's rollouts and trials on a benchmark. Finished episodes are kept, so a killed run can resume."""

from __future__ import annotations

import re
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

from pave_core.episode import Kind, Outcome, Platform
from pave_core.evidence.trials import TrialOutcome, TrialRow
from pave_core.io.files import Stored, key_of, locked
from pave_core.io.progress import console
from pave_core.seeds import benchmark_group, training_seeds
from pave_train.experiments.simulators.design import Benchmark, Track
from pave_train.experiments.simulators.episodes import Entrant, OperatorFactory, Plan, open_runner
from pave_train.experiments.simulators.manifest import ATTEMPTS, Start, Task, find_start, tasks_of, trials_of
from pave_train.experiments.simulators.published import column_of
from pave_train.experiments.simulators.simulator import Simulator, on_simulators
from pave_train.workspace.folders import Workspace


class _Done(Stored):
    """One finished trial, as a line of `trials/POLICY/TRACK-SPLIT/GROUP/trials.jsonl`."""

    key: str
    layout: str
    outcome: Outcome
    reason: str
    frames: int


def collect(
    benchmark: Benchmark,
    group: str,
    folder: Path,
    workspace: Workspace,
    number: int,
    runtime: str,
    watch: OperatorFactory | None = None,
) -> None:
    """Record the missing rollouts of round `number` with the previous round's bundle, on the clean track only.

    The group's tasks take turns, and the rotation continues from round to round. `folder` is the run's folder, and
    `watch` makes the operator of each rollout.
    """
    track = benchmark.clean
    count = benchmark.rollouts
    title = f"Round {number}: recording rollouts"
    tasks = tasks_of(benchmark, track, group, folder)
    jobs = []
    for i, seed in enumerate(training_seeds(number, True, count * ATTEMPTS)[::ATTEMPTS]):
        task = tasks[((number - 1) * count + i) % len(tasks)]
        bag = workspace.bags / f"round-{number}" / f"{task.name}-{seed}"
        if not bag.exists():
            jobs.append((task, seed, bag))
    if not jobs:
        console.print(f"{title}: all {count} are there")
        return
    workspace.round(number - 1).exported_policy()
    entrant = Entrant.of_bundle(benchmark, workspace.round(number - 1).bundle, runtime)
    with open_runner(benchmark.profile(), entrant) as runner:

        def roll_out(simulator: Simulator, job: tuple[Task, int, Path]) -> Outcome:
            task, seed, bag = job
            start = find_start(simulator, task, range(seed, seed + ATTEMPTS))
            plan = Plan(
                kind=Kind.ROLLOUT,
                task=task,
                start=start,
                group=benchmark_group(None, track, task.name, start.number),
                round=number,
            )
            return runner.run(simulator, plan, bag, watch).facts.outcome

        outcomes = on_simulators(benchmark, track, folder, roll_out, sorted(jobs, key=lambda job: job[2]), title)
    console.print(f"{title}: {', '.join(f'{n} {outcome}' for outcome, n in Counter(outcomes).most_common())}")


def trials_folder(folder: Path, policy_id: str) -> Path:
    """Return the folder in which a run keeps a policy's trials."""
    return folder / "trials" / re.sub(r"[^\w-]", "_", policy_id)


def evaluate(
    benchmark: Benchmark, group: str, folder: Path, entrant: Entrant, method: str, seed: int
) -> list[TrialRow]:
    """Run a policy's missing trials of a group on each of the benchmark's tracks, and return a row for every trial.

    A row's task is its column of the table. `method` and the training `seed` only label the rows.
    """
    policy_id = entrant.policy_id
    rate_hz = benchmark.profile().rate_hz
    rows = []
    for track in benchmark.tracks:
        trials = trials_of(benchmark, track, group, folder)
        home = trials_folder(folder, policy_id) / f"{track}-{benchmark.layouts}" / group
        home.mkdir(parents=True, exist_ok=True)
        with locked(home):
            results = _run_trials(benchmark, track, folder, entrant, trials, home)
        rows += [
            TrialRow(
                task=column_of(track, task.suite, task.perturbation),
                method=method,
                seed=str(seed),
                # The policy may have caused the simulator's failure, so leaving that trial out could flatter it.
                outcome=TrialOutcome.SUCCESS if done.outcome == Outcome.SUCCESS else TrialOutcome.FAILURE,
                layout=done.layout,
                seconds=round(done.frames / rate_hz, 2),
                platform=Platform.TWIN,
                reason=done.reason,
                policy_id=policy_id,
            )
            for (task, _), done in zip(trials, results, strict=True)
        ]
    return rows


def _run_trials(
    benchmark: Benchmark,
    track: Track,
    folder: Path,
    entrant: Entrant,
    trials: list[tuple[Task, Start]],
    home: Path,
) -> list[_Done]:
    replanning = [entrant.executed_actions] if entrant.executed_actions else []
    keys = [key_of(task, start, benchmark.image_size_px, *replanning) for task, start in trials]
    journal = home / "trials.jsonl"
    done = _read(journal)
    writing = threading.Lock()
    missing = [i for i, key in enumerate(keys) if key not in done]
    if not missing:
        return [done[key] for key in keys]
    count = min(benchmark.recorded_trials, len(trials))
    recorded = {i * len(trials) // count for i in range(count)}
    with open_runner(benchmark.profile(), entrant) as runner, journal.open("a", encoding="utf-8") as file:
        for instruction in dict.fromkeys(trials[i][1].instruction for i in missing):
            runner.policy.prompt(instruction)  # Refuse an instruction now, and not hours into the trials.

        def run(simulator: Simulator, i: int) -> None:
            task, start = trials[i]
            plan = Plan(
                Kind.EVALUATION, task, start, benchmark_group(benchmark.layouts, track, task.name, start.number)
            )
            facts, frames = runner.run(simulator, plan, home / "bags" / keys[i] if i in recorded else None)
            layout = f"{task.suite}/{task.name}/{start.number}"
            done[keys[i]] = _Done(key=keys[i], layout=layout, outcome=facts.outcome, reason=facts.reason, frames=frames)
            with writing:  # The newline comes first, to end a line that a killed run left unfinished.
                print(f"\n{done[keys[i]].model_dump_json()}", end="", file=file, flush=True)

        on_simulators(benchmark, track, folder, run, missing, f"{runner.policy.id}: trials on {track}")
    return [done[key] for key in keys]


def _read(journal: Path) -> dict[str, _Done]:
    """Read the finished trials, by key. Leave out damaged lines and simulator failures, so that those run again."""
    done = {}
    for line in journal.read_bytes().splitlines() if journal.is_file() else ():
        with suppress(ValueError):
            each = _Done.model_validate_json(line)
            done[each.key] = each
    return {key: each for key, each in done.items() if each.outcome != Outcome.INVALID}
