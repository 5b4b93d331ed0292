"""Real engines from `tensorrt-rtx`, their cache, and the code that runs them on a simulated GPU."""

import json
import os
import shutil
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tensorrt_rtx
from cuda.bindings.driver import CUresult
from typer.testing import CliRunner

from pave_core.bundle.manifest import STAGE_OUTPUTS, STAGES, Precision, read_manifest
from pave_core.bundle.reference import ReferenceMiss
from pave_core.commands.engine import build_app, verify_app
from pave_core.errors import PaveError
from pave_core.io.files import write_json
from pave_core.policy import Policy
from pave_core.profile import load_profile
from pave_core.runtimes import engines
from pave_core.runtimes.engines import Engines
from pave_train.perf.stand_ins import random_paper, random_source, write_random_bundle


@pytest.fixture
def bundles():
    """The quick demo's, by round."""
    return [Path(os.environ["PAVE_TEST_WORKSPACE"], "rounds", number, "bundle") for number in "01"]


def built(bundle, *options):
    result = CliRunner().invoke(build_app, [str(bundle), "--json", *options], catch_exceptions=False)
    return {engine["part"]: engine["built"] for engine in json.loads(result.stdout)["engines"]}


def test_the_command_builds_once_and_the_next_round_keeps_the_vision_engine(pave, bundles, tmp_path):
    first = pave("engine", "build", bundles[0])
    assert (first.returncode, first.stdout.count("built in"), first.stderr.count("Building the")) == (0, 3, 3)
    assert not any(built(bundles[0]).values())
    assert built(bundles[1]) == {"vision": False, "language": True, "decoder": True}
    (vision,) = (tmp_path / "engines").glob("vision-*.engine")
    vision.write_bytes(vision.read_bytes()[:-1])
    assert built(bundles[1]) == {"vision": True, "language": False, "decoder": False}
    assert built(bundles[1], "--whole", "--precision", "fp32") == {"actor": True}


def test_engines_build_in_each_precision_and_a_mixed_build_reuses_their_stages(bundles, tmp_path, monkeypatch):
    real, tf32_flags = tensorrt_rtx.Builder.build_serialized_network, []

    def build(builder, network, config):
        tf32_flags.append(config.get_flag(tensorrt_rtx.BuilderFlag.TF32))
        return real(builder, network, config)

    monkeypatch.setattr(tensorrt_rtx.Builder, "build_serialized_network", build)
    for precision in Precision:
        assert built(bundles[1], "--precision", precision) == dict.fromkeys(STAGES, True)
    assert tf32_flags == [precision == "tf32" for precision in Precision for _ in STAGES]
    mixed = Engines(bundles[1], read_manifest(bundles[1]), "FP16, language = tf32", None)
    assert [(e.precision, e.attentions) for e in mixed.to_run()] == [("fp16", 0), ("tf32", 2), ("fp16", 0)]
    assert len(list((tmp_path / "engines").glob("*.engine"))) == len(tf32_flags) == 12


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--precision", "int8"], "no precision 'int8'"),
        (["--precision", "langauge=fp32"], "no stage 'langauge'.*language"),
        (["--precision", "bf16,fp16"], "two for all stages"),
        (["--precision", "language=fp32", "--whole"], "takes one precision"),
    ],
)
def test_a_wrong_precision_is_refused_with_its_cause(bundles, options, cause):
    with pytest.raises(PaveError, match=cause):
        built(bundles[1], *options)


def test_a_bundle_without_fp16_graphs_runs_and_says_how_to_get_them(bundles, tmp_path):
    bundle = shutil.copytree(bundles[1], tmp_path / "bundle")
    manifest = read_manifest(bundle)
    for path in bundle.glob("*.fp16.onnx"):
        path.unlink()
        del manifest.sha256[path.name]
    write_json(bundle / "bundle.json", manifest)
    assert Policy(bundle, runtime="onnx").agreement.passed
    with pytest.raises(PaveError, match="has no graph in fp16; move it away, and `pave export`"):
        built(bundle, "--precision", "decoder=fp16")


@pytest.mark.parametrize(("stage", "output"), STAGE_OUTPUTS.items())
def test_verify_names_the_stage_that_causes_a_miss(bundles, simulated_gpu, stage, output):
    simulated_gpu.distort = lambda name, x: 1 - 3 * x if name == output else x
    found = json.loads(CliRunner().invoke(verify_app, [str(bundles[1]), "--json"]).stdout)
    assert [name for name, share in found["share_of_limit_by_stage"].items() if share > 1] == [stage]
    assert f"The miss comes from {stage}. Try" in CliRunner().invoke(verify_app, [str(bundles[1])]).stdout
    assert not simulated_gpu.driver.held


def test_verify_says_whether_attention_was_fused(bundles, simulated_gpu):
    arguments = [str(bundles[1]), "--calls", "1", "--precision", "fp16,vision=fp32"]
    found = json.loads(CliRunner().invoke(verify_app, [*arguments, "--json"]).stdout)
    assert found["attention"] == {"language": {"fused": 2, "attentions": 2}}
    assert "in vision=fp32,language=fp16,decoder=fp16" in found["runtime"]
    simulated_gpu.fuses = False
    assert (
        "language: 0 of 2 attentions are fused; the others are NOT" in CliRunner().invoke(verify_app, arguments).stdout
    )


def test_two_layers_at_the_papers_widths_build_in_bf16(tmp_path):
    bundle, source = tmp_path / "bundle", random_source(random_paper(1 / 12), load_profile("libero"))
    assert (source.preset.encoder.layers, source.preset.language.layers, source.preset.decoder.layers) == (2, 2, 2)
    write_random_bundle(bundle, source)
    own = Engines(bundle, read_manifest(bundle), Precision.BF16, None)
    for stage in STAGES:
        # Half the float32 of the bundle: the casts were folded, and the unrolled steps share their weights.
        assert 0.45 < own.get(stage)[0].size_bytes / (bundle / f"{stage}.weights").stat().st_size < 0.7


def test_another_gpu_version_or_precision_has_engines_of_its_own(bundles, simulated_gpu, monkeypatch):
    def builds(precision=Precision.BF16):
        return Engines(bundles[0], read_manifest(bundles[0]), precision, engines.Gpu()).get("vision")[1]

    assert [builds(), builds(), builds(Precision.FP32)] == [True, False, True]
    simulated_gpu.driver.capability = [8, 6]
    assert builds()
    monkeypatch.setattr("tensorrt_rtx.__version__", "1.8")
    assert builds()
    simulated_gpu.driver.capability = [7, 5]
    with pytest.raises(PaveError, match=r"sm_75\) has no bfloat16"):
        builds()


def test_a_full_cache_loses_only_other_bundles_engines(bundles, tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "CACHE_BYTES", 1)
    (folder := tmp_path / "engines").mkdir()
    (folder / ".partial-1-x.engine").mkdir()
    (folder / f"actor-{'0' * 16}.engine").symlink_to("nowhere")
    (folder / "mine.engine").write_text("not PAVE's")
    files = [Engines(each, read_manifest(each), Precision.BF16, None).get("language")[0].file for each in bundles]
    assert {path.name for path in folder.glob("*.engine") if path.is_file()} == {files[1], "mine.engine"}


def test_a_call_only_replays_the_graph_and_closing_frees_everything(bundles, simulated_gpu):
    built(bundles[1], "--whole")
    policy, driver = Policy(bundles[1]), simulated_gpu.driver
    assert "whole, as a CUDA graph" in policy.runtime.description
    driver.calls.clear()
    policy.runtime.run(inputs := policy.inputs_of(policy.reference[0]))
    assert driver.calls == ["cuCtxSetCurrent", "cuGraphLaunch", "cuStreamSynchronize"]
    driver.failing["cuStreamSynchronize"] = CUresult.CUDA_ERROR_ILLEGAL_ADDRESS
    with pytest.raises(PaveError, match="cuStreamSynchronize gave CUDA_ERROR_ILLEGAL_ADDRESS"):
        policy.runtime.run(inputs)
    policy.close()
    assert not driver.held
    with pytest.raises(PaveError, match="closed"):
        policy.runtime.run(inputs)


def test_verify_passes_a_sound_engine_and_refuses_one_that_fails_on_black_images_only(bundles, simulated_gpu):
    passed = json.loads(CliRunner().invoke(verify_app, [str(bundles[1]), "--json", "--calls", "2"]).stdout)
    assert (passed["passed"], passed["calls"], tuple(passed["stages_ms"])) == (True, 2, STAGES)
    assert 0 < passed["actions"]["left_x"]["error"] < passed["actions"]["left_x"]["limit"] < 0.01

    simulated_gpu.distort = lambda name, x: x * np.nan if name == "features" and not x[..., 0::4].any() else x
    failed = CliRunner().invoke(verify_app, [str(bundles[1])])
    assert (type(failed.exception), failed.stdout.count("MISS")) == (ReferenceMiss, 14)
    assert not simulated_gpu.driver.held


def test_nothing_slower_is_taken_in_silence(bundles, simulated_gpu, monkeypatch, capsys):
    simulated_gpu.driver.failing["cuStreamEndCapture"] = CUresult.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
    policy = Policy(bundles[1])
    assert "WITHOUT a CUDA graph" in policy.runtime.description
    assert "every call will be slower" in capsys.readouterr().err
    policy.close()

    simulated_gpu.driver.failing["cuMemAllocHost"] = CUresult.CUDA_ERROR_OUT_OF_MEMORY
    with pytest.raises(PaveError, match="OUT_OF_MEMORY"):
        Policy(bundles[1])
    assert not simulated_gpu.driver.held

    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    engines.library.cache_clear()
    with pytest.raises(PaveError, match=r"TensorRT is not installed.*or choose the onnx runtime"):
        Policy(bundles[1])


def test_without_a_gpu_verify_says_so(pave, bundles):
    done = pave("engine", "verify", bundles[0])
    assert done.returncode == 1
    assert "no NVIDIA driver" in done.stderr or "NO_DEVICE" in done.stderr


def test_ctrl_c_ends_a_build_and_keeps_nothing_of_it(bundles, tmp_path, monkeypatch):
    real = engines.build_progress

    @contextmanager
    def interrupted(*arguments):
        with real(*arguments) as monitor:
            signal.raise_signal(signal.SIGINT)
            yield monitor

    monkeypatch.setattr(engines, "build_progress", interrupted)
    with pytest.raises(KeyboardInterrupt):
        Engines(bundles[0], read_manifest(bundles[0]), Precision.BF16, None).get("decoder")
    assert not list((tmp_path / "engines").iterdir())
