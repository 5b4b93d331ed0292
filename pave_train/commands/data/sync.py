"""`pave sync`."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.errors import PaveError
from pave_core.io.files import locked
from pave_core.io.progress import console
from pave_core.io.tables import printable
from pave_train.commands.options import WorkspacePath
from pave_train.data.sync.rsync import Remote
from pave_train.data.sync.safety import USUAL_STATE, sync_safety_log

app = typer.Typer(add_completion=False)


@app.command()
def main(
    robot: Annotated[str, typer.Argument(metavar="[HOST:]BAGS", help="The robot's folder of bags.")],
    workspace: WorkspacePath,
    state: Annotated[
        str | None, typer.Option(metavar="FOLDER", help=f"The robot's state folder, or none. Default: ~/{USUAL_STATE}")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Delete on the robot the bags that are verified here.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Bring closed bags and the safety log from the robot, and verify them."""
    from pave_train.data.sync.bags import sync_bags

    remote = Remote(robot)
    workspace.mkdir(parents=True, exist_ok=True)
    with locked(workspace, "another sync is writing to this workspace"):
        result = sync_bags(remote, workspace / "bags", prune)
        if state is None and not remote.host:  # This computer's own log may be another robot's.
            console.print("The safety log was not copied; name the robot's state folder with --state")
        elif state != "none":
            folder = state or USUAL_STATE
            place = f"{remote.host}:{folder}" if remote.host and not Remote(folder).host else folder
            try:
                copies = workspace / "safety" / (remote.host.rpartition("@")[2] or "local")
                result.safety_log = str(sync_safety_log(Remote(place), copies))
            except PaveError as error:
                result.failed["the safety log"] = f"{error}; name the robot's state folder with --state"
    for bag in result.unclosed:
        console.print(
            printable(f"{bag}: not closed, so left on the robot; if it was cut, run `pave bag recover` there")
        )
    if as_json:
        print(json.dumps(asdict(result)))
    else:
        counts = f"{len(result.copied)} bags copied, {len(result.known)} known, {len(result.pruned)} pruned"
        print(f"{workspace}: {counts}" + (f"; the safety log is {result.safety_log}" if result.safety_log else ""))
    if result.failed:
        raise PaveError("\n".join(printable(f"{name}: {cause}") for name, cause in result.failed.items()))
