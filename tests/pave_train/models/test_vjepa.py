"""The V-JEPA encoder against Meta's own outputs for version 2.1, and against transformers for version 2."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import VJEPA2Config, VJEPA2Model

from pave_core.errors import PaveError
from pave_train.models.vjepa import VJepa, VJepaShape
from pave_train.models.weights.sources import locate
from pave_train.models.weights.vjepa import load_vjepa

REFERENCE = Path(__file__).resolve().parents[4] / "shared" / "facts" / "vjepa21_tiny_reference.npz"
SMALL = VJepaShape(width=64, layers=2, heads=2, mlp_width=256)


@pytest.mark.parametrize(("version", "count"), [("2", 303_885_312), ("2.1", 304_680_960)])
def test_vit_l_has_the_published_number_of_parameters(version, count):
    with torch.device("meta"):
        assert sum(weight.numel() for weight in VJepa(VJepaShape(version=version)).parameters()) == count


@pytest.mark.skipif(not REFERENCE.is_file(), reason="Meta's reference outputs are not here")
@pytest.mark.parametrize("case", ["image", "pair", "clip4"])
def test_version_2_1_gives_metas_outputs(tmp_path, case):
    arrays = {name: torch.from_numpy(values) for name, values in np.load(REFERENCE).items()}
    weights = {f"module.backbone.{name}": w for name, w in arrays.items() if not name.startswith(("input", "output"))}
    torch.save({"ema_encoder": weights, "epoch": 3}, tmp_path / "meta.pt")
    encoder = load_vjepa(SMALL.model_copy(update={"layers": 12}), tmp_path / "meta.pt")
    torch.testing.assert_close(encoder(arrays[f"input_{case}"]), arrays[f"output_{case}"], atol=1e-5, rtol=0)


def assert_same_as_transformers(folder, shape, frames, atol, **config):
    theirs, ours = VJEPA2Model.from_pretrained(folder, **config).eval(), load_vjepa(shape, Path(folder))
    size = theirs.config.crop_size
    clip = torch.randn(1, 3, frames, size, size, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        torch.testing.assert_close(ours(clip), theirs.get_vision_features(clip.transpose(1, 2)), atol=atol, rtol=0)


@pytest.mark.parametrize("frames", [1, 2, 4])
def test_version_2_gives_the_outputs_of_transformers(tmp_path, frames):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "pred_num_hidden_layers": 1}
    VJEPA2Model(VJEPA2Config(crop_size=48, initializer_range=0.2, **sizes)).save_pretrained(tmp_path)
    assert_same_as_transformers(tmp_path, SMALL.model_copy(update={"version": "2"}), frames, 1e-4)


def test_version_2_gives_them_on_the_real_weights_too():
    folder = locate("facebook/vjepa2-vitl-fpc64-256")
    assert_same_as_transformers(folder, VJepaShape(version="2"), 4, 5e-3, crop_size=96)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: weights.pop("img_mod_embed"), "img_mod_embed is missing"),
        (lambda weights: weights.update(extra=torch.zeros(2)), "extra is .* no such weight"),
        (
            lambda weights: weights.update({"blocks.0.norm1.bias": torch.zeros(2)}),
            r"is \(2,\), and the model has \(64,\)",
        ),
        (lambda weights: weights.update(code=Path("x")), "could run code"),
        (lambda weights: weights.update(encoder={}), "has no entry ema_encoder"),
    ],
    ids=["missing", "extra", "shape", "pickle", "entry"],
)
def test_weights_that_do_not_fit_are_refused_by_name(tmp_path, change, cause):
    change(weights := dict(VJepa(SMALL).state_dict()))
    torch.save(weights, tmp_path / "odd.pt")
    with pytest.raises(PaveError, match=rf"odd\.pt: .*{cause}"):
        load_vjepa(SMALL, tmp_path / "odd.pt")


def test_a_cut_download_is_named(tmp_path):
    torch.save(VJepa(SMALL).state_dict(), tmp_path / "cut.pt")
    os.truncate(tmp_path / "cut.pt", 5000)
    with pytest.raises(PaveError, match=r"cut\.pt: "):
        load_vjepa(SMALL, tmp_path / "cut.pt")
