"""The `pave protocol plan` command, which fixes an evaluation's trials and their order."""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Any

import typer

from pave_core.commands.options import AsJson, Layouts
from pave_core.errors import PaveError
from pave_core.io.files import validate, write_json
from pave_core.policies.finding import find_policy
from pave_core.profile import load_profile
from pave_core.seeds import Split
from pave_ops.commands import robot_options as options
from pave_ops.evaluation import planning
from pave_ops.evaluation.plan import INVALID_IF, MAX_TRIALS, PLAN, Plan, draw_order

app = typer.Typer(add_completion=False)


@app.command()
def plan(
    folder: Annotated[Path, typer.Argument(metavar="EVALUATION", help="A new folder, as WORKSPACE/evaluations/NAME.")],
    bundles: Annotated[list[str], typer.Argument(metavar="[METHOD[:SEED]=]POLICY...", help="The policies to compare.")],
    groups: Annotated[Path | None, typer.Option(help="A sheet with group, instruction, task and setup.")] = None,
    trials: Annotated[int, typer.Option(min=1, max=1000, help="The trials of each policy in each group.")] = 20,
    seed: Annotated[int | None, typer.Option(min=0, help="The seed of the order. Default: a random one.")] = None,
    invalid_if: Annotated[list[str] | None, typer.Option(help="A reason to strike a trial. May be repeated.")] = None,
    sim: Annotated[bool, typer.Option("--sim", help="For the twin, with its task's own groups.")] = False,
    task: Annotated[str, typer.Option(help="With --sim: the twin's task. Default: the first policy's.")] = "",
    layouts: Layouts = Split.EVALUATION,
    robot: options.Robot = "",
    namespace: options.Namespace = "",
    state: options.State = None,
    as_json: AsJson = False,
) -> None:
    """Fix an evaluation's trials and their random order, as in the paper's Appendix A.5."""
    if (folder / PLAN).exists():
        raise PaveError(f"{folder / PLAN}: already exists, and a plan is never changed; name a new folder")
    if sim == bool(groups):
        raise PaveError("give either --groups SHEET for a robot, or --sim for the twin")
    if task and not sim:
        raise PaveError("--task needs --sim; for a robot, give each group its task in the sheet")
    locations = [planning.split_entrant(text)[2] for text in bundles]
    robot = options.profile_source(robot, options.state_folder(sim, namespace, state), *locations)
    profile = load_profile(robot)
    platform = options.platform(sim)
    if sim:
        task = task or planning.usual_twin_task(find_policy(locations[0]).describe(profile).interface.tasks)
        profile = _of_the_twin("profile")(profile, task)
    entrants = planning.entrants_of(bundles, profile, platform)
    rows = planning.read_groups(groups, profile) if groups else []
    if len(rows) * trials > MAX_TRIALS:
        raise PaveError(f"{groups}: its groups make more than the limit of {MAX_TRIALS} trials")
    if sim:
        scenes = _of_the_twin("configurations")(layouts, trials, task)
    else:
        scenes = planning.robot_configurations(rows, trials)
    seed = secrets.randbelow(10**9) if seed is None else seed
    order = draw_order(scenes, entrants, seed)
    idle = [entrant for i, entrant in enumerate(entrants) if i not in {pair[1] for pair in order}]
    if idle:
        raise PaveError(f"{idle[0].path}: trained on {' and '.join(idle[0].tasks)}, which no group has")
    untried = {scene.task for scene in scenes} - {task for entrant in entrants for task in entrant.tasks}
    if untried:
        raise PaveError(f"{groups}: no bundle was trained on the task {min(untried)}")
    for entrant in entrants:
        planning.check_startable(entrant, scenes, profile)
    fields = {"seed": seed, "platform": platform, "invalid_if": invalid_if or INVALID_IF, "order": order}
    fields["robot"] = options.lasting(robot)
    made = validate(Plan, fields | {"entrants": entrants, "configurations": scenes}, folder / PLAN)
    write_json(folder / PLAN, made, durable=True)
    if as_json:
        print(json.dumps({"trials": len(order), "seed": seed}))
    else:
        remedy = (
            f"`pave protocol run {folder}`, or from the console" if sim else f"the launch file's evaluation:={folder}"
        )
        print(f"Trials planned: {len(order)}, with the seed {seed}. Run them with {remedy}")


def _of_the_twin(name: str) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = entry_points(group="pave.twin")[name].load()
    except (ImportError, KeyError):
        raise PaveError("--sim takes its scenes from the twin; plan it in the workstation's environment") from None
    return function
