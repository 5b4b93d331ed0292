"""The PyTorch runtime: a bundle's stages compiled, and on a GPU replayed as one CUDA graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pave_core.arrays import Floats
from pave_core.bundle.manifest import STAGE_OUTPUTS, STAGES, Manifest, Precision, graph_file
from pave_core.errors import PaveError
from pave_core.io.progress import console
from pave_core.runtimes import seconds_of
from pave_core.runtimes.inputs import GraphInputs
from pave_core.runtimes.precisions import Precisions
from pave_train.compute.devices import has_usable_gpu
from pave_train.export.to_torch import load_module

_WARM_UPS = 2


class TorchRuntime:
    """Runs a bundle on the GPU if there is one, there in bf16 by default. The first call compiles for minutes."""

    def __init__(self, bundle: Path, manifest: Manifest, precision: str | None) -> None:
        self._gpu = has_usable_gpu()
        self._device = torch.device("cuda" if self._gpu else "cpu")
        self._precisions = Precisions(precision, Precision.BF16 if self._gpu else Precision.FP32)
        self._precisions.check(bundle, manifest)
        if not self._gpu and Precision.TF32 in self._precisions.by_stage.values():
            raise PaveError("tf32 needs an NVIDIA GPU; on a CPU, choose fp32")
        self.precision = self._precisions.coarsest
        place = f"as a CUDA graph on {torch.cuda.get_device_name()}" if self._gpu else "on the CPU"
        self.description = f"PyTorch {torch.__version__} in {self._precisions}, compiled, {place}"
        self._stages: dict[str, tuple[Callable[..., Tensor], list[str], str]] = {}
        for stage in STAGES:
            module, inputs, output = load_module(bundle / graph_file(stage, self._precisions.of(stage)))
            compiled = torch.compile(module.to(self._device), fullgraph=True, dynamic=False)
            self._stages[stage] = compiled, inputs, output
        self._values: dict[str, Tensor] = {}
        self._pinned: dict[str, Tensor] = {}
        self._replay: Callable[[], None] = self._all_stages

    def run(self, inputs: GraphInputs) -> Floats:
        """Return the normalised chunk [1, horizon, action size]."""
        if not self._pinned:
            self._prepare(inputs)
        for name, array in inputs.named().items():
            np.copyto(self._pinned[name].numpy(), array)
            self._values[name].copy_(self._pinned[name], non_blocking=True)
        self._replay()
        return np.array(self._values["actions"].cpu().numpy())

    def stage_seconds(self, inputs: GraphInputs) -> dict[str, float]:
        """Time each stage on its own, and so without the CUDA graph."""
        self.run(inputs)
        values = dict(self._values)

        def finished(stage: str) -> None:
            self._stage(stage, values)
            if self._gpu:
                torch.cuda.synchronize()

        return {stage: seconds_of(partial(finished, stage)) for stage in STAGES}

    def run_stage(self, stage: str, values: Mapping[str, np.ndarray]) -> Floats:
        """See `Staged`."""
        tensors = {name: torch.from_numpy(array).to(self._device) for name, array in values.items()}
        self._stage(stage, tensors)
        return np.array(tensors[STAGE_OUTPUTS[stage]].cpu().numpy())

    def close(self) -> None:
        """Give the device's memory back."""
        self._stages = {}
        self._values = {}
        self._replay = self._all_stages
        torch.cuda.empty_cache()

    def _prepare(self, example: GraphInputs) -> None:
        console.print("Compiling the policy for PyTorch")
        arrays = {name: torch.from_numpy(array) for name, array in example.typed().items()}
        self._values = {name: array.to(self._device, copy=True) for name, array in arrays.items()}
        try:
            self._all_stages()
        except torch._dynamo.exc.TorchDynamoException as error:
            raise PaveError(f"PyTorch cannot compile the policy: {' '.join(str(error).split())[:300]}") from None
        if self._gpu:
            self._capture()
        self._pinned = {name: array.pin_memory() if self._gpu else array.clone() for name, array in arrays.items()}

    def _capture(self) -> None:
        stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        graph = torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UPS):
                self._all_stages()
        torch.cuda.synchronize()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._all_stages()
        self._replay = graph.replay

    def _all_stages(self) -> None:
        for stage in STAGES:
            self._stage(stage, self._values)

    @torch.no_grad()
    def _stage(self, stage: str, values: dict[str, Tensor]) -> None:
        module, inputs, output = self._stages[stage]
        with _tf32(self._precisions.of(stage) == Precision.TF32):
            values[output] = module(*(values[name] for name in inputs))


@contextmanager
def _tf32(allowed: bool) -> Iterator[None]:
    """Allow or forbid TF32 for both matmuls and convolutions. By default PyTorch uses it for convolutions only."""
    products = torch.backends.cuda.matmul
    convolutions = torch.backends.cudnn
    before = products.allow_tf32, convolutions.allow_tf32
    products.allow_tf32 = convolutions.allow_tf32 = allowed
    try:
        yield
    finally:
        products.allow_tf32, convolutions.allow_tf32 = before
