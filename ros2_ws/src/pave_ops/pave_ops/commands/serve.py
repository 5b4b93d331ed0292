"""The `pave serve` command, which serves a policy to openpi's clients."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from pave_core.commands.options import RuntimeName
from pave_core.errors import PaveError
from pave_core.runtimes import AUTO
from pave_core.system.interrupts import noted_interrupts
from pave_ops.access import Address

app = typer.Typer(add_completion=False)


@app.command()
def main(
    folder: Annotated[Path, typer.Argument(metavar="BUNDLE|CHECKPOINT", help="PAVE's, or LeRobot's.")],
    address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to listen. Beyond loopback, clients need a key.")
    ] = "127.0.0.1:8000",
    runtime: RuntimeName = AUTO,
    prompt: Annotated[str, typer.Option(help="The instruction for requests that have none.")] = "",
    key: Annotated[
        list[str] | None, typer.Option(metavar="PART=KEY", help="The requests' key for a camera, state or prompt.")
    ] = None,
    max_request_mb: Annotated[float, typer.Option(min=0.001, max=1000, help="A larger one ends its connection.")] = 32,
    python: Annotated[
        str | None, typer.Option(help="For a checkpoint: the Python that has LeRobot. Default: `make lerobot`'s.")
    ] = None,
    dataset: Annotated[
        Path | None, typer.Option(help="For a checkpoint: the dataset that trained it. Default: the one it names.")
    ] = None,
) -> None:
    """Serve a policy to openpi's clients, until Ctrl-C. No guard stands between it and their robot."""
    from pave_ops.serve.requests import Answerer
    from pave_ops.serve.served import CheckpointOptions, load_served
    from pave_ops.serve.server import PolicyServer

    wrong = [pair for pair in key or () if "=" not in pair]
    if wrong:
        raise PaveError(f"--key {wrong[0]}: expected PART=KEY, as in head=observation/top")
    wanted = Address.parse(address)
    keys = dict(pair.split("=", 1) for pair in key or ())
    with ThreadPoolExecutor(1, "policy") as thread:
        policy, metadata = thread.submit(load_served, folder, runtime, CheckpointOptions(python, dataset)).result()
        try:
            server = PolicyServer(Answerer(policy, keys, prompt), metadata, thread, wanted, round(max_request_mb * 1e6))
            signals = noted_interrupts()
            token = server.address.token
            if token:
                print(f"Clients need the api_key {token}")
            print(f"{policy.id}, on {policy.description}, is at ws://{server.address.place}", flush=True)
            asyncio.run(server.run(lambda: signals))
        finally:
            thread.submit(policy.close)
