"""`pave bench control`."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.errors import PaveError
from pave_core.robots import s1
from pave_core.system.isolation import stay_on_this_computer
from pave_nodes.clients.client import connect
from pave_nodes.perf.control import ControlBench, ControlTiming, Spread
from pave_nodes.perf.freezes import Gaps

app = typer.Typer(add_completion=False)


@app.command()
def control(
    seconds: Annotated[int, typer.Option(min=1, max=86_400, help="How long to run episodes; 1800 shows leaks.")] = 60,
    stops: Annotated[int, typer.Option(min=1, max=10_000, help="Stop requests to time.")] = 100,
    freezes: Annotated[
        int, typer.Option(min=0, max=100_000, help="How often to freeze each node; 1000 take 20 minutes.")
    ] = 0,
    folder: Annotated[Path | None, typer.Option(help="Where to record. Default: the temporary folder.")] = None,
    domain: Annotated[int, typer.Option(min=0, max=101, help="A ROS domain that nothing else uses.")] = 101,
    as_json: AsJson = False,
) -> None:
    """Time stops and ticks, and count lost messages, under the S1's message load."""
    if domain == s1.DOMAIN:
        raise PaveError(f"--domain {domain} is the real S1's")
    stay_on_this_computer()
    os.environ["ROS_DOMAIN_ID"] = str(domain)
    with tempfile.TemporaryDirectory(prefix="pave-bench-", dir=folder) as scratch, connect("pave_bench") as client:
        bench = ControlBench(client, Path(scratch))
        try:
            result = bench.run(seconds, stops, freezes)
        finally:
            bench.processes.end()
    print(result.model_dump_json() if as_json else _table(result))


def _table(result: ControlTiming) -> str:
    def row(name: str, spread: Spread, aim: str = "") -> str:
        figures = f"p50 {spread.p50_ms:.1f} ms, p99 {spread.p99_ms:.1f} ms, most {spread.max_ms:.1f} ms"
        return f"{name:<22}{figures}, of {spread.count}{aim}"

    memory = ", ".join(f"{name} {mb[0]:.0f} to {mb[-1]:.0f}" for name, mb in result.memory_mb.items())
    lines = [
        row("Stop to held command", result.stop, f" (aim: p99 within {result.tick_ms:.1f} ms)"),
        row("Tick jitter", result.jitter, f" (aim: p99 under {result.tick_ms / 5:.1f} ms)"),
        row("The same, as sent", result.sent_jitter),
        f"{'Messages lost':<22}{result.lost} of {result.messages + result.lost} (aim: none)",
        f"{'Unasked stops':<22}{'; '.join(result.unasked_stops) or 'none'}",
        f"{'Memory, MB':<22}{memory}",
        row("Baseline's jitter", result.baseline_jitter, f"; {result.baseline_lost} messages lost"),
        f"{'Ratio of p99 jitter':<22}{result.ratio:g} (above 1 is better)",
    ]
    lines += [_freeze_row(name, gaps, result.tick_ms) for name, gaps in result.freezes.items()]
    return "\n".join(lines)


def _freeze_row(name: str, gaps: Gaps, tick_ms: float) -> str:
    row = f"{f'Frozen {name}':<22}{gaps.freezes} times: steps at most {gaps.longest_step_gap_ms:.1f} ms apart"
    row += f", {gaps.late_steps} over {2 * tick_ms:.1f} ms (aim: none)"
    if gaps.longest_command_gap_ms is not None:
        row += f"; commands at most {gaps.longest_command_gap_ms:.1f} ms apart"
    return row
