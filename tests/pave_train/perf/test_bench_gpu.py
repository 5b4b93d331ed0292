import time
from functools import partial

import pytest

from pave_core.io.files import read_json
from pave_train.perf import gpu
from pave_train.perf.gpu_parts import busy_samples
from pave_train.presets import load_preset


def test_a_part_that_fails_is_named_in_the_file_beside_the_others_figures(tmp_path):
    out = tmp_path / "figures.json"
    report = gpu.bench_gpu(tmp_path, out, load_preset("tiny"), ["tensorrt", "onnx"], None, 3600)
    assert read_json(gpu.Report, out) == report
    assert list(report.failures) == ["tensorrt"]
    assert "choose the onnx runtime" in report.failures["tensorrt"]
    onnx = report.inference["onnx"]
    assert (tuple(onnx.stages_ms), onnx.share_of_limit < 1) == (("vision", "language", "decoder"), True)
    assert report.ratio == pytest.approx(report.inference["eager"].p50_ms / onnx.p50_ms, abs=0.01)
    assert (report.training.batch, report.training.busy_share) == (1, None)
    assert "not measured" in str(report)
    assert str(tmp_path) not in out.read_text()


def test_a_gpu_that_torch_cannot_use_is_not_passed_over_for_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "has_nvidia_gpu", lambda: True)
    report = gpu.bench_gpu(tmp_path, tmp_path / "figures.json", load_preset("tiny"), [], None, 0)
    assert list(report.failures) == ["eager", "trainer", "tensorrt", "torch"]


def test_a_part_that_outlasts_its_time_is_ended(tmp_path):
    assert "did not end within 1 s" in gpu._within(1, partial(time.sleep, 3600), tmp_path)


def test_the_busy_share_comes_from_nvidia_smi(tmp_path, monkeypatch):
    script = tmp_path / "nvidia-smi"
    script.write_text(f"#!/bin/sh\nprintf '90\\n[N/A]\\n70\\n'\ntouch {tmp_path}/said\nexec sleep 3600\n")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with busy_samples("GPU-0") as shares:
        while not (tmp_path / "said").exists():
            time.sleep(0.01)
    assert shares == [0.9, 0.7]
