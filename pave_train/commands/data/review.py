"""`pave review`."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from pave_core.system.interrupts import noted_interrupts
from pave_ops.access import Address
from pave_train.commands.options import ServerAddress

app = typer.Typer(add_completion=False)


@app.command()
def main(
    path: Annotated[
        Path, typer.Argument(metavar="WORKSPACE|DATASET", help="A workspace or dataset with converted episodes.")
    ],
    address: ServerAddress = "127.0.0.1:8711",
) -> None:
    """Serve a page that plays episodes over their masks and labels, and edits them, until Ctrl-C."""
    from pave_console.page.hosting import Server
    from pave_train.review.server import review_app

    with closing(Server(review_app(path), Address.parse(address))) as server:
        signals = noted_interrupts()
        print(f"The review is at {server.address.url}", flush=True)
        server.wait(lambda: signals)
