"""Timing a bundle's runtimes against the plain eager PyTorch actor, on random weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch

from pave_core.bundle.manifest import STAGES, WHOLE, Interface, Precision, graph_file, read_manifest, weights_file
from pave_core.io.files import Model
from pave_core.io.progress import console, track
from pave_core.observation import Observation
from pave_core.policy import Policy
from pave_core.runtimes import seconds_of
from pave_core.runtimes.inputs import decode_views
from pave_core.runtimes.timing import Timing, milliseconds
from pave_core.sensing.images import preprocess_image
from pave_train.perf.contenders import Contender, load_policy
from pave_train.perf.eager import load_eager
from pave_train.perf.stand_ins import random_frame
from pave_train.presets import Preset

EAGER = "eager"
TABLE_5 = ("PAVE, the paper, H200", 1.29, 63.6, 71.0, 10.6)
_TURN_S = 0.2


class Row(Timing):
    """The measurements of one way to compute a chunk."""

    runtime: str
    description: str
    resident_gb: float
    """The peak resident memory of its process, libraries included."""
    gpu_gb: float | None
    """The GPU memory that its process took, CUDA's context included."""
    share_of_peak: float
    """It can pass 1, where a runtime has faster kernels for this processor than PyTorch and NumPy."""
    ratio: float
    """The eager baseline's median time divided by this runtime's."""


class InferenceSpeed(Model):
    """The output of `pave bench infer`, `pave bench infer-compact` and `pave bench infer-paper`."""

    ratio: float
    """The eager baseline's median time divided by the first runtime's."""
    aim: float
    preset: str
    robot: str
    views: int
    weights: int
    """The number of weights in the bundle."""
    gflop: float
    """The GFLOP of the matmuls and convolutions in one call of the bundle's float32 graph."""
    peak_gflops: float
    """The GFLOP/s of one large matmul: in bf16 on a GPU, and otherwise in float32."""
    images_ms: float
    """The time to decode and resize views of the S1's sizes, which comes before each call."""
    images_in_turn_ms: float
    whole_p50_ms: float
    """The median time from the JPEGs to a chunk in the robot's units, with the first runtime."""
    whole_p95_ms: float
    tick_ms: float
    rows: tuple[Row, ...]

    def __str__(self) -> str:
        lines = [
            f"{self.preset} for {self.robot}: {self.views} views, {self.weights / 1e6:,.1f} M weights, "
            f"{self.gflop:,.4g} GFLOP a call; "
            f"the peak of PyTorch's and NumPy's matmuls is {self.peak_gflops:,.0f} GFLOP/s",
            "",
            _cells("Runtime", "p50 ms", "p95 ms", *STAGES, "memory GB", "of peak", "ratio"),
        ]
        for row in self.rows:
            times = map(milliseconds, (row.p50_ms, row.p95_ms, *(row.stages_ms.get(s, math.nan) for s in STAGES)))
            lines.append(_cells(row.runtime, *times, f"{row.resident_gb:.2f}", f"{row.share_of_peak:.1%}", row.ratio))
        lines += ["", *(f"{row.runtime}: {row.description}, {row.calls} calls" for row in self.rows)]
        lines.append(
            f"Images before a call: {self.images_ms:.1f} ms, or {self.images_in_turn_ms:.1f} one after another"
        )
        whole = f"{self.whole_p50_ms:.1f} ms, p95 {self.whole_p95_ms:.1f}"
        lines.append(f"From JPEGs to a chunk: {whole}; a tick is {self.tick_ms:.1f}")
        lines.append(f"Ratio: {self.ratio} (above 1 is better; aim: at least {self.aim:g} on a CPU)")
        on_gpu = [row for row in self.rows if row.gpu_gb is not None]
        if on_gpu:
            own = [(row.runtime, self.weights / 1e9, row.p50_ms, row.p95_ms, row.gpu_gb) for row in on_gpu]
            lines += ["", _cells("As in Table 5", "params B", "p50 ms", "p95 ms", "GPU GB", "critics", first=24)]
            lines += [_cells(name, *(f"{x:.2f}" for x in rest), 0, first=24) for name, *rest in [TABLE_5, *own]]
        return "\n".join(lines)


def _cells(name: object, *cells: object, first: int = 10) -> str:
    return f"{name!s:<{first}}" + "".join(f"{cell!s:>11}" for cell in cells)


def bench_infer(
    bundle: Path, preset: Preset, robot: str, runtimes: Sequence[str], calls: int, aim: float
) -> InferenceSpeed:
    """Write a bundle with random weights to `bundle`, and time `calls` calls of each runtime and of eager PyTorch.

    The contenders take turns, so that a change in the computer's speed affects them all. `aim` is the target ratio,
    which is only reported.
    """
    on_gpu = torch.cuda.is_available()
    runtimes = list(dict.fromkeys(runtimes or (["tensorrt", "torch", "onnx"] if on_gpu else ["onnx"])))
    loaders = {EAGER: partial(load_eager, preset, robot, bundle)}
    loaders |= {name: partial(load_policy, bundle, name) for name in runtimes}
    with ExitStack() as stack:
        contenders = []
        described = {}
        gpu_gb = {}
        call_s = {}
        for name, loader in loaders.items():
            console.print("Making the model and its bundle" if name == EAGER else f"Loading and verifying {name}")
            free_bytes = torch.cuda.mem_get_info()[0] if on_gpu else 0
            contender = stack.enter_context(closing(Contender(name)))
            contenders.append(contender)
            described[name] = contender.load(loader)
            call_s[name] = contender.call_seconds(1)[0]
            gpu_gb[name] = (free_bytes - torch.cuda.mem_get_info()[0]) / 1e9 if on_gpu and name != "onnx" else None
        # With a GPU, a runtime that takes seconds a call is limited to about a minute of calls.
        wanted = {name: min(calls, max(3, round(60 / each_s))) if on_gpu else calls for name, each_s in call_s.items()}
        turn = max(1, min(calls // 5, round(_TURN_S / call_s[EAGER])))
        seconds: dict[str, list[float]] = {name: [] for name in loaders}
        peak = _peak_gflops()
        for _ in track(range(0, calls, turn), "Timing", math.ceil(calls / turn)):
            for each in contenders:
                seconds[each.name] += each.call_seconds(max(0, min(turn, wanted[each.name] - len(seconds[each.name]))))
        timings = {c.name: Timing.of(seconds[c.name], c.stage_seconds(1 + wanted[c.name] // 10)) for c in contenders}
        resident_gb = {each.name: each.resident_gb() for each in contenders}
    interface = read_manifest(bundle, check_files=False).interface
    gflop = _gflop(bundle)
    peak = max(peak, _peak_gflops())
    rows = tuple(
        Row(
            **timing.model_dump(),
            runtime=name,
            description=described[name],
            resident_gb=resident_gb[name],
            gpu_gb=gpu_gb[name],
            share_of_peak=gflop / (timing.p50_ms / 1e3) / peak,
            ratio=round(timings[EAGER].p50_ms / timing.p50_ms, 2),
        )
        for name, timing in timings.items()
    )
    images_ms, images_in_turn_ms = _images_ms(interface)
    whole = Timing.of(_whole_seconds(bundle, runtimes[0], wanted[runtimes[0]]), [{}])
    return InferenceSpeed(
        ratio=rows[1].ratio,
        aim=aim,
        preset=preset.name,
        robot=robot,
        views=len(interface.cameras),
        weights=sum((bundle / weights_file(stage)).stat().st_size for stage in STAGES) // 4,
        gflop=gflop,
        peak_gflops=peak,
        images_ms=images_ms,
        images_in_turn_ms=images_in_turn_ms,
        whole_p50_ms=whole.p50_ms,
        whole_p95_ms=whole.p95_ms,
        tick_ms=1e3 / interface.rate_hz,
        rows=rows,
    )


def _whole_seconds(bundle: Path, runtime: str, calls: int) -> list[float]:
    """Time what the policy's node does for each request."""
    with closing(Policy(bundle, runtime=runtime)) as policy:
        frame = random_frame(policy.interface, policy.interface.max_delay)
        observation = Observation(
            images=dict(frame.images), joints=frame.state, posture=np.empty(0), state=frame.state, used=()
        )
        rng = np.random.default_rng(0)
        act = partial(policy.act, observation, frame.instruction, rng, committed=frame.committed)
        return [seconds_of(act) for _ in range(calls)]


def _gflop(bundle: Path) -> float:
    model = onnx.load(bundle / graph_file(WHOLE, Precision.FP32), load_external_data=False)
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    shapes = {
        v.name: [axis.dim_value for axis in v.type.tensor_type.shape.dim] for v in (*graph.value_info, *graph.input)
    }
    shapes |= {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    terms = {node.output[0]: shapes[node.input[0]][-1] for node in graph.node if node.op_type == "MatMul"}
    terms |= {node.output[0]: math.prod(shapes[node.input[1]][1:]) for node in graph.node if node.op_type == "Conv"}
    return float(sum(2 * math.prod(shapes[output]) * count for output, count in terms.items()) / 1e9)


def _peak_gflops() -> float:
    """Measure the GFLOP/s of one large matmul. On a CPU, take the better of PyTorch and NumPy."""
    if torch.cuda.is_available():
        size = 8192
        matrix = torch.randn(size, size, device="cuda", dtype=torch.bfloat16)
        products = [lambda: (matrix @ matrix)[0, 0].item()]
    else:
        size = 1536
        matrix = torch.randn(size, size)
        products = [lambda: (matrix @ matrix)[0, 0].item(), lambda: (matrix.numpy() @ matrix.numpy())[0, 0]]
    return 2 * size**3 / 1e9 / min(seconds_of(product) for product in products for _ in range(8))


def _images_ms(interface: Interface) -> tuple[float, float]:
    images = random_frame(interface).images
    size_px = interface.image_size_px
    ways = partial(decode_views, interface, images), lambda: [preprocess_image(i, size_px) for i in images.values()]
    together, in_turn = np.median([[1e3 * seconds_of(way) for way in ways] for _ in range(30)], 0).tolist()
    return together, in_turn
