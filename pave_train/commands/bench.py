"""`pave bench convert` and `pave bench train`."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from pave_train.commands.options import AsJson, Changes

convert_app, train_app = typer.Typer(add_completion=False), typer.Typer(add_completion=False)


@convert_app.command()
def convert(
    bags: Annotated[int, typer.Option(min=1, max=1000)] = 20,
    seconds: Annotated[int, typer.Option(min=1, max=600, help="Of each bag.")] = 10,
    repeats: Annotated[int, typer.Option(min=1, max=100, help="Of each timing, in turns.")] = 3,
    folder: Annotated[Path | None, typer.Option(help="On the disk to use. Default: the temporary one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Time the conversion of bags with the S1's load against only reading them, and measure its memory."""
    from pave_train.bench.convert import LONG_FACTOR, bench_convert

    with tempfile.TemporaryDirectory(prefix="pave-bench-", dir=folder) as scratch:
        result = bench_convert(Path(scratch), bags, seconds, repeats)
    lines = [
        f"{'Input':<16}{result.bags} bags, {result.megabytes} MB, {result.frames} frames",
        f"{'pave convert':<16}{result.convert_s} s on {result.cores} cores",
        f"{'Baseline':<16}{result.baseline_s} s for one process to read and deserialise them with rosbags",
        f"{'Ratio':<16}{result.ratio} (above 1 is better; aim: at least 0.5)",
        f"{'Peak memory':<16}{result.short_peak_mb} MB, and {result.long_peak_mb} MB at {LONG_FACTOR} times the length",
        f"{'Its growth':<16}{result.memory_growth} (aim: at most 1.5)",
    ]
    print(result.model_dump_json() if as_json else "\n".join(lines))


@train_app.command()
def train(
    depth: Annotated[float, typer.Option(min=0.01, max=1, help="The share of the paper's layers.")] = 0.25,
    batch: Annotated[int | None, typer.Option(min=1, max=1024, help="Default: 1 on a CPU, 32 on a GPU.")] = None,
    updates: Annotated[int, typer.Option(min=1, max=1000, help="That are timed, after one that is not.")] = 5,
    changes: Changes = None,
    folder: Annotated[Path | None, typer.Option(help="On the disk to use. Default: the temporary one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Time the `paper` preset's training on random weights, with a full feature cache and with none."""
    from pave_train.bench.train import bench_train

    with tempfile.TemporaryDirectory(prefix="pave-bench-", dir=folder) as scratch:
        result = bench_train(Path(scratch), depth, batch, updates, changes or [])
    print(result.model_dump_json() if as_json else result)
