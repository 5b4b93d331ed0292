"""`pave launch`."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from pave_core.errors import PaveError
from pave_nodes import launcher

app = typer.Typer(add_completion=False)


@app.command()
def launch(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[policy] [NAME:=VALUE]...", help="With `policy` first, it is policy.launch.py."),
    ] = None,
    show_args: Annotated[bool, typer.Option("--show-args", help="List the launch arguments.")] = False,
) -> None:
    """Start the nodes of s1.launch.py, with the same arguments, where `ros2 launch` is missing."""
    arguments = list(words or ())
    names_a_list = bool(arguments) and "=" not in arguments[0]
    node_list = launcher.NodeList(arguments.pop(0) if names_a_list else "s1")
    if show_args:
        for name, (default, description) in node_list.arguments.items():
            print(f"{name}:={default}\n    {description}")
        return
    with tempfile.TemporaryDirectory(prefix="pave-launch-") as folder:
        failed = launcher.run(node_list.specs(arguments), Path(folder))
    if failed:
        raise PaveError(f"these nodes failed: {', '.join(failed)}")
