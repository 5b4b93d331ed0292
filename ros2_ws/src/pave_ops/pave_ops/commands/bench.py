"""The `pave bench guard` command, which times the guard."""

from __future__ import annotations

from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.profile import load_profile
from pave_ops.guard_timing import bench_guard

app = typer.Typer(add_completion=False)


@app.command()
def guard(
    robot: Annotated[str, typer.Option(metavar="PROFILE", help="A built-in name or a file.")] = "s1",
    ticks: Annotated[
        int, typer.Option(min=10, max=1_000_000, help="The ticks to time for each form of target.")
    ] = 3000,
    as_json: AsJson = False,
) -> None:
    """Time the guard against a fifth of a tick, on random targets within and beyond the robot's limits."""
    result = bench_guard(load_profile(robot), ticks)
    if as_json:
        print(result.model_dump_json())
        return
    for form, timing in result.by_form.items():
        figures = f"p50 {timing.p50_ms:.2f} ms, p99 {timing.p99_ms:.2f} ms, most {timing.max_ms:.2f} ms"
        print(f"{form.capitalize() + ' targets':<15}{figures}; {timing.held_ticks} ticks held, {timing.stops} stops")
    print(f"{'Share of tick':<15}{result.share_of_tick:.1%} of {result.tick_ms:g} ms, at the slower p99")
    print(f"{'Ratio':<15}{result.ratio:g} (a fifth of a tick over that p99; above 1 is better)")
