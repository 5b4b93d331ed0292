import json
from pathlib import Path

import pytest

import pave_train.presets
from pave_core.errors import PaveError
from pave_core.profile import load_profile
from pave_train.presets import load_preset
from pave_train.training.parameter_counts import parameter_counts


def test_pave_model_gives_the_published_counts_and_equation_13(pave):
    counts = json.loads(pave("model", "--preset", "paper", "--robot", "libero", "--json").stdout)
    published = {
        "vision_encoder": 304_680_960,
        "projector": 1_722_112,
        "language_layers": 357_898_112,
        "embeddings": 135_905_280,
        "lora": 17_596_416,
        "flow_decoder": 533_430_791,
        "actor": 1_351_233_671,
        "local_head": 3_935_232,
        "critic_fusion": 3_934_720,
    }
    assert {name: counts[name] for name in published} == published
    heads = (513 * 512 + 513 * 201) + ((512 + 20 * 7 + 1) * 512 + 513 * 1024)
    assert counts["critic"] == (1024 + 2304 + 1) * 1024 + (1024 + 1) * 512 + 2 * 512 + heads


def test_the_decoders_count_follows_the_robot():
    assert parameter_counts(load_preset("paper"), load_profile("s1"))["flow_decoder"] == 533_454_862


def test_each_named_configuration_differs_from_table_7_in_its_row_alone():
    def flat(settings, place=""):
        if not isinstance(settings, dict):
            return {place[1:]: settings}
        return {k: v for key, value in settings.items() for k, v in flat(value, f"{place}.{key}").items()}

    literal, folder = flat(load_preset("table7").model_dump(exclude={"name"})), Path(pave_train.presets.__file__).parent
    found = {}
    for name in ["local_qc", *(path.stem for path in folder.glob("table6*.yaml"))]:
        found[name] = dict(flat(load_preset(name).model_dump(exclude={"name"})).items() - literal.items())
    assert found == {
        "table6a_local": {"prediction.relative_weight": 0, "conditioned": False},
        "table6a_local_relative": {"conditioned": False},
        "local_qc": {"prediction.relative_weight": 0},
        "table6b_success_only": {"data_use": "success_only_prediction"},
        "table6b_positives_only": {"data_use": "positives_only"},
        "table6b_no_prediction": {"data_use": "no_prediction"},
        "table6b_positive_actions": {"data_use": "positive_only_actions"},
    }
    runs = [(literal[f"{run}.steps"], literal[f"{run}.batch_size"]) for run in ("base", "retrain", "critic.schedule")]
    assert runs == [(60_000, 128), (30_000, 128), (8000, 240)]
    assert not literal["critic.charge_early_failure"]


def test_a_change_reads_as_it_would_in_a_file():
    changed = load_preset("paper").changed(["Retrain.Steps= 7", "masks.fractions=[0.5, 1]", "augmentation={}"])
    assert (changed.retrain.steps, changed.masks.fractions, changed.augmentation.crop_share) == (7, (0.5, 1), 0.95)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("retrain.step=5", "retrain.step: unknown key; did you mean steps"),
        ("retrain.steps=many", "retrain.steps: Input should be a valid integer"),
        ("seed", "expected KEY=VALUE"),
        ("seed=[", "--set seed: line 1"),
        ("cache.target_bits=3", "must be 2, 4, 8"),
        ("encoder.weights=", "weights is needed"),
        ("target_encoder={kind: vjepa2, weights: random, image_size_px: 256}", "same grid of patches"),
    ],
)
def test_a_bad_change_names_its_key(change, cause):
    with pytest.raises(PaveError, match=cause):
        load_preset("paper").changed([change])
