"""The `compact` preset on its real weights, and an encoder of one's own."""

import numpy as np
import torch
from transformers import AutoModel, ResNetModel

from pave_control.execution.chunking import Chunking
from pave_core.bundle.manifest import STAGES, Precision, read_manifest
from pave_core.policy import Policy
from pave_core.runtimes.engines import Engines
from pave_train.export.actor import export_round
from pave_train.labelling.label import label_round
from pave_train.models.encoders import load_encoder
from pave_train.perf.stand_ins import random_compact
from pave_train.presets import load_preset
from pave_train.training.actor import train_actor
from pave_train.training.checkpoint import load_actor

BRIEF = [
    "encoder.image_size_px=32",
    "masks={horizon: 3, local_offset: 4}",
    "max_delay=1",
    "base={steps: 3, batch_size: 8}",
    "retrain={steps: 3, batch_size: 8}",
    "critic.schedule.steps=3",
    "compute={validation_samples: 8, precision: fp32}",
]


def test_a_round_on_real_weights_reaches_engines_and_takes_new_words(workspace, tmp_path, monkeypatch):
    preset = workspace.preset("compact", [*BRIEF, "masks.horizon=4"])
    base = train_actor(workspace, 0, preset)
    assert all(0 < losses[-1] < 10 for losses in base.log.losses.values())
    assert label_round(workspace, 1, preset).positives
    train_actor(workspace, 1, preset)
    bundle = export_round(workspace, 1)

    policy = Policy(bundle, runtime="onnx")
    assert Chunking.choose(policy.interface) == (1, 2)
    case = policy.reference[0]
    chunks = [policy.runtime.run(policy.inputs_of(case._replace(instruction=text))) for text in ("tidy up", "wave!")]
    assert np.abs(chunks[0] - chunks[1]).max() > 1e-4

    monkeypatch.setenv("PAVE_ENGINES", str(tmp_path / "engines"))
    engines = Engines(bundle, read_manifest(bundle), Precision.BF16, None)
    assert all(engines.get(stage)[0].size_bytes for stage in STAGES)

    backbone = load_actor(workspace.round(0).actor).actor.backbone
    for name, weight in backbone.named_parameters():
        if "lora_B" in name:
            weight.data.zero_()
    whole = AutoModel.from_pretrained(preset.language.weights, dtype=torch.float32)
    ids = torch.tensor([[0, 1065, 253, 4797, 2972]])
    early = whole(ids, output_hidden_states=True).hidden_states[preset.language.layers]
    torch.testing.assert_close(backbone(backbone.embeddings(ids)), whole.final_layer_norm(early), atol=1e-4, rtol=1e-4)


def test_the_encoder_gives_the_features_of_the_published_resnet():
    settings = load_preset("compact").encoder
    encoder, images = load_encoder(settings), 255 * torch.rand(1, 2, 32, 32, 3)
    whole = ResNetModel.from_pretrained(settings.weights).eval()
    maps = whole(encoder.planes(images), output_hidden_states=True).hidden_states[settings.layers]
    maps = torch.nn.functional.adaptive_avg_pool2d(maps, 32 // settings.patch_px)
    torch.testing.assert_close(
        encoder(images), maps.permute(0, 2, 3, 1).reshape(1, -1, settings.width), atol=1e-4, rtol=0
    )


def test_the_examples_encoder_trains_and_is_exported_from_one_file(workspace, monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath / "examples")
    own = "encoder={kind: 'patch_encoder:PatchEncoder', weights: random, width: 12, patch_px: 8}"
    train_actor(workspace, 0, workspace.preset("tiny", [*BRIEF, own, "keypoints={}"]))
    assert Policy(export_round(workspace, 0), runtime="onnx").agreement.passed


def test_cached_copies_differ_from_their_frames_and_the_caches_size_changes_no_result(new_workspace):
    def losses(name, *changes):
        return train_actor(new_workspace(name), 0, random_compact().changed([*BRIEF, *changes])).log.losses

    usual = losses("usual")
    assert losses("small", "cache.budget_gb=0.0002") == usual
    assert losses("plain", "augmentation=null")["flow"] != usual["flow"]
