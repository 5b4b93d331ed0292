"""`pave engine build` and `pave engine verify`."""

from __future__ import annotations

import json
import math
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from pave_core.bundle.manifest import STAGES, WHOLE, read_manifest
from pave_core.bundle.reference import Agreement, ReferenceMiss
from pave_core.commands.options import AsJson, Bundle, RuntimeName
from pave_core.errors import PaveError
from pave_core.io.progress import console, track
from pave_core.policy import Policy
from pave_core.runtimes import has_nvidia_gpu, seconds_of
from pave_core.runtimes.blame import NO_STAGE, shares_of_limit, verdict
from pave_core.runtimes.cuda import Gpu
from pave_core.runtimes.engines import Engines
from pave_core.runtimes.precisions import PRECISION_HELP
from pave_core.runtimes.tensorrt import Fusion, TensorRtRuntime
from pave_core.runtimes.timing import Timing

build_app = typer.Typer(add_completion=False)
verify_app = typer.Typer(add_completion=False)

_TIMED_S = 10
_FEWEST_CALLS = 3
_MOST_CALLS = 200


@build_app.command()
def build(
    bundle: Bundle,
    precision: Annotated[str, typer.Option(help=f"{PRECISION_HELP}.")] = "bf16",
    whole: Annotated[bool, typer.Option("--whole", help="One engine instead of one for each stage.")] = False,
    again: Annotated[bool, typer.Option("--again", help="Also build what is in the cache.")] = False,
    as_json: AsJson = False,
) -> None:
    """Build a bundle's TensorRT engines for this computer's GPU, unless they are in the cache."""
    engines = Engines(bundle, read_manifest(bundle), precision, Gpu() if has_nvidia_gpu() else None)
    results = [engines.get(part, again) for part in ([WHOLE] if whole else STAGES)]
    if not whole:  # The runtime would prefer a cached whole engine to the stages that were just asked for.
        engines.forget(WHOLE)
    if as_json:
        rows = [engine.model_dump(mode="json") | {"built": built} for engine, built in results]
        print(json.dumps({"folder": str(engines.folder), "engines": rows}))
        return
    for engine, built in results:
        took = f"built in {engine.build_seconds:g} s" if built else "from the cache"
        print(f"{engine.part:<10}{engine.precision:<5}{engine.size_bytes / 1e6:>9,.1f} MB  {took}")
    print(f"In {engines.folder}, for {engines.gpu}. `pave engine verify` checks them on a GPU.")


@verify_app.command()
def verify(
    bundle: Bundle,
    runtime: RuntimeName = "tensorrt",
    precision: Annotated[str | None, typer.Option(help=f"{PRECISION_HELP}. Default: bf16, or fp32 on a CPU.")] = None,
    calls: Annotated[
        int | None, typer.Option(min=1, max=100_000, help="How many calls to time. Default: 10 s, at most 200.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare a runtime with a bundle's reference actions, in the robot's units, and time it. A miss is status 1."""
    try:
        policy = Policy(bundle, runtime=runtime, precision=precision)
    except ReferenceMiss as miss:
        shares = _traced(bundle, runtime, precision)
        stages = {stage: _finite(share) for stage, share in shares.items()}
        fields = _fields(miss.agreement) | {"share_of_limit_by_stage": stages}
        print(json.dumps(fields) if as_json else "\n".join([_table(miss.agreement), *_blame_lines(shares)]))
        raise
    inputs = policy.inputs_of(policy.reference[0])
    call = partial(policy.runtime.run, inputs)
    calls = calls or min(max(round(_TIMED_S / seconds_of(call)), _FEWEST_CALLS), _MOST_CALLS)
    seconds = [seconds_of(call) for _ in track(range(calls), "Timing", calls)]
    timing = Timing.of(seconds, [policy.runtime.stage_seconds(inputs) for _ in range(1 + calls // 10)])
    fusion = policy.runtime.fusion() if isinstance(policy.runtime, TensorRtRuntime) else {}
    policy.close()
    if as_json:
        named = {"policy_id": policy.id, "runtime": policy.runtime.description}
        attention = {"attention": {part: each._asdict() for part, each in fusion.items()}}
        print(json.dumps(named | _fields(policy.agreement) | timing.model_dump() | attention))
    else:
        passed = f"{policy.id} passes all {len(policy.reference)} cases with {policy.runtime.description}"
        print("\n".join([_table(policy.agreement), passed, str(timing), *map(_fusion_line, fusion.items())]))


def _traced(bundle: Path, runtime: str, precision: str | None) -> dict[str, float]:
    """Return each stage's share of the error limit, or nothing if tracing fails, so that the miss is still reported."""
    console.print("Running each stage beside float32 on the CPU, to find the cause of the miss")
    try:
        return shares_of_limit(bundle, runtime, precision)
    except PaveError as error:
        console.print(f"The miss cannot be traced to a stage: {error}")
        return {}


def _blame_lines(shares: dict[str, float]) -> list[str]:
    if not shares:
        return []
    alone = ", ".join(f"{stage} {share:.2g}" for stage, share in shares.items() if stage != NO_STAGE)
    return [f"Each stage's own error, where 1 is the limit: {alone}", verdict(shares)]


def _fusion_line(named: tuple[str, Fusion]) -> str:
    part, (fused, attentions) = named
    if attentions is None:
        return f"{part}: {fused} attentions are fused; `pave engine build --again` counts how many there are"
    slower = "; the others are NOT FUSED, which costs time and memory" if fused < attentions else ""
    return f"{part}: {fused} of {attentions} attentions are fused{slower}"


def _finite(value: float) -> float | None:
    """Return the value, or None if it is not finite, since JSON has no infinity."""
    return value if math.isfinite(value) else None


def _fields(agreement: Agreement) -> dict[str, object]:
    rows = zip(agreement.names, agreement.errors.tolist(), agreement.limits.tolist(), strict=True)
    errors = {name: {"error": _finite(error), "limit": limit} for name, error, limit in rows}
    return {"passed": agreement.passed, "actions": errors}


def _table(agreement: Agreement) -> str:
    width = max(map(len, (*agreement.names, "Action"))) + 2
    lines = [f"{'Action':<{width}}{'Largest error':>14}{'Limit':>11}   in the robot's units: m, rad, or the gripper's"]
    for name, error, limit in zip(*agreement, strict=True):
        lines.append(f"{name:<{width}}{error:>14.2e}{limit:>11.2e}{'   MISS' if error > limit else ''}")
    return "\n".join(lines)
