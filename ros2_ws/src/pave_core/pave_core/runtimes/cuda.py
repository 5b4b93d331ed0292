"""The little of CUDA's driver that TensorRT's execution needs, through NVIDIA's own bindings."""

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
    """The bindings' module. Importing it needs no GPU."""
    try:
        from cuda.bindings import driver as module
    except ImportError:
        raise PaveError("the tensorrt runtime needs CUDA's bindings: pip install 'cuda-bindings<13'") from None
    return module


def call(name: str, *arguments: object) -> Any:  # noqa: ANN401
    """The result of a driver's function, or an error that names it."""
    try:
        status, *results = getattr(driver(), name)(*arguments)
    except RuntimeError as error:
        raise PaveError(f"there is no NVIDIA driver here, or it is too old ({name}: {error})") from None
    if status != driver().CUresult.CUDA_SUCCESS:
        raise PaveError(f"the GPU failed: {name} gave {status.name}")
    return results[0] if results else None


class Gpu:
    """The first device that `CUDA_VISIBLE_DEVICES` leaves, which is also TensorRT's."""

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
    """A stream of its own, and the memory and graphs that are used on it. They last until `close`."""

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
        """Let the calling thread use it."""
        call("cuCtxSetCurrent", self._context)

    def on_device(self, size_bytes: int) -> int:
        """The address of new memory on the GPU."""
        address = call("cuMemAlloc", size_bytes)
        self._undo.callback(call, "cuMemFree", address)
        return int(address)

    def pinned(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
        """An array of zeros in page-locked memory, which the GPU copies without the CPU."""
        size_bytes = math.prod(shape) * dtype.itemsize
        address = call("cuMemAllocHost", size_bytes)
        self._undo.callback(call, "cuMemFreeHost", address)
        array = np.frombuffer(memoryview((ctypes.c_byte * size_bytes).from_address(int(address))), dtype).reshape(shape)
        array.fill(0)
        return array

    def upload(self, source: np.ndarray, address: int) -> None:
        """Queue a copy from a pinned array."""
        call("cuMemcpyHtoDAsync", address, source.ctypes.data, source.nbytes, self._stream)

    def download(self, address: int, target: np.ndarray) -> None:
        """Queue a copy into a pinned array."""
        call("cuMemcpyDtoHAsync", target.ctypes.data, address, target.nbytes, self._stream)

    def wait(self) -> None:
        """Until all that is queued has been done."""
        call("cuStreamSynchronize", self._stream)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Record what `enqueue` queues as a CUDA graph. Returns what queues it again, at the same addresses."""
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
        """Free it all, newest first."""
        self._undo.close()
