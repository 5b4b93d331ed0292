"""`pave console`."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from pave_console.seat import PAGE_TIMEOUT_MS
from pave_control.state_folder import StateFolder, default_path
from pave_core.episode import Platform
from pave_core.errors import PaveError
from pave_core.policies.finding import find_policy
from pave_core.profile import load_profile
from pave_core.system.interrupts import noted_interrupts
from pave_ops.access import CONSOLE_ADDRESS
from pave_sim.looks.look import Look
from pave_train.commands.options import ANY_POLICY, ServerAddress

app = typer.Typer(add_completion=False)


@app.command()
def main(
    sim: Annotated[bool, typer.Option("--sim", help="On the twin, without ROS.")] = False,
    bundle: Annotated[
        str | None,
        typer.Option("--bundle", "--policy", metavar="POLICY", help=f"{ANY_POLICY} Default: the promoted one."),
    ] = None,
    evaluation: Annotated[Path | None, typer.Option(help="Run the trials that `pave protocol plan` wrote.")] = None,
    robot: Annotated[str, typer.Option(help="A profile. Default: the plan's or the bundle's, or else s1_demo.")] = "",
    task: Annotated[str, typer.Option(help="The twin's task. Default: the plan's or the policy's, or tabletop.")] = "",
    bags: Annotated[Path, typer.Option(help="The folder that gets one bag for each episode.")] = Path("bags"),
    state: Annotated[Path | None, typer.Option(help="As in the launch file.")] = None,
    look: Annotated[
        Look | None, typer.Option(help="The table's look. Default: that of the bags' or the bundle's workspace.")
    ] = None,
    address: ServerAddress = CONSOLE_ADDRESS,
    page_timeout_ms: Annotated[
        int, typer.Option(min=1, help="A page that is silent this long is lost.")
    ] = PAGE_TIMEOUT_MS,
) -> None:
    """Serve the operator's console on the twin, until Ctrl-C."""
    from pave_console.opening import open_console
    from pave_ops.evaluation.plan import read_plan
    from pave_ops.evaluation.planning import usual_twin_task
    from pave_ops.promotion.history import Promotions
    from pave_train.experiments.twin.live import LiveTwin
    from pave_train.experiments.twin.look import look_of_bundle, look_of_evaluation, look_of_recording
    from pave_train.workspace.folders import DEMO_PROFILE

    if not sim:
        raise PaveError("give --sim for the twin; a robot's console is started by its launch file")
    folder = StateFolder(state or default_path(Platform.TWIN))
    if not (bundle or evaluation):
        bundle = str(Promotions(folder).in_use() or "")
    usual = (find_policy(bundle).robot if bundle else "") or DEMO_PROFILE
    plan = read_plan(evaluation) if evaluation else None
    profile = load_profile(robot or (plan.robot if plan else usual))
    if plan and plan.platform == Platform.TWIN:
        if task not in ("", plan.twin_task):
            raise PaveError(f"{evaluation}: planned for the task {plan.twin_task}, not {task}")
        task = plan.twin_task
    task = task or usual_twin_task(find_policy(bundle).describe(profile).interface.tasks if bundle else ())
    look_of_policy = look_of_bundle(Path(bundle)) if bundle else Look.PLAIN
    if evaluation and plan:
        look_of_policy = look_of_evaluation(evaluation, [entrant.path for entrant in plan.entrants])
    look = look or look_of_recording(bags, look_of_policy)
    signals = noted_interrupts()
    with ExitStack() as cleanup:
        twin = LiveTwin(profile, bags, folder, look, task)
        cleanup.callback(twin.close)
        if bundle:
            twin.serve("load_bundle", {"path": bundle})
        console = cleanup.enter_context(open_console(twin, address, bags, evaluation, page_timeout_ms))
        twin.run(console.seat.supervision, lambda: signals)
