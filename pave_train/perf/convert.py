"""`pave bench convert`: the whole command's time against plain reading, and its memory against a bag's length."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from pave_core.errors import PaveError
from pave_core.io.files import Model
from pave_core.system.parallel import run_jobs
from pave_train.perf import read_only
from pave_train.perf.s1_bags import START_S, write_s1_bag

LONG_FACTOR = 10
_TAGS = "--robot", "s1", "--task", "sway", "--source", "demonstration", "--outcome", "success"
# The process prints its own peak memory, since the figure in `getrusage` starts from that of its parent.
_PAVE = """
import atexit, pathlib, sys
from pave_core.cli import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
main()
"""


class ConversionSpeed(Model):
    """The output of `pave bench convert`. Times are medians, from a process's start to its end."""

    ratio: float
    """`baseline_s` divided by `convert_s`."""
    baseline_s: float
    convert_s: float
    bags: int
    megabytes: int
    frames: int
    cores: int
    memory_growth: float
    short_peak_mb: int
    long_peak_mb: int
    """The peak memory for one bag that is `LONG_FACTOR` times as long as the others."""


def bench_convert(folder: Path, bags: int, seconds: int, repeats: int) -> ConversionSpeed:
    """Write bags of `seconds` each into `folder`, and measure the time and the memory that converting them takes."""
    needed_mb = 13 * seconds * (bags + 2 * LONG_FACTOR)
    if shutil.disk_usage(folder).free < needed_mb * 1e6:
        raise PaveError(f"{folder}: the benchmark needs {needed_mb} MB; name another disk with --folder")
    short = [folder / f"bags/{i}" for i in range(bags)]
    long = folder / "long"
    jobs = [
        (long, LONG_FACTOR * seconds, START_S),
        *((bag, seconds, START_S + i * 2 * seconds) for i, bag in enumerate(short)),
    ]
    list(run_jobs(_write, jobs, "Writing bags"))
    os.sync()  # Or the first conversion would wait for the bags to reach the disk.
    baselines_s = []
    times_s = []
    frames = 0
    for _ in range(repeats):
        baselines_s.append(_run(read_only.__file__, *short)[0])
        time_s, frames, _ = _convert(folder / "bags", folder / "dataset")
        times_s.append(time_s)
    # A single bag is converted without a worker, so that one process's peak is the whole.
    short_mb, long_mb = (_convert(bag, folder / "dataset")[2] for bag in (short[0], long))
    return ConversionSpeed(
        ratio=round(median(baselines_s) / median(times_s), 2),
        baseline_s=round(median(baselines_s), 2),
        convert_s=round(median(times_s), 2),
        bags=bags,
        megabytes=round(sum(file.stat().st_size for bag in short for file in bag.iterdir()) / 1e6),
        frames=frames,
        cores=len(os.sched_getaffinity(0)),
        memory_growth=round(long_mb / short_mb, 2),
        short_peak_mb=round(short_mb),
        long_peak_mb=round(long_mb),
    )


def _write(job: tuple[Path, int, int]) -> None:
    write_s1_bag(*job)


def _convert(bags: Path, out: Path) -> tuple[float, int, float]:
    """Run `pave convert`, and return its time in s, the number of frames, and its peak memory in MB."""
    time_s, output = _run("-c", _PAVE, "convert", bags, "--out", out, *_TAGS, "--json")
    shutil.rmtree(out)
    report = json.loads(output.splitlines()[0])
    peak_kb = int(output.splitlines()[-1])
    if report["invalid_frames"] or report["known"]:
        raise PaveError(f"{bags}: not every frame was converted, so the time would mean nothing")
    return time_s, report["frames"], peak_kb * 1024 / 1e6


def _run(*arguments: object) -> tuple[float, str]:
    start_s = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise PaveError(f"the benchmark failed: {done.stderr.strip()[-500:]}")
    return time.perf_counter() - start_s, done.stdout
