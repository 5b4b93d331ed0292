"""`pave collect`."""

from __future__ import annotations

from typing import Annotated

import typer

from pave_core.errors import PaveError
from pave_sim.looks.look import Look
from pave_sim.operators.demonstrator import Demonstrator
from pave_train.commands.options import ANY_POLICY, RoundNumber, WorkspacePath

app = typer.Typer(add_completion=False)


@app.command()
def main(
    path: WorkspacePath,
    demonstrations: Annotated[int, typer.Option(min=0, help="How many the scripted operator should give.")] = 0,
    rollouts: Annotated[int, typer.Option(min=0, help="How many to run with the policy.")] = 0,
    number: RoundNumber = 0,
    policy: Annotated[str | None, typer.Option(help=f"{ANY_POLICY} Default: the previous round's bundle.")] = None,
    task: Annotated[str, typer.Option(help="tabletop, pouring, or one in the folder PAVE_TASKS.")] = "tabletop",
    robot: Annotated[
        str | None, typer.Option(metavar="PROFILE", help="Default: that of the episodes there, or else s1_demo.")
    ] = None,
    look: Annotated[
        Look | None, typer.Option(help="Chosen once; the workspace keeps it. Default: its own, or else plain.")
    ] = None,
    demonstrator: Annotated[
        Demonstrator, typer.Option(help="A human-like one pauses, and varies in pace and in how often it fumbles.")
    ] = Demonstrator.EXPERT,
    mishap_share: Annotated[float, typer.Option(min=0, max=1, help="The share of rollouts with a mishap.")] = 0.5,
    assisted_share: Annotated[
        float, typer.Option(min=0, max=1, help="The share of rollouts in which the scripted operator may take over.")
    ] = 0.5,
) -> None:
    """Record demonstrations or supervised rollouts on the twin, as bags.

    The numbers are totals for the round: bags that are already there count, so a killed run goes on.
    """
    if not (demonstrations or rollouts):
        raise PaveError("give --demonstrations N, or --rollouts N --round R")
    if policy and not rollouts:
        raise PaveError("--policy needs --rollouts N; demonstrations are the scripted operator's")
    if rollouts and not number:
        raise PaveError("rollouts need --round 1 or later: the round that will learn from them")

    from pave_train.experiments.twin.collect import collect_demonstrations, collect_rollouts
    from pave_train.experiments.twin.look import choose_look
    from pave_train.workspace.folders import Workspace

    workspace = Workspace(path)
    profile = workspace.profile(robot)
    if look is not None:
        choose_look(workspace, look)
    if demonstrations:
        collect_demonstrations(workspace, profile, demonstrations, number, task, demonstrator=demonstrator)
    if rollouts:
        collect_rollouts(
            workspace,
            profile,
            rollouts,
            number,
            task,
            mishap_share=mishap_share,
            assisted_share=assisted_share,
            policy=policy,
        )
    print(workspace.bags)
