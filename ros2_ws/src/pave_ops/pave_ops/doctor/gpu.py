"""Tries the GPU for real: a driver or a TensorRT that loads may still be unable to compute."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from pave_core.errors import PaveError
from pave_core.runtimes.cuda import Gpu, Stream
from pave_core.runtimes.engines import library
from pave_ops.doctor.devices import gpu_remedy
from pave_ops.doctor.findings import Finding, Verdict, tried

_VALUES = np.arange(8, dtype=np.float32)
_TENSORRT_REMEDY = (
    "install the TensorRT that suits this driver: JetPack's on a Jetson, and tensorrt-cu12 where `nvidia-smi` shows a "
    "CUDA below 13. docs/how-to/deploy.md has the versions"
)


def checks(without_tensorrt: Verdict) -> Iterator[Finding]:
    """Copy numbers through the GPU, then build and run a TensorRT engine, whose failure gets `without_tensorrt`."""
    cuda = tried("GPU", _try_cuda, gpu_remedy())
    yield cuda
    if cuda.verdict == Verdict.OK:
        yield tried("TensorRT", _try_tensorrt, _TENSORRT_REMEDY, without_tensorrt)


def _try_cuda() -> str:
    gpu = Gpu()
    with closing(Stream(gpu)) as stream:
        address = stream.on_device(_VALUES.nbytes)
        result = _round_trip(stream, address, address, lambda: None)
    if not np.array_equal(result, _VALUES):
        raise PaveError(f"the {gpu} did not give back the numbers that were copied to it")
    return str(gpu)


def _try_tensorrt() -> str:
    trt, logger = library()
    name = f"{trt.__name__} {trt.__version__}"
    gpu = Gpu()
    with closing(Stream(gpu)) as stream:
        try:
            result = _run(trt.Runtime(logger), _build_squaring(trt, logger, gpu), stream)
        except (TypeError, RuntimeError) as error:  # TensorRT raises TypeError when CUDA does not start.
            raise PaveError(f"{name} cannot use the {gpu}: {error}") from None
    if not np.array_equal(result, _VALUES**2):
        raise PaveError(f"{name} computed wrong numbers on the {gpu}")
    return f"{name} built and ran an engine"


def _build_squaring(trt: Any, logger: Any, gpu: Gpu) -> bytes:  # noqa: ANN401
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    values = network.add_input("values", trt.float32, _VALUES.shape)
    squares = network.add_elementwise(values, values, trt.ElementWiseOperation.PROD).get_output(0)
    squares.name = "squares"
    network.mark_output(squares)
    config = builder.create_builder_config()
    if hasattr(trt, "ComputeCapability"):  # tensorrt-rtx would build for RTX cards, whichever GPU is here.
        own = getattr(trt.ComputeCapability, "SM{}{}".format(*gpu.capability), trt.ComputeCapability.CURRENT)
        config.num_compute_capabilities = 1
        config.set_compute_capability(own, 0)
    built = builder.build_serialized_network(network, config)
    if built is None:
        raise RuntimeError("it cannot build an engine")
    return bytes(built)


def _run(loader: Any, built: bytes, stream: Stream) -> np.ndarray:  # noqa: ANN401
    engine = loader.deserialize_cuda_engine(built)
    context = None if engine is None else engine.create_execution_context()
    if context is None:
        raise RuntimeError("it cannot load the engine that it built")
    source = stream.on_device(_VALUES.nbytes)
    target = stream.on_device(_VALUES.nbytes)
    context.set_tensor_address("values", source)
    context.set_tensor_address("squares", target)
    return _round_trip(stream, source, target, lambda: context.execute_async_v3(int(stream)))


def _round_trip(stream: Stream, source: int, target: int, enqueue: Callable[[], object]) -> np.ndarray:
    """Copy the values to `source`, queue some work, and return what `target` then holds."""
    sent = stream.pinned(_VALUES.shape, _VALUES.dtype)
    received = stream.pinned(_VALUES.shape, _VALUES.dtype)
    sent[:] = _VALUES
    stream.upload(sent, source)
    enqueue()
    stream.download(target, received)
    stream.wait()
    return received.copy()
