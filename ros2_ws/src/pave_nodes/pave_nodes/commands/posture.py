"""`pave posture`."""

from __future__ import annotations

import sys
from functools import partial
from typing import Annotated

import typer

from pave_core.errors import PaveError
from pave_core.robots import s1
from pave_nodes.clients.client import connect
from pave_nodes.clients.enable import Enable
from pave_nodes.clients.posture import PostureMove
from pave_nodes.commands import Namespace, Pedal, PedalButton
from pave_nodes.ros.parameters import Mode

app = typer.Typer(add_completion=False)


@app.command()
def posture(
    task: Annotated[str, typer.Option(help="Whose posture to take. Default: the first.")] = "",
    pedal: Pedal = "",
    pedal_button: PedalButton = 0,
    namespace: Namespace = "",
) -> None:
    """Move an S1's torso and head slowly to a task's posture, under a held button and before arming."""
    with connect("pave_posture", namespace) as client:
        client.wait_for_nodes()
        setup, _ = client.describe()
        driver = setup.profile.driver
        if setup.mode != Mode.COMMAND or driver is None or not driver.is_s1:
            raise PaveError("this needs a stack that was launched to command an S1 or its twin")
        task = task or next(iter(setup.profile.tasks), "")
        say = partial(print, file=sys.stderr, flush=True)
        reached = PostureMove(client, setup, Enable(pedal, pedal_button), say).run(task)
    wanted = setup.profile.task(task).posture
    for name, reached_rad in zip(s1.POSTURE_JOINTS, reached, strict=True):
        print(f"{name} is at {reached_rad:.3f} rad, for {wanted[name]:.3f}")
