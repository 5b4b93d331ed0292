"""The TensorRT runtime. A call fills fixed pinned buffers, and replays one CUDA graph of the copies and the engines."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pave_core.arrays import Floats
from pave_core.bundle.manifest import STAGE_OUTPUTS, Manifest
from pave_core.errors import PaveError
from pave_core.io.progress import console
from pave_core.runtimes import seconds_of
from pave_core.runtimes.cuda import Gpu, Stream
from pave_core.runtimes.engines import Engines, library
from pave_core.runtimes.inputs import GraphInputs

_OUTPUT = "actions"


class Fusion(NamedTuple):
    """How many of an engine's attentions run as one kernel each. The others write their scores to memory."""

    fused: int
    attentions: int | None


class TensorRtRuntime:
    """A `Runtime` that runs TensorRT engines, and first builds those that are not in the cache.

    Stages pass their tensors on by name, on the GPU.
    """

    def __init__(self, bundle: Path, manifest: Manifest, precision: str | None) -> None:
        gpu = Gpu()
        self._trt, logger = library()
        engines = Engines(bundle, manifest, precision, gpu)
        self.precision = engines.precisions.coarsest
        self._parts = parts = engines.to_run()
        self._stream = Stream(gpu)
        self._contexts: dict[str, Any] = {}
        self._engines: list[Any] = []
        self._addresses: dict[str, int] = {}
        self._pinned: dict[str, np.ndarray] = {}
        self._loader = self._trt.Runtime(logger)
        self._closed = False
        self.description = (
            f"{engines.library} in {engines.precisions} on {gpu}, {'whole' if len(parts) == 1 else 'by stage'}"
        )
        try:
            for part in parts:
                self._load(part.part, engines.folder / part.file)
            self._launch = self._captured()
        except BaseException:
            self.close()
            raise

    def run(self, inputs: GraphInputs) -> Floats:
        """Run the engines, and return the normalised chunk [1, horizon, action size]."""
        if self._closed:
            raise PaveError("the runtime has been closed")
        self._stream.enter()
        for name, array in inputs.named().items():
            np.copyto(self._pinned[name], array)
        # Should the GPU ever fail to write, the last chunk must not pass for this one.
        self._pinned[_OUTPUT].fill(np.nan)
        self._launch()
        self._stream.wait()
        return self._pinned[_OUTPUT].copy()

    def stage_seconds(self, inputs: GraphInputs) -> dict[str, float]:
        """Return the seconds that each engine takes when it runs alone, and so without the CUDA graph."""
        self.run(inputs)

        def finished(part: str) -> None:
            self._execute(part)
            self._stream.wait()

        return {part: seconds_of(partial(finished, part)) for part in self._contexts}

    def run_stage(self, stage: str, values: Mapping[str, np.ndarray]) -> Floats:
        """Return one stage's output, given the graph's inputs and the earlier stages' outputs by name."""
        if stage not in self._contexts:
            raise PaveError("one engine holds all stages; `pave engine build` without --whole parts them")
        self._stream.enter()
        for name, array in values.items():
            np.copyto(self._pinned[name], array)
            self._stream.upload(self._pinned[name], self._addresses[name])
        self._execute(stage)
        output = STAGE_OUTPUTS[stage]
        self._stream.download(self._addresses[output], self._pinned[output])
        self._stream.wait()
        return self._pinned[output].copy()

    def fusion(self) -> dict[str, Fusion]:
        """Count the fused attention kernels, which TensorRT names `mha`, in each engine that has attention."""
        found = {}
        for part, engine in zip(self._parts, self._engines, strict=True):
            inspector = engine.create_engine_inspector()
            inspector.execution_context = self._contexts[part.part]
            layers = inspector.get_engine_information(self._trt.LayerInformationFormat.ONELINE).splitlines()
            if part.attentions != 0:
                found[part.part] = Fusion(sum("_mha" in layer.lower() for layer in layers), part.attentions)
        return found

    def close(self) -> None:
        """Free the GPU's memory. A second call does nothing."""
        if self._closed:
            return
        self._closed = True
        with suppress(PaveError):  # A GPU that has failed refuses this too, and the first error is the one to see.
            self._stream.enter()
            self._stream.wait()
        self._pinned.clear()
        self._contexts.clear()  # Contexts must be freed before their engines.
        self._engines.clear()
        with suppress(PaveError):
            self._stream.close()

    def _load(self, part: str, path: Path) -> None:
        engine = self._loader.deserialize_cuda_engine(path.read_bytes())
        context = None if engine is None else engine.create_execution_context()
        if context is None:
            remedy = "the GPU may lack the memory, or else `pave engine build --again` mends it"
            raise PaveError(f"{path}: TensorRT cannot load it; {remedy}")
        self._engines.append(engine)
        self._contexts[part] = context
        types = {self._trt.DataType.FLOAT: np.dtype(np.float32), self._trt.DataType.INT32: np.dtype(np.int32)}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            if name not in self._addresses:
                shape = tuple(engine.get_tensor_shape(name))
                dtype = types[engine.get_tensor_dtype(name)]
                self._addresses[name] = self._stream.on_device(math.prod(shape) * dtype.itemsize)
                self._pinned[name] = self._stream.pinned(shape, dtype)
            if not context.set_tensor_address(name, self._addresses[name]):
                raise PaveError(f"{path}: TensorRT refuses the address of {name}")

    def _captured(self) -> Callable[[], None]:
        # TensorRT finishes its own set-up in the first call, which therefore cannot be captured.
        self._enqueue()
        self._stream.wait()
        try:
            replay = self._stream.capture(self._enqueue)
        except PaveError as error:
            self.description += ", WITHOUT a CUDA graph"
            console.print(f"Warning: every call will be slower, for no CUDA graph could be captured ({error})")
            return self._enqueue
        self.description += ", as a CUDA graph"
        return replay

    def _enqueue(self) -> None:
        for name, array in self._pinned.items():
            if name in GraphInputs._fields:
                self._stream.upload(array, self._addresses[name])
        for part in self._contexts:
            self._execute(part)
        self._stream.download(self._addresses[_OUTPUT], self._pinned[_OUTPUT])

    def _execute(self, part: str) -> None:
        if not self._contexts[part].execute_async_v3(int(self._stream)):
            raise PaveError(f"TensorRT could not run the {part} engine")
