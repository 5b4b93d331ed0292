"""Opening a console, with its web server, on a stack."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pave_console.console import Console
from pave_console.page.hosting import Server
from pave_console.page.server import console_app
from pave_console.stack import Stack
from pave_ops.access import Address
from pave_ops.evaluation.attempts import claimed


@contextmanager
def open_console(
    stack: Stack, address: str, bags: Path, evaluation: Path | None, page_timeout_ms: float
) -> Iterator[Console]:
    """Serve a console until the block ends, and yield it. With an `evaluation` folder it runs those trials.

    The address is printed and not logged, since ROS would send its token to the whole network.
    """
    with ExitStack() as cleanup:
        ledger = cleanup.enter_context(claimed(evaluation)) if evaluation else None
        console = Console(stack, bags, page_timeout_ms / 1e3, ledger)
        server = Server(console_app(console), Address.parse(address))
        cleanup.callback(server.close)
        print(f"The console is at {server.address.url}", flush=True)
        yield console
