"""The benchmarks that need no ROS."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.errors import PaveError
from pave_core.runtimes.precisions import PRECISION_HELP
from pave_train.commands.options import Changes

convert_app = typer.Typer(add_completion=False)
train_app = typer.Typer(add_completion=False)
infer_app = typer.Typer(add_completion=False)
infer_compact_app = typer.Typer(add_completion=False)
gpu_app = typer.Typer(add_completion=False)
infer_paper_app = typer.Typer(add_completion=False)

Folder = Annotated[Path | None, typer.Option(help="A folder on the disk to use. Default: the temporary one.")]
Depth = Annotated[float, typer.Option(min=0.01, max=1, help="The share of the paper's layers.")]
Runtimes = Annotated[
    list[str] | None,
    typer.Option("--runtime", help="May be repeated; the first gives the ratio. Default: onnx, or all with a GPU."),
]


@contextmanager
def _scratch(folder: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="pave-bench-", dir=folder) as name:
        yield Path(name)


@convert_app.command()
def convert(
    bags: Annotated[int, typer.Option(min=1, max=1000)] = 20,
    seconds: Annotated[int, typer.Option(min=1, max=600, help="The length of each bag.")] = 10,
    repeats: Annotated[int, typer.Option(min=1, max=100, help="How often each timing is repeated.")] = 3,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Time the conversion of bags with the S1's load against only reading them, and measure its memory."""
    from pave_train.perf.convert import LONG_FACTOR, bench_convert

    with _scratch(folder) as scratch:
        result = bench_convert(scratch, bags, seconds, repeats)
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
    depth: Depth = 0.25,
    batch: Annotated[int | None, typer.Option(min=1, max=1024, help="Default: 1 on a CPU, 32 on a GPU.")] = None,
    updates: Annotated[int, typer.Option(min=1, max=1000, help="How many updates to time, after a warm-up.")] = 5,
    changes: Changes = None,
    host: Annotated[bool, typer.Option(help="Also time the host at the paper's depth, for 24 and 80 GB.")] = True,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Time the `paper` preset's training on random weights, with a full feature cache and with none."""
    from pave_train.perf.train import bench_train

    with _scratch(folder) as scratch:
        result = bench_train(scratch, depth, batch, updates, changes or [], host)
    print(result.model_dump_json() if as_json else result)


@infer_app.command()
def infer(
    runtimes: Runtimes = None,
    calls: Annotated[int, typer.Option(min=1, max=100_000, help="How many calls of each runtime to time.")] = 1000,
    as_json: AsJson = False,
) -> None:
    """Time the `tiny` preset's bundle against the plain eager PyTorch actor, on random weights."""
    from pave_train.perf.infer import bench_infer
    from pave_train.presets import load_preset

    with _scratch(None) as scratch:
        result = bench_infer(scratch / "bundle", load_preset("tiny"), "s1_demo", runtimes or [], calls, aim=2)
    print(result.model_dump_json() if as_json else result)


@infer_compact_app.command()
def infer_compact(
    runtimes: Runtimes = None,
    calls: Annotated[int, typer.Option(min=1, max=100_000, help="How many calls of each runtime to time.")] = 300,
    as_json: AsJson = False,
) -> None:
    """Time the `compact` preset's bundle against eager PyTorch, and from the S1's three JPEGs to a chunk."""
    from pave_train.perf.infer import bench_infer
    from pave_train.perf.stand_ins import random_compact

    with _scratch(None) as scratch:
        result = bench_infer(scratch / "bundle", random_compact(), "s1", runtimes or [], calls, aim=1.2)
    print(result.model_dump_json() if as_json else result)


@infer_paper_app.command()
def infer_paper(
    runtimes: Runtimes = None,
    calls: Annotated[int | None, typer.Option(min=1, max=100_000, help="Default: 5 on a CPU, 200 on a GPU.")] = None,
    robot: Annotated[str, typer.Option(metavar="PROFILE", help="libero has Table 5's two views, s1 three.")] = "libero",
    depth: Depth = 1,
    keep: Annotated[Path | None, typer.Option(help="A new folder for the bundle, to build engines from.")] = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Time the `paper` preset's bundle against the plain eager PyTorch actor, at full size on random weights."""
    import torch

    from pave_train.perf.infer import bench_infer
    from pave_train.perf.stand_ins import random_paper

    if keep and (keep.exists() or not keep.parent.is_dir()):
        raise PaveError(f"{keep}: must be a new name in a folder that exists")
    calls = calls or (200 if torch.cuda.is_available() else 5)
    with _scratch(folder) as scratch:
        result = bench_infer(keep or scratch / "bundle", random_paper(depth), robot, runtimes or [], calls, aim=1.2)
    print(result.model_dump_json() if as_json else result)


@gpu_app.command()
def gpu(
    out: Annotated[Path, typer.Option(help="The file for the figures.")] = Path("pave-bench-gpu.json"),
    runtimes: Annotated[
        list[str] | None,
        typer.Option("--runtime", help="May be repeated. Default: tensorrt and torch, or onnx without a GPU."),
    ] = None,
    precision: Annotated[str | None, typer.Option(help=f"Of the runtimes: {PRECISION_HELP}.")] = None,
    minutes: Annotated[float, typer.Option(min=0.1, max=600, help="What has not ended by then is left out.")] = 7.5,
    depth: Depth = 1,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Measure the `paper` preset's inference and training on this computer, on random weights, into one file."""
    from pave_core.io.progress import console
    from pave_train.perf.gpu import bench_gpu
    from pave_train.perf.stand_ins import random_paper

    with _scratch(folder) as scratch:
        report = bench_gpu(scratch, out, random_paper(depth), runtimes or [], precision, 60 * minutes)
    print(report.model_dump_json() if as_json else report)
    console.print(f"The figures are in {out}")
    if not report.inference and report.training is None:
        raise PaveError("nothing could be measured")
