"""The few CUDA driver calls that running TensorRT needs, through NVIDIA's own bindings."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from pave_core.errors import PaveError

_NAME_BYTES = 256


def driver() -> Any:  # noqa: ANN401
    """Import and return the module of CUDA's driver bindings. This needs no GPU."""
    try:
        from cuda.bindings import driver as module
    except ImportError:
        raise PaveError("the tensorrt runtime needs CUDA's bindings: pip install 'cuda-bindings<13'") from None
    return module


def call(name: str, *arguments: object) -> Any:  # noqa: ANN401
    """Call a function of the CUDA driver and return its result, or raise a `PaveError` that names it."""
    try:
        status, *results = getattr(driver(), name)(*arguments)
    except RuntimeError as error:
        raise PaveError(f"there is no NVIDIA driver here, or it is too old ({name}: {error})") from None
    if status != driver().CUresult.CUDA_SUCCESS:
        raise PaveError(f"the GPU failed: {name} gave {status.name}")
    return results[0] if results else None


class Gpu:
    """The first GPU that `CUDA_VISIBLE_DEVICES` leaves visible, which is also the one that TensorRT uses."""

    def __init__(self) -> None:
        try:
            call("cuInit", 0)
        except PaveError as error:
            raise PaveError(f"{error}; mend that, or choose the onnx runtime, which computes on the CPU") from None
        self.handle = call("cuDeviceGet", 0)
        kinds = driver().CUdevice_attribute
        self.name = call("cuDeviceGetName", _NAME_BYTES, self.handle).split(b"\0")[0].decode().strip()
        major = call("cuDeviceGetAttribute", kinds.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, self.handle)
        minor = call("cuDeviceGetAttribute", kinds.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, self.handle)
        self.capability: tuple[int, int] = major, minor

    def __str__(self) -> str:
        return "{} (sm_{}{})".format(self.name, *self.capability)


class Stream:
    """A CUDA stream, with the memory and graphs that are used on it. They last until `close`."""

    def __init__(self, gpu: Gpu) -> None:
        self._undo = ExitStack()
        self._context = call("cuDevicePrimaryCtxRetain", gpu.handle)
        self._undo.callback(call, "cuDevicePrimaryCtxRelease", gpu.handle)
        self.enter()
        self._stream = call("cuStreamCreate", int(driver().CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._undo.callback(call, "cuStreamDestroy", self._stream)

    def __int__(self) -> int:
        return int(self._stream)

    def enter(self) -> None:
        """Make the stream's CUDA context current, so that the calling thread can use the stream."""
        call("cuCtxSetCurrent", self._context)

    def on_device(self, size_bytes: int) -> int:
        """Allocate memory on the GPU, and return its address."""
        address = call("cuMemAlloc", size_bytes)
        self._undo.callback(call, "cuMemFree", address)
        return int(address)

    def pinned(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
        """Allocate an array of zeros in page-locked memory, which the GPU copies without the CPU."""
        size_bytes = math.prod(shape) * dtype.itemsize
        address = call("cuMemAllocHost", size_bytes)
        self._undo.callback(call, "cuMemFreeHost", address)
        array = np.frombuffer(memoryview((ctypes.c_byte * size_bytes).from_address(int(address))), dtype).reshape(shape)
        array.fill(0)
        return array

    def upload(self, source: np.ndarray, address: int) -> None:
        """Queue a copy from a pinned array to an address on the GPU."""
        call("cuMemcpyHtoDAsync", address, source.ctypes.data, source.nbytes, self._stream)

    def download(self, address: int, target: np.ndarray) -> None:
        """Queue a copy from an address on the GPU to a pinned array."""
        call("cuMemcpyDtoHAsync", target.ctypes.data, address, target.nbytes, self._stream)

    def wait(self) -> None:
        """Block until all the queued work is done."""
        call("cuStreamSynchronize", self._stream)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Record what `enqueue` queues as a CUDA graph, and return a function that replays it at the same addresses."""
        call("cuStreamBeginCapture", self._stream, driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        try:
            enqueue()
        finally:
            graph = call("cuStreamEndCapture", self._stream)
            self._undo.callback(call, "cuGraphDestroy", graph)
        executable = call("cuGraphInstantiate", graph, 0)
        self._undo.callback(call, "cuGraphExecDestroy", executable)
        return lambda: call("cuGraphLaunch", executable, self._stream)

    def close(self) -> None:
        """Free the graphs, the memory and the stream, newest first."""
        self._undo.close()
