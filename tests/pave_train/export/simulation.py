"""A stand-in for a GPU, behind the installed bindings of CUDA and TensorRT.

Engines are really built. Only loading and running them is simulated, by computing their ONNX graph in PyTorch.
"""

import ctypes
import hashlib
import itertools
import re
import threading
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import onnx
import tensorrt_rtx as trt
import torch
from cuda.bindings import driver

from pave_core.bundle.manifest import graph_file
from pave_core.runtimes import cuda, engines
from pave_train.export.to_torch import load_module

ACCEPTS = {"str": str, "typing.SupportsInt": int, "typing_extensions.Buffer": bytes}
ACCEPTS["tensorrt_rtx_bindings.tensorrt_rtx.LayerInformationFormat"] = trt.LayerInformationFormat


def view(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_byte * size).from_address(address), dtype).reshape(shape)


class Driver:
    """Queued work happens only when someone waits for it, and a context belongs to one thread, as on a GPU."""

    def __init__(self):
        self.held, self.queue, self.calls, self.failing, self.capability = {}, [], [], {}, [8, 9]
        self._captured, self._thread, self._handles = None, threading.local(), itertools.count(100)

    def __getattr__(self, name):
        real = getattr(driver, name)
        if not name.startswith("cu"):
            return real

        def call(*arguments):
            with suppress(RuntimeError):  # The bindings convert the arguments before they miss the driver.
                real(*arguments)
            self.calls.append(name)
            if not name.startswith(("cuInit", "cuDevice", "cuCtx")) and not hasattr(self._thread, "context"):
                return driver.CUresult.CUDA_ERROR_INVALID_CONTEXT, None
            if name in self.failing:
                self._captured = None
                return self.failing[name], None
            if re.search("Free|Destroy|Release", name):
                del self.held[int(arguments[0])]
                return (driver.CUresult.CUDA_SUCCESS,)
            result = getattr(self, f"_{name}")(*arguments)
            return (driver.CUresult.CUDA_SUCCESS,) + (() if result is None else (result,))

        return call

    def enqueue(self, work, stream):
        assert self.held[int(stream)] == "stream"
        (self.queue if self._captured is None else self._captured).append(work)

    def _hold(self, thing, kind, handle=None):
        self.held[handle := next(self._handles) if handle is None else handle] = thing
        return kind(handle)

    def _memory(self, size, kind):
        memory = (ctypes.c_byte * size)(*[-1] * min(size, 64))
        return self._hold(memory, kind, ctypes.addressof(memory))

    def _copy(self, target, source, size, stream):
        assert len(self.held[target]) == len(self.held[source]) == size
        self.enqueue(lambda: ctypes.memmove(target, source, size), stream)

    _cuMemcpyHtoDAsync = _cuMemcpyDtoHAsync = _copy

    def _cuInit(self, flags):
        pass

    def _cuDeviceGet(self, ordinal):
        return driver.CUdevice(ordinal)

    def _cuDeviceGetName(self, length, device):
        return b"Simulated GPU\0".ljust(length)

    def _cuDeviceGetAttribute(self, attribute, device):
        return self.capability[attribute.name.endswith("MINOR")]

    def _cuDevicePrimaryCtxRetain(self, device):
        self._hold("context", int, int(device))
        return driver.CUcontext(1)

    def _cuCtxSetCurrent(self, context):
        self._thread.context = context

    def _cuStreamCreate(self, flags):
        return self._hold("stream", driver.CUstream)

    def _cuMemAlloc(self, size):
        return self._memory(size, driver.CUdeviceptr)

    def _cuMemAllocHost(self, size):
        return self._memory(size, int)

    def _cuStreamSynchronize(self, stream):
        assert self._captured is None
        while self.queue:
            self.queue.pop(0)()

    def _cuStreamBeginCapture(self, stream, mode):
        self._captured = []

    def _cuStreamEndCapture(self, stream):
        works, self._captured = self._captured, None
        return self._hold(works, driver.CUgraph)

    def _cuGraphInstantiate(self, graph, flags):
        return self._hold(self.held[int(graph)], driver.CUgraphExec)

    def _cuGraphLaunch(self, executable, stream):
        for work in self.held[int(executable)]:
            self.enqueue(work, stream)


class Like:
    """Has only such members as a class of TensorRT has, and takes only such arguments as its signatures do."""

    def __init__(self, real, **members):
        self._real, self._members = real, members

    def __getattr__(self, name):
        documented, member = getattr(self._real, name).__doc__, self._members[name]
        if not callable(member):
            return member

        def call(*arguments):
            signatures = [found.split(", ")[1:] for found in re.findall(rf"{name}\((self: .*)\) ->", documented)]
            needed = [[ACCEPTS.get(p.split(": ")[1], ()) for p in each if " = " not in p] for each in signatures]
            assert any(len(kinds) == len(arguments) and all(map(isinstance, arguments, kinds)) for kinds in needed)
            return member(*arguments)

        return call


def simulated_engine(path, gpu):
    graph, (module, inputs, output) = onnx.load(path, load_external_data=False).graph, load_module(path)
    tensors, addresses = {v.name: v.type.tensor_type for v in (*graph.input, *graph.output)}, {}
    shapes = {name: [axis.dim_value for axis in kind.shape.dim] for name, kind in tensors.items()}

    def execute(stream):
        kinds = {name: onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type) for name, kind in tensors.items()}
        arrays = {name: view(addresses[name], shapes[name], kinds[name]) for name in tensors}
        assert all(len(gpu.driver.held[addresses[name]]) == array.nbytes for name, array in arrays.items())

        def work():
            arrays[output][:] = gpu.distort(output, module(*(torch.from_numpy(arrays[n]) for n in inputs)).numpy())

        gpu.driver.calls.append("execute")
        gpu.driver.enqueue(work, stream)
        return True

    context = Like(
        trt.IExecutionContext,
        set_tensor_address=lambda name, address: not addresses.update({name: address}),
        execute_async_v3=execute,
    )
    kernel = "_gemm_mha_v2" if gpu.fuses else "__myl_MaxSubExpSumDiv"
    softmaxes = [
        f"Name: {kernel}_{i}, TacticName: {kernel}" for i, n in enumerate(graph.node) if n.op_type == "Softmax"
    ]
    inspector = Like(trt.EngineInspector, get_engine_information=lambda _: "\n".join(["Layers:", *softmaxes]))
    return Like(
        trt.ICudaEngine,
        create_engine_inspector=lambda: inspector,
        create_execution_context=lambda: context,
        num_io_tensors=len(tensors),
        get_tensor_name=list(tensors).__getitem__,
        get_tensor_shape=lambda name: trt.Dims(shapes[name]),
        get_tensor_dtype=lambda name: {1: trt.DataType.FLOAT, 6: trt.DataType.INT32}[tensors[name].elem_type],
    )


def install(monkeypatch):
    gpu = SimpleNamespace(driver=Driver(), distort=lambda name, values: values, fuses=True)
    build, real_runtime, graphs = engines.Engines._build, trt.Runtime, {}

    def remembered(self, part):
        engine = build(self, part)
        graphs[engine.sha256] = self._bundle / graph_file(part, engine.precision)
        return engine

    def runtime(logger):
        return Like(
            real_runtime,
            deserialize_cuda_engine=lambda blob: simulated_engine(graphs[hashlib.sha256(blob).hexdigest()], gpu),
        )

    monkeypatch.setenv("PAVE_TENSORRT", "tensorrt_rtx")
    monkeypatch.setattr(cuda, "driver", lambda: gpu.driver)
    monkeypatch.setattr(engines.Engines, "_build", remembered)
    monkeypatch.setattr(trt, "Runtime", runtime)
    for module in ("pave_core.runtimes", "pave_core.commands.engine"):
        monkeypatch.setattr(f"{module}.has_nvidia_gpu", lambda: True)
    return gpu
