"""What `pave serve` reads of a LeRobot checkpoint before it starts LeRobot. `make test-lerobot` runs a real one."""

import json

import pytest

from pave_core.errors import PaveError
from pave_ops.serve.served import CheckpointOptions, load_served
from pave_train.serve import lerobot_files as files

IMAGE = {"type": "VISUAL", "shape": [3, 256, 256]}
INPUTS = {"observation.state": {"type": "STATE", "shape": [6]}}
INPUTS |= {f"observation.images.camera{number}": IMAGE for number in (1, 2, 3)}
CONFIG = {"type": "smolvla", "input_features": INPUTS, "output_features": {"action": {"type": "ACTION", "shape": [6]}}}


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "pretrained_model"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "model.safetensors").write_bytes(b"weights")
    steps = [{"config": {"rename_map": {"observation.images.top": "observation.images.camera1"}}}, {}]
    (folder / "policy_preprocessor.json").write_text(json.dumps({"steps": steps}))
    return folder


def test_a_fine_tuned_model_is_asked_for_the_cameras_of_its_dataset(model):
    config = files.read_config(model)
    assert files.camera_features(model, config, files.Training()) == ["observation.images.top"]
    both = ["observation.images.top", "observation.images.camera3"]
    assert files.camera_features(model, config, files.Training(sizes_px=dict.fromkeys(both, (4, 3)))) == both


def test_other_statistics_make_another_policy(model):
    before = files.weights_key(model)
    (model / "policy_postprocessor_step_0_unnormalizer_processor.safetensors").write_bytes(b"statistics")
    assert files.weights_key(model) != before


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("config.json", "{", r"config\.json: not valid JSON"),
        ("config.json", json.dumps(CONFIG | {"n_obs_steps": 2}), "only one observation"),
        ("config.json", json.dumps(CONFIG | {"input_features": {"touch": {"type": "ENV", "shape": [2]}}}), "touch"),
        ("config.json", None, "also takes a LeRobot checkpoint"),
        ("model.safetensors", None, r"model\.safetensors: is missing"),
        ("train_config.json", "[]", "--python no-python: is no program"),
    ],
)
def test_a_checkpoint_that_cannot_run_is_refused_with_the_cause(model, name, text, cause):
    if text is None:
        (model / name).unlink()
    else:
        (model / name).write_text(text)
    with pytest.raises(PaveError, match=cause):
        load_served(model.parent, "auto", CheckpointOptions("no-python", None))
