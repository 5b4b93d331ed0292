"""A real exported bundle, from the quick demo that `make test` runs first."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from pave_core.errors import PaveError
from pave_core.files import file_digest
from pave_core.policy import Policy
from pave_core.profile import load_profile

INSTRUCTION = "put the red block on the yellow mat and the blue block on the purple mat"


@pytest.fixture
def bundle(tmp_path):
    return Path(shutil.copytree(os.environ["PAVE_TEST_BUNDLE"], tmp_path / "bundle"))


def test_a_bundle_reproduces_pytorch_wherever_it_is_copied(bundle):
    assert Policy(bundle, load_profile("s1_demo")).reference_error < 1e-3


def test_a_bundle_for_another_rate_is_refused(bundle):
    with pytest.raises(PaveError, match=r"rate_hz 10.*has 30"):
        Policy(bundle, load_profile("s1"))


def test_a_cut_graph_is_refused_by_name(bundle):
    (bundle / "actor.onnx").write_bytes((bundle / "actor.onnx").read_bytes()[:-100])
    with pytest.raises(PaveError, match=r"actor\.onnx: changed or cut"):
        Policy(bundle)


@pytest.mark.parametrize("difference", [0.002, np.nan])
def test_a_runtime_that_misses_one_reference_action_is_refused(bundle, difference):
    reference = dict(np.load(bundle / "reference.npz"))
    reference["actions"][-1, 0, 0] += difference
    np.savez(bundle / "reference.npz", **reference)
    manifest = json.loads((bundle / "bundle.json").read_text())
    manifest["sha256"]["reference.npz"] = file_digest(bundle / "reference.npz")
    (bundle / "bundle.json").write_text(json.dumps(manifest))
    with pytest.raises(PaveError, match="misses the reference"):
        Policy(bundle)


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
