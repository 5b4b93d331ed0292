"""A real exported bundle, from the quick demo that `make test` runs first."""

import json
import os
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from pave_core import runtimes
from pave_core.bundle.manifest import read_manifest
from pave_core.errors import PaveError
from pave_core.io.files import file_digest
from pave_core.policy import Policy
from pave_core.profile import load_profile
from pave_core.runtimes.inputs import decode_views
from pave_core.sensing.images import encode_jpeg, preprocess_image

INSTRUCTION = "put the red block on the yellow mat and the blue block on the purple mat"


@pytest.fixture
def bundle(tmp_path):
    return Path(shutil.copytree(os.environ["PAVE_TEST_BUNDLE"], tmp_path / "bundle"))


def test_a_bundle_reproduces_pytorch_wherever_it_is_copied(bundle):
    agreement = Policy(bundle, load_profile("s1_demo")).agreement
    assert (agreement.errors < agreement.limits / 5).all()


def test_a_bundle_for_another_rate_is_refused(bundle):
    with pytest.raises(PaveError, match=r"rate_hz 10.*has 30"):
        Policy(bundle, load_profile("s1"))


@pytest.mark.parametrize("name", ["language.weights", "decoder.bf16.onnx"])
def test_a_cut_file_is_refused_by_name(bundle, name):
    (bundle / name).write_bytes((bundle / name).read_bytes()[:-100])
    with pytest.raises(PaveError, match=f"{name}: changed or cut"):
        Policy(bundle)


@pytest.mark.parametrize("difference", [0.002, np.nan])
def test_a_runtime_that_misses_one_reference_action_is_refused(bundle, difference):
    reference = dict(np.load(bundle / "reference.npz"))
    reference["actions"][-1, 0, 0] += difference
    np.savez(bundle / "reference.npz", **reference)
    manifest = json.loads((bundle / "bundle.json").read_text())
    manifest["sha256"]["reference.npz"] = file_digest(bundle / "reference.npz")
    del manifest["checksum"]
    (bundle / "bundle.json").write_text(json.dumps(manifest))
    with pytest.raises(PaveError, match=r"misses the reference actions by (0\.002|inf) in left_x") as miss:
        Policy(bundle)
    assert str(pickle.loads(pickle.dumps(miss.value))) == str(miss.value)  # As from a worker of `pave eval`.


def test_case_and_spacing_do_not_change_an_instruction(bundle):
    policy = Policy(bundle)
    typed = policy.prompt("  " + INSTRUCTION.title().replace(" ", "  ") + "\n")
    assert typed.token_ids.tolist() == policy.prompt(INSTRUCTION).token_ids.tolist()


@pytest.mark.parametrize(
    ("instruction", "cause"),
    [
        (INSTRUCTION.replace("red", "pink"), "'pink'"),
        (" ", "empty"),
        (INSTRUCTION.replace("blue", "red"), "not trained on 'put"),
        (INSTRUCTION + " red" * 20, "the policy takes"),
    ],
)
def test_an_instruction_that_the_policy_cannot_know_is_refused(bundle, instruction, cause):
    with pytest.raises(PaveError, match=cause):
        Policy(bundle).prompt(instruction)


@pytest.mark.parametrize("side_px", [16, 400], ids=["in turn", "in parallel"])
def test_views_are_decoded_as_for_training_and_in_the_bundles_order(bundle, side_px):
    interface, rng = read_manifest(bundle).interface, np.random.default_rng(0)
    images = {
        name: encode_jpeg(rng.integers(0, 256, (side_px, side_px, 3), np.uint8)) for name in interface.cameras[::-1]
    }
    expected = [preprocess_image(images[name], interface.image_size_px) for name in interface.cameras]
    np.testing.assert_array_equal(decode_views(interface, images), expected)
    with pytest.raises(PaveError, match="camera head: the image cannot be decoded"):
        decode_views(interface, images | {"head": b"not an image"})


@pytest.mark.parametrize("change", [{"horizon": 12}, {"max_delay": 5}, {"image_size_px": 72}, {"cameras": ["a", "b"]}])
def test_a_manifest_that_claims_what_the_graph_was_not_made_for_is_refused(bundle, change):
    manifest = json.loads((bundle / "bundle.json").read_text())
    del manifest["checksum"]  # As in a bundle from before there was one.
    (bundle / "bundle.json").write_text(json.dumps(manifest | {"interface": manifest["interface"] | change}))
    with pytest.raises(PaveError, match=r"bundle\.json: its interface has changed"):
        Policy(bundle)


@pytest.mark.parametrize(
    ("card", "cuda_says", "visible", "runtime"),
    [
        (("0x10de", "0x030200"), 100, None, "tensorrt"),  # As after a kernel's update.
        (("0x10de", "0x030200"), 0, "", "onnx"),
        (("0x10de", "0x040300"), 100, None, "onnx"),
        (("0x8086", "0x030000"), 34, None, "onnx"),
        (("0x1414", "0x030200"), 0, "1", "tensorrt"),
    ],
)
def test_a_gpu_whose_driver_is_broken_is_still_a_gpu(tmp_path, monkeypatch, card, cuda_says, visible, runtime):
    (tmp_path / "card").mkdir()
    for name, text in zip(("vendor", "class"), card, strict=True):
        (tmp_path / "card" / name).write_text(f"{text}\n")
    monkeypatch.setattr(runtimes, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(runtimes, "_JETSON", tmp_path / "absent")
    monkeypatch.setattr(runtimes, "ctypes", SimpleNamespace(CDLL=lambda _: SimpleNamespace(cuInit=lambda _: cuda_says)))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert runtimes.runtime_named("auto") == runtime
