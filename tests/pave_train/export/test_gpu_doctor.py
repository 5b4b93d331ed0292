"""`pave doctor` on a simulated GPU. Its engine is really built, and only running it is simulated."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest
import tensorrt_rtx as trt
from cuda.bindings.driver import CUresult

from pave_ops.doctor import gpu
from pave_ops.doctor.findings import Verdict


@pytest.fixture
def engine(simulated_gpu, monkeypatch):
    """Its `compute` stands for what the GPU does with the engine."""
    engine = SimpleNamespace(compute=np.square)
    addresses = {}

    def work():
        values, squares = ((ctypes.c_float * 8).from_address(addresses[name]) for name in ("values", "squares"))
        squares[:] = engine.compute(values[:])

    context = SimpleNamespace(
        set_tensor_address=addresses.__setitem__,
        execute_async_v3=lambda stream: simulated_gpu.driver.enqueue(work, stream),
    )
    loaded = SimpleNamespace(create_execution_context=lambda: context)
    monkeypatch.setattr(trt, "Runtime", lambda _: SimpleNamespace(deserialize_cuda_engine=lambda _: loaded))
    return engine


def findings():
    return {each.check: each for each in gpu.checks(Verdict.FAILED)}


def test_tensorrt_passes_only_if_its_engine_computes_the_right_numbers(simulated_gpu, engine):
    assert [each.verdict for each in findings().values()] == ["ok", "ok"]
    assert not simulated_gpu.driver.held
    engine.compute = np.negative
    assert "computed wrong numbers" in findings()["TensorRT"].detail


def test_a_tensorrt_that_imports_but_cannot_start_cuda_gets_its_remedy(simulated_gpu, monkeypatch):
    def builder(_):
        raise TypeError("pybind11::init(): factory function returned nullptr")

    monkeypatch.setattr(trt, "Builder", builder)
    finding = findings()["TensorRT"]
    assert finding.verdict == "failed"
    assert "tensorrt-cu12" in finding.remedy


def test_a_gpu_that_has_a_name_but_no_memory_to_give_fails(simulated_gpu):
    simulated_gpu.driver.failing["cuMemAlloc"] = CUresult.CUDA_ERROR_OUT_OF_MEMORY
    (finding,) = findings().values()
    assert finding.verdict == "failed"
    assert "CUDA_ERROR_OUT_OF_MEMORY" in finding.detail
