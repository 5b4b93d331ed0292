"""`pave benchmark check`, `pave benchmark run` and `pave benchmark eval`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pave_core.commands.options import AsJson, Bundle, RuntimeName
from pave_core.errors import PaveError, choices_hint
from pave_core.io.tables import format_table
from pave_core.seeds import Split
from pave_train.commands.experiments import jobs
from pave_train.commands.options import Changes

if TYPE_CHECKING:
    from pave_train.experiments.simulators.design import MetaWorld, PaperTable
    from pave_train.experiments.study.folder import StudyFolder
    from pave_train.experiments.study.running import Arena

check_app, run_app, eval_app = (typer.Typer(add_completion=False) for _ in range(3))

File = Annotated[
    Path, typer.Argument(metavar="FILE.yaml", help="Such as benchmarks/table1.yaml or benchmarks/metaworld.yaml.")
]
Layouts = Annotated[Split | None, typer.Option(help="Whose starts to try. Default: the file's.")]
Trials = Annotated[int | None, typer.Option(min=1, help="The trials for each task. Default: the file's.")]


def _open(
    path: Path, out: Path, changes: list[str] | None = None, **keys: object
) -> tuple[PaperTable | MetaWorld, StudyFolder]:
    """Load a benchmark's file, and return the benchmark with its run's folder.

    The `keys` that are not None override the file's keys, and `changes` are applied after the file's own changes.
    """
    from pave_train.experiments.simulators.design import load_benchmark
    from pave_train.experiments.study.folder import StudyFolder

    overrides = {key: value for key, value in keys.items() if value is not None}
    benchmark = load_benchmark(path, overrides)
    if changes:
        benchmark = load_benchmark(path, overrides | {"changes": (*benchmark.changes, *changes)})
    return benchmark, StudyFolder(out, benchmark)


@check_app.command()
def check(path: File, out: jobs.Out, as_json: AsJson = False) -> None:
    """Start a benchmark's simulators, store its evaluation manifest, and draw what the cameras show."""
    from pave_train.experiments.simulators.checking import check_simulators

    benchmark, folder = _open(path, out)
    folder.claim()
    counts, picture = check_simulators(benchmark, folder.path)
    if as_json:
        columns = [dict(zip(("column", "tasks", "trials"), row, strict=True)) for row in counts]
        print(json.dumps({"columns": columns, "picture": str(picture)}))
    else:
        print(f"{format_table(('Column', 'Tasks', 'Trials'), counts)}\nTheir first frames are in {picture}")


@run_app.command()
def run(
    path: File,
    out: jobs.Out,
    only: jobs.Only = "",
    listing: jobs.Listing = False,
    tables: jobs.Tables = False,
    tasks: Annotated[
        list[str] | None, typer.Option("--task", help="A task of Meta-World. May be repeated. Default: the file's.")
    ] = None,
    seeds: Annotated[
        list[int] | None, typer.Option("--seed", min=0, help="A training seed. May be repeated. Default: the file's.")
    ] = None,
    preset: Annotated[str | None, typer.Option(help="A built-in preset or a file. Default: the file's.")] = None,
    changes: Changes = None,
    layouts: Layouts = None,
    trials: Trials = None,
    baselines: Annotated[bool, typer.Option(help="Also train and try the baselines of a Meta-World file.")] = True,
    runtime: RuntimeName = "auto",
    as_json: AsJson = False,
) -> None:
    """Train and try every policy of a benchmark, and write its table: Meta-World's, or one of the paper's."""
    from pave_train.experiments.simulators.design import MetaWorld
    from pave_train.experiments.simulators.metaworld.results import write_page
    from pave_train.experiments.simulators.tables import write_table
    from pave_train.experiments.study.folder import StudyFolder

    benchmark, folder = _open(
        path, out, changes, tasks=tasks or None, seeds=seeds or None, preset=preset, layouts=layouts, trials=trials
    )
    if isinstance(benchmark, MetaWorld) and not baselines:
        benchmark = benchmark.model_copy(update={"act": {}, "more_demonstrations": ()})
        folder = StudyFolder(out, benchmark)

    def arena() -> Arena:
        from pave_train.experiments.simulators.arena import BenchmarkArena
        from pave_train.experiments.simulators.metaworld.arena import MetaWorldArena

        if isinstance(benchmark, MetaWorld):
            return MetaWorldArena(benchmark, folder.path, runtime)
        return BenchmarkArena(benchmark, folder.path, runtime)

    def write() -> Path:
        return write_page(folder, benchmark) if isinstance(benchmark, MetaWorld) else write_table(folder, benchmark)

    jobs.work(path, folder, jobs.Asked(only, listing, tables, as_json), arena, write)


@eval_app.command()
def evaluate(
    path: File,
    bundle: Bundle,
    out: jobs.Out,
    group: Annotated[
        str, typer.Option(help="Whose tasks to run. Default: all groups'; on Meta-World, the bundle's own tasks.")
    ] = "",
    seed: Annotated[int, typer.Option(min=0, help="The bundle's training seed, for the sheet.")] = 0,
    layouts: Layouts = None,
    trials: Trials = None,
    executed_actions: Annotated[
        int | None, typer.Option(min=1, help="Ask the policy again after this many actions. Default: the file's.")
    ] = None,
    runtime: RuntimeName = "auto",
    as_json: AsJson = False,
) -> None:
    """Try any bundle on a benchmark's starts, and write a trial sheet."""
    from pave_core.bundle.manifest import read_manifest
    from pave_core.evidence.trials import write_trials
    from pave_train.experiments.simulators import trying
    from pave_train.experiments.simulators.design import MetaWorld
    from pave_train.experiments.simulators.episodes import Entrant
    from pave_train.experiments.simulators.metaworld.results import success_table
    from pave_train.experiments.simulators.tables import departures, rates_table

    benchmark, folder = _open(path, out, layouts=layouts, trials=trials, executed_actions=executed_actions)
    manifest = read_manifest(bundle)
    groups = [group] if group else list(benchmark.pools)
    if isinstance(benchmark, MetaWorld):
        groups = _metaworld_tasks(bundle, manifest.lineage.instructions, group)
    elif group and group not in benchmark.groups:
        raise PaveError(f"{path}: has no group {group!r}; {choices_hint(group, benchmark.groups)}")
    if not (folder.path / "manifests").is_dir():  # Trials add nothing to a pool, so any run's folder will do.
        folder.claim()
    entrant = Entrant.of_bundle(benchmark, bundle, runtime)
    policy_id = entrant.policy_id
    rows = [row for each in groups for row in trying.evaluate(benchmark, each, folder.path, entrant, policy_id, seed)]
    name = f"{benchmark.name}-{group}" if group else benchmark.name
    sheet = trying.trials_folder(folder.path, policy_id) / f"{name}.csv"
    write_trials(sheet, (row.cells() for row in rows))

    unlike = []
    if isinstance(benchmark, MetaWorld):
        table = success_table(groups, rows)
    else:
        table = rates_table(benchmark, rows)
        unlike = departures(benchmark, training=False) + ([f"only the group {group}"] if group else [])
    if as_json:
        counts = {"successes": sum(row.succeeded for row in rows), "trials": len(rows), "sheet": str(sheet)}
        print(json.dumps({"policy_id": policy_id, "departures": unlike} | counts))
        return
    if unlike:
        print(f"Not the paper's protocol: {'; '.join(unlike)}.\n")
    print(f"{table}\n\n{sheet}")


def _metaworld_tasks(bundle: Path, instructions: tuple[str, ...], named: str) -> list[str]:
    """Return the task that was named, or else the tasks whose instructions the bundle was trained on."""
    from pave_train.experiments.simulators.hosts.metaworld_instructions import INSTRUCTIONS

    if named and named not in INSTRUCTIONS:
        raise PaveError(f"Meta-World has no task {named!r}; {choices_hint(named, INSTRUCTIONS)}")
    tasks = [named] if named else [task for task, words in INSTRUCTIONS.items() if words in instructions]
    if not tasks:
        raise PaveError(f"{bundle}: was trained on no instruction of Meta-World's tasks; name one with --group")
    return tasks
