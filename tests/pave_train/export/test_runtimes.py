"""Every runtime, behind one interface. Those marked `gpu` run wherever there is one."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from pave_core.bundle.manifest import STAGES
from pave_core.bundle.reference import TOLERANCE
from pave_core.episode import Condition
from pave_core.errors import PaveError
from pave_core.observation import Observation
from pave_core.policy import Policy
from pave_core.profile import load_profile
from pave_core.runtimes.inputs import graph_inputs
from pave_train.export.bundling import run_eager
from pave_train.export.to_torch import load_module
from pave_train.perf.infer import bench_infer
from pave_train.perf.stand_ins import INSTRUCTION, random_frame, random_paper, random_source, write_random_bundle
from pave_train.presets import load_preset

GPU = pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ON_A_GPU = [pytest.param(name, each, marks=GPU) for name in ("tensorrt", "torch") for each in (None, "fp32")]
FINER = [pytest.param(name, each, marks=GPU) for name in ("tensorrt", "torch") for each in ("fp16", "tf32")]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Shallow, for PyTorch to compile it quickly."""
    preset = load_preset("tiny").changed(["language.layers=1", "decoder.euler_steps=1"])
    source, folder = random_source(preset, load_profile("s1_demo")), tmp_path_factory.mktemp("runtimes") / "bundle"
    write_random_bundle(folder, source)
    return folder, source


def check(policy, source, delays):
    """Calls in a row with other inputs, from another thread than loaded it, each give the trained model's chunk."""
    interface, cameras, given = source.interface, source.interface.cameras, []
    for i, (count, condition) in enumerate(zip(delays, Condition, strict=False)):
        frame = random_frame(interface, count)
        images = {camera: frame.images[other] for camera, other in zip(cameras, np.roll(cameras, i), strict=True)}
        observation = Observation(images, frame.state, frame.state, frame.state, ())
        with ThreadPoolExecutor(1) as thread:
            rng = np.random.default_rng(i)
            actions = thread.submit(policy.act, observation, INSTRUCTION, rng, condition, frame.committed).result()
        noise, prompt = np.random.default_rng(i).standard_normal(actions.shape), policy.prompt(INSTRUCTION, condition)
        inputs = graph_inputs(interface, images, frame.state, prompt, noise, frame.committed, condition)
        assert np.array_equal(actions[:count], frame.committed)
        given.append((actions, policy.runtime.run(inputs), run_eager(source.model, inputs)))
    for actions, normalised, expected in given:
        np.testing.assert_allclose(actions, expected[0], atol=TOLERANCE[policy.runtime.precision])
        np.testing.assert_allclose(normalised[0], actions, atol=1e-6)
    assert tuple(policy.runtime.stage_seconds(inputs)) == STAGES
    policy.close()


@pytest.mark.parametrize(
    ("name", "precision"), [("onnx", None), ("torch", None), ("simulated", None), *ON_A_GPU, *FINER]
)
def test_a_runtime_computes_what_was_trained(made, name, precision, request):
    if name == "simulated":
        request.getfixturevalue("simulated_gpu")
    policy = Policy(made[0], runtime=name.replace("simulated", "auto"), precision=precision)
    on_gpu = name == "simulated" or (name != "onnx" and torch.cuda.is_available())
    assert policy.runtime.precision == (precision or ("bf16" if on_gpu else "fp32"))
    assert ("as a CUDA graph" in policy.runtime.description) == on_gpu
    check(policy, made[1], [0, 4, 1])


@pytest.mark.parametrize(("name", "precision"), ON_A_GPU[::2])
def test_a_runtime_on_a_gpu_computes_two_layers_at_the_papers_widths(tmp_path, name, precision):
    write_random_bundle(tmp_path / "bundle", source := random_source(random_paper(1 / 12), load_profile("s1")))
    check(Policy(tmp_path / "bundle", runtime=name, precision=precision), source, [0, 8])


def test_more_committed_actions_than_were_trained_are_refused(made):
    frame = random_frame(made[1].interface, 5)
    observation = Observation(frame.images, frame.state, frame.state, frame.state, ())
    with pytest.raises(PaveError, match="5 actions are committed; the policy was trained for 4"):
        Policy(made[0], runtime="onnx").act(
            observation, INSTRUCTION, np.random.default_rng(), committed=frame.committed
        )


def test_the_benchmark_times_both_sides_and_counts_the_graphs_products(tmp_path):
    result = bench_infer(tmp_path / "bundle", load_preset("tiny"), "s1_demo", ["onnx"], 4, 2)
    eager, onnx = result.rows
    assert [(row.runtime, row.calls, tuple(row.stages_ms)) for row in result.rows] == [
        (name, 4, STAGES) for name in ("eager", "onnx")
    ]
    assert result.ratio == pytest.approx(eager.p50_ms / onnx.p50_ms, abs=0.01)
    module, names, _ = load_module(tmp_path / "bundle" / "actor.fp32.onnx")
    policy = Policy(tmp_path / "bundle", runtime="onnx")
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        module(*(torch.from_numpy(policy.inputs_of(policy.reference[0]).typed()[name]) for name in names))
    assert result.gflop == pytest.approx(counter.get_total_flops() / 1e9)
    assert "of peak" in str(result)
