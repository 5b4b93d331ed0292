"""The deployment graph against the modules that were trained, for every kind of part."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from pave_core.bundle.manifest import STAGES, Precision, graph_file, read_manifest
from pave_core.episode import Condition
from pave_core.policy import Policy
from pave_core.profile import load_profile
from pave_core.runtimes.inputs import graph_inputs
from pave_train.export.bundling import run_eager
from pave_train.export.to_torch import load_module
from pave_train.perf.stand_ins import INSTRUCTION, random_frame, random_source, write_random_bundle
from pave_train.presets import load_preset

VIT = "weights: random, width: 32, layers: 2, heads: 2, mlp_width: 64"
TRANSFORMER = "decoder={kind: transformer, width: 64, layers: 2, heads: 4, mlp_width: 192, state_width: 96, queries: 1}"
LITERAL = "decoder={relative: false, conditioned: false, reads_visual: false}"
LIKE_THE_PAPER = [TRANSFORMER, LITERAL, "decoder={output: velocity, layers: 3, queries: 3}"]
LIKE_THE_PAPER += ["modulated=false", "language={kv_heads: 2, lora_rank: 4}"]
LIKE_COMPACT = [
    "encoder={kind: resnet, weights: random, image_size_px: 32, layers: 2, width: 16, patch_px: 16}",
    "keypoints={}",
    "language.kind=gpt_neox",
]
KINDS = {
    "tiny": [],
    "like compact": LIKE_COMPACT,
    "vjepa2.1": [f"encoder={{kind: vjepa2.1, image_size_px: 48, {VIT}}}", *LIKE_THE_PAPER],
    "vjepa2, long": [f"encoder={{kind: vjepa2, image_size_px: 224, {VIT}}}", *LIKE_THE_PAPER, "max_delay=0"],
    "dinov2, llama, a guided transformer": [
        f"encoder={{kind: dinov2, image_size_px: 28, patch_px: 14, {VIT}}}",
        "language.kind=llama",
        TRANSFORMER,
        "decoder.output=velocity",
    ],
    "siglip": [f"encoder={{kind: siglip, image_size_px: 32, {VIT}}}", TRANSFORMER, LITERAL, "decoder.euler_steps=3"],
}


def source_of(kind, seed=0):
    """No bias is left at zero and no scale at one, where a graph that forgot it would pass."""
    source = random_source(load_preset("tiny").changed([*KINDS[kind], f"seed={seed}"]), load_profile("s1_demo"))
    for part, own_seed in ((source.model.encoder, 0), (source.model.actor, seed)):
        torch.manual_seed(own_seed)
        for values in part.state_dict().values():
            values += 0.05 * torch.randn_like(values)
    if source.interface.guidance is None:
        return source
    source.model.actor.decoder.conditions.normal_()
    return source._replace(interface=source.interface.model_copy(update={"guidance": 2.5}))


@pytest.fixture(scope="module", params=KINDS)
def made(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs") / "bundle"
    write_random_bundle(folder, source := source_of(request.param))
    return folder, source


def inputs_for(source, committed=0, condition=Condition.POSITIVE):
    interface, frame = source.interface, random_frame(source.interface, committed)
    prompt = interface.prompt.encode(source.tokenizer, INSTRUCTION, interface.in_prompt(condition))
    noise = np.random.default_rng(1).standard_normal((interface.horizon, 14))
    return graph_inputs(interface, frame.images, frame.state, prompt, noise, frame.committed, condition)


def interpreted(path, inputs):
    module, names, _ = load_module(path)
    return module(*(torch.from_numpy(inputs.typed()[name]) for name in names)).numpy()


def test_one_graph_serves_every_condition_and_delay(made):
    folder, source = made
    runtime, chunks = Policy(folder, runtime="onnx").runtime, []
    for committed, condition in [*((0, each) for each in Condition), (source.interface.max_delay, Condition.NULL)]:
        inputs = inputs_for(source, committed, condition)
        chunks.append(runtime.run(inputs))
        np.testing.assert_allclose(chunks[-1], run_eager(source.model, inputs), atol=5e-5)
        np.testing.assert_array_equal(chunks[-1][0, :committed], inputs.prefix[0, :committed])
    assert np.abs(chunks[0] - chunks[1]).max() > 1e-3


def test_the_whole_graph_is_the_same_model_at_every_precision(made):
    folder, source = made
    inputs = inputs_for(source, source.interface.max_delay // 2)
    expected, whole = run_eager(source.model, inputs), folder / "actor.fp32.onnx"
    np.testing.assert_allclose(onnxruntime.InferenceSession(whole).run(None, inputs.typed())[0], expected, atol=5e-5)
    np.testing.assert_allclose(interpreted(whole, inputs), expected, atol=5e-5)
    assert 1e-4 < np.abs(interpreted(folder / "actor.bf16.onnx", inputs) - expected).max() < 0.05
    assert 1e-5 < np.abs(interpreted(folder / "actor.fp16.onnx", inputs) - expected).max() < 0.01


@pytest.mark.parametrize(
    ("precision", "kind"), [("bf16", onnx.TensorProto.BFLOAT16), ("fp16", onnx.TensorProto.FLOAT16)]
)
def test_shapes_are_static_and_only_products_and_their_neighbours_are_narrow(made, precision, kind):
    onnx.checker.check_model(made[0] / f"actor.{precision}.onnx", full_check=True)
    model = onnx.load(made[0] / f"actor.{precision}.onnx", load_external_data=False)
    graph = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph
    types = {value.name: value.type.tensor_type for value in (*graph.value_info, *graph.input, *graph.output)}
    assert all(axis.dim_value for each in types.values() for axis in each.shape.dim)
    assert {types[v.name].elem_type for v in (*graph.input, *graph.output)} == {1, 6}  # float32 and int32
    narrow = {node.op_type for node in graph.node if types[node.output[0]].elem_type == kind}
    assert "MatMul" in narrow
    assert not narrow & {"LayerNormalization", "ReduceMean", "Where", "Sub", "Div", "Softmax"}
    makers = {node.output[0]: node for node in graph.node}
    scores = [makers[node.input[0]] for node in graph.node if node.op_type == "Softmax"]
    products = [makers[node.input[0]] if node.op_type == "Add" else node for node in scores]
    assert "MatMul" in {node.op_type for node in products}
    assert not any(node.op_type == "Cast" or types[node.output[0]].elem_type == kind for node in products)


def test_pytorch_fuses_every_attention_at_every_precision(made):
    for precision in Precision:
        module = load_module(made[0] / graph_file("language", precision))[0]
        calls = [getattr(node.target, "__name__", "") for node in module.graph.nodes]
        assert "_attend" in calls
        assert calls.count("softmax") == bool(made[1].preset.keypoints)


def test_nothing_is_computed_that_need_not_be(made):
    folder, (source, preset, _, _) = made
    model = onnx.load(folder / "actor.fp32.onnx", load_external_data=False)
    graph = onnx.shape_inference.infer_shapes(model).graph
    names = " ".join(weight.name for weight in graph.initializer)
    assert not any(word in names for word in ("head", "horizon", "lora", "time_encoder"))
    assert "modulation" not in names.replace("projector.modulation", "")
    products = [node for node in graph.node if node.op_type == "MatMul"]
    uses = Counter(node.input[1] for node in products)
    of_memory, of_chunk = ("0.key", "1.key") if preset.decoder.kind == "transformer" else ("memory_input", "0.widen")
    assert uses[f"decoder.{of_memory}.weight"] == 1
    assert uses[f"decoder.{of_chunk}.weight"] == preset.decoder.euler_steps
    if preset.language.kind == "gpt_neox":
        return
    rows = {
        value.name: value.type.tensor_type.shape.dim[1].dim_value
        for value in graph.value_info
        if "MatMul" in value.name
    }
    of_mlps = [rows[node.output[0]] for node in products if node.input[1].endswith(".gate.weight")]
    assert of_mlps[-1] == source.actor.decoder.sizes.memory_tokens < of_mlps[-2]


def test_two_actors_on_one_encoder_have_the_same_vision_stage(tmp_path):
    for seed in (1, 2):
        write_random_bundle(tmp_path / str(seed), source_of("vjepa2.1", seed))
    first, second = (read_manifest(tmp_path / name).sha256 for name in "12")
    assert [first[f"{stage}.weights"] == second[f"{stage}.weights"] for stage in STAGES] == [True, False, False]
    assert all(first[name] == second[name] for name in (graph_file("vision", each) for each in Precision))
