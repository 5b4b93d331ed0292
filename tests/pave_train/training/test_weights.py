import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, Dinov2Config, Dinov2Model, SiglipConfig, SiglipModel

from pave_core.errors import PaveError
from pave_train.labelling.label import label_round
from pave_train.models.actor import Actor
from pave_train.models.encoders import load_encoder
from pave_train.models.weights.sources import locate
from pave_train.training.actor import train_actor
from pave_train.training.checkpoint import load_actor
from pave_train.training.pretrained import load_start


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands for Meta's site and for the hub."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            refusal = "GatedRepo" if "gated" in self.path else "RepoNotFound" if "absent" in self.path else None
            self.send_response({"GatedRepo": 403, "RepoNotFound": 404, None: 200}[refusal])
            self.send_header("X-Error-Code", refusal or "")
            self.send_header("Content-Length", "99" if "cut" in self.path else "7")
            self.end_headers()
            self.wfile.write(b"weights" * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    monkeypatch.setenv("PAVE_WEIGHTS", str(tmp_path / "weights"))
    with HTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}", asked
        site.shutdown()


def test_an_address_is_downloaded_once_and_a_cut_download_is_not_kept(server, tmp_path):
    address, asked = server
    assert [locate(f"{address}/a/vit.pt").read_bytes() for _ in range(2)] == [b"weights"] * 2
    assert locate(f"{address}/b/vit.pt") != locate(f"{address}/a/vit.pt")
    assert asked == ["/a/vit.pt", "/b/vit.pt"]
    for name in ("cut.pt", "absent.pt"):
        with pytest.raises(PaveError, match=f"cannot be downloaded .* save it as {tmp_path}/weights/{name}"):
            locate(f"{address}/{name}")
    assert len(list((tmp_path / "weights" / "downloads").iterdir())) == 2
    (tmp_path / "weights" / "absent.pt").touch()
    assert locate(f"{address}/absent.pt") == tmp_path / "weights" / "absent.pt"


def test_gated_or_missing_weights_say_how_to_get_them_and_a_copy_needs_no_hub(server, tmp_path):
    (tmp_path / "weights" / "gated-copy").mkdir(parents=True)
    script = """
import sys
from pave_train.models.weights.sources import PaveError, locate
for source in sys.argv[1:]:
    try:
        print(locate(source))
    except PaveError as error:
        print(error)
"""
    sources = ["owner/gated", "owner/gated/run/file.pt", "owner/absent", "owner/gated-copy", "/no/such/folder"]
    environment = os.environ | {"HF_ENDPOINT": server[0], "HF_HOME": str(tmp_path / "hub"), "HF_TOKEN": ""}
    said = subprocess.check_output([sys.executable, "-c", script, *sources], env=environment, text=True).splitlines()
    assert all("gated; accept its licence" in line and "hf auth login" in line for line in said[:2]), said
    assert "nor on the hub" in said[2]
    assert said[3] == str(tmp_path / "weights" / "gated-copy")
    assert "no such file or folder" in said[4]


def test_a_model_in_shards_comes_whole_from_a_mirror_that_lists_no_files(tmp_path):
    shards = {"a": "model-1.safetensors", "b": "model-2.safetensors", "c": "model-2.safetensors"}
    files = {"config.json": "{}", "model.safetensors.index.json": json.dumps({"weight_map": shards})}
    files |= {name: name for name in shards.values()}

    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.removeprefix("/owner/large/resolve/main/")
            body = files.get(name, "").encode()
            self.send_response(200 if body else 404)
            self.send_header("X-Error-Code", "" if body else "EntryNotFound")
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", name.replace(".", "-"))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Mirror) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        environment = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{site.server_port}", "HF_HOME": str(tmp_path)}
        script = "from pave_train.models.weights.sources import locate; print(locate('owner/large'))"
        folder = Path(subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip())
        site.shutdown()
    assert {path.name: path.read_text() for path in folder.iterdir()} == files


def new_actor(preset, state_size=2):
    return Actor(preset, 2, state_size, 2, preset.language.vocabulary).eval()


def test_the_backbone_starts_as_the_pretrained_model_of_transformers(preset):
    actor = new_actor(preset)
    assert not load_start(actor, preset.language).projector
    ids = torch.randint(270, (2, 9))
    expected = AutoModel.from_pretrained(preset.language.weights)(ids).last_hidden_state
    torch.testing.assert_close(actor.backbone(actor.backbone.model.embed_tokens(ids)), expected)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("language.layers=3", r"layers\.2\..* is missing"),
        ("language.layers=1", "no such weight"),
        ("language.rope_theta=10000", "its rope_theta is 1000000"),
        ("language.vocabulary=300", r"embed_tokens.weight is \(280, 16\)"),
    ],
)
def test_a_backbone_that_does_not_fit_is_refused(preset, change, cause):
    preset = preset.changed([change])
    with pytest.raises(PaveError, match=f"qwen: .*{cause}"):
        load_start(new_actor(preset), preset.language)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model.norm.weight": None}, "norm.weight is missing"),
        ({"model.norm.weight": torch.zeros(3)}, "norm.weight has the shape"),
        ({"model.more": torch.zeros(3)}, "more is left over"),
    ],
)
def test_the_critics_language_model_loads_strictly(workspace, preset, tmp_path, changes, cause):
    file = Path(shutil.copytree(preset.critic.text.weights, tmp_path / "gemma")) / "model.safetensors"
    save_file({name: w for name, w in (load_file(file) | changes).items() if w is not None}, file)
    with pytest.raises(PaveError, match=f"gemma: .*{cause}"):
        label_round(workspace, 1, preset.changed([f"critic.text.weights={file.parent}"]))


def test_weights_count_by_their_content_and_not_by_their_place(workspace, preset, preset_file, tmp_path):
    base, labels = (
        train_actor(workspace, 0, preset := preset.changed(["base.steps=1"])),
        label_round(workspace, 1, preset),
    )
    folder = shutil.copytree(preset_file.parent, tmp_path / "moved")
    places = {"encoder.weights": "vjepa.pt", "language.weights": "qwen", "critic.text.weights": "gemma"}
    moved = preset.changed([f"{key}={folder / name}" for key, name in places.items()])
    assert (train_actor(workspace, 0, moved), label_round(workspace, 1, moved)) == (base, labels)
    for file in folder.glob("*/model.safetensors"):
        save_file({name: 2 * weight for name, weight in load_file(file).items()}, file)
    assert train_actor(workspace, 0, moved).digest != base.digest
    assert label_round(workspace, 1, moved).critics != labels.critics
    assert load_actor(workspace.round(0).path / "replaced" / base.policy_id).record == base


def test_a_round_refuses_an_encoder_that_has_changed_since_the_base(workspace, preset, tmp_path):
    train_actor(workspace, 0, preset := preset.changed(["base.steps=1", "conditioned=false"]))
    stored = torch.load(preset.encoder.weights)
    stored["ema_encoder"]["module.backbone.img_mod_embed"] += 1
    torch.save(stored, tmp_path / "other.pt")
    with pytest.raises(PaveError, match=r"other.pt: not the weights of the encoder"):
        train_actor(workspace, 1, preset.changed([f"encoder.weights={tmp_path / 'other.pt'}"]))


@pytest.mark.parametrize("kind", ["dinov2", "siglip"])
def test_an_image_encoder_gives_the_patches_of_transformers_and_serves_actor_and_critic(
    workspace, preset, tmp_path, kind
):
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
    images = 255 * torch.rand(1, 2, 16, 16, 3)
    if kind == "dinov2":
        (model := Dinov2Model(Dinov2Config(image_size=40, patch_size=8, mlp_ratio=2, **sizes))).save_pretrained(
            tmp_path / kind
        )
        planes = (images[0] / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
        expected = model.eval()(planes.permute(0, 3, 1, 2)).last_hidden_state[:, 1:]
    else:
        vision = {"image_size": 16, "patch_size": 8, "intermediate_size": 24, **sizes}
        (model := SiglipModel(SiglipConfig(text_config=sizes, vision_config=vision))).save_pretrained(tmp_path / kind)
        expected = model.eval().vision_model(images[0].permute(0, 3, 1, 2) / 127.5 - 1).last_hidden_state
    own = f"{{kind: {kind}, weights: {tmp_path / kind}, image_size_px: 16, patch_px: 8, "
    own += "width: 12, layers: 1, heads: 2, mlp_width: 24}"
    preset = preset.changed(
        [f"target_encoder={preset.encoder.model_dump_json()}", f"encoder={own}", f"critic.encoder={own}"]
    )
    torch.testing.assert_close(load_encoder(preset.encoder)(images)[0], expected.flatten(0, 1), atol=1e-4, rtol=0)
    assert min(train_actor(workspace, 0, preset).log.losses["relative"]) > 0
    assert label_round(workspace, 1, preset).chunks == 60


def jepa_wam(preset, policy, state_size=2):
    """A checkpoint of random tensors under JEPA-WAM's own names."""

    def linear(shapes):
        weights = {f"{name}.weight": torch.randn(outputs, inputs) / 4 for name, (inputs, outputs) in shapes.items()}
        return weights | {f"{name}.bias": torch.randn(outputs) / 4 for name, (_, outputs) in shapes.items()}

    llm = {}
    for name, weight in load_file(Path(preset.language.weights, "model.safetensors")).items():
        weight = weight[:270] if len(weight) == 280 else weight
        layer, _, part = name.rpartition(".")
        if policy and layer.endswith("_proj"):
            name = f"{layer}.base_layer.{part}"
            if part == "weight":
                llm[f"{layer}.lora_A.default.weight"] = torch.randn(2, weight.shape[1]) / 30
                llm[f"{layer}.lora_B.default.weight"] = torch.randn(weight.shape[0], 2) / 30
        llm[name] = weight
    groups = {
        "projector": linear({"projector.0": (24, 16), "projector.2": (16, 16)}),
        "llm_backbone": {"llm." + "base_model.model." * policy + name: weight for name, weight in llm.items()},
    }
    if policy:
        head = {"state_encoder.layer1": (state_size, 8), "state_encoder.layer2": (8, 16)}
        head |= {"action_encoder.W1": (2, 16), "action_encoder.W2": (32, 16), "action_encoder.W3": (16, 16)}
        head |= {"action_decoder.layer1": (8, 8), "action_decoder.layer2": (8, 2)}
        head |= {f"model.timestep_encoder.timestep_embedder.linear_{i}": (n, 16) for i, n in ((1, 256), (2, 16))}
        head |= {"model.proj_out_1": (16, 32), "model.proj_out_2": (16, 8)}
        block = {"norm1.linear": (16, 32), "ff.net.0.proj": (16, 32), "ff.net.2": (32, 16)}
        block |= {f"attn1.to_{part}": (16, 16) for part in ("q", "k", "v", "out.0")}
        head |= {f"model.transformer_blocks.{n}.{name}": shape for n in range(2) for name, shape in block.items()}
        tables = {"future_tokens.weight": torch.randn(2, 16), "position_embedding.weight": torch.randn(5, 16)}
        groups["action_head"] = linear(head) | tables
        groups["visual_token_cosine_head"] = linear({"fc1": (16, 8), "fc2": (8, 24)})
    return groups


def saved(groups, run, preset):
    (run / "checkpoints").mkdir(parents=True, exist_ok=True)
    torch.save({"model": groups}, path := run / "checkpoints" / "latest-checkpoint.pt")
    return preset.changed([f"language.weights={path}", "base.steps=1"])


def test_jepa_wams_base_brings_a_projector_that_stays_frozen_while_one_of_our_own_trains(
    new_workspace, preset, tmp_path
):
    groups, imported, stock = jepa_wam(preset, policy=False), new_workspace("imported"), new_workspace("stock")
    train_actor(imported, 0, saved(groups, tmp_path / "run", preset))
    assert torch.equal(
        load_actor(imported.round(0).actor).actor.projector.mix.weight, groups["projector"]["projector.2.weight"]
    )
    projectors = []
    for steps in (1, 2):
        train_actor(stock, 0, preset.changed([f"base.steps={steps}"]))
        projectors.append(load_actor(stock.round(0).actor).actor.projector.mix.weight)
    assert not torch.equal(*projectors)


def test_jepa_wams_policy_is_loaded_whole_and_keeps_its_own_normalisation(workspace, preset, tmp_path):
    preset = saved(groups := jepa_wam(preset, policy=True), tmp_path / "run", preset)
    actor = new_actor(preset)
    assert load_start(actor, preset.language) == (True, True)
    theirs = [w for group in groups.values() for name, w in group.items() if "lm_head" not in name]
    ours = [w for name, w in actor.state_dict().items() if not name.startswith(("relative_head", "horizon"))]
    assert sorted(str(w.tolist()) for w in ours) == sorted(str(w.tolist()) for w in theirs)
    assert torch.equal(
        actor.decoder.blocks[1].key.weight, groups["action_head"]["model.transformer_blocks.1.attn1.to_k.weight"]
    )

    ranges = {"q01": [0, -2], "q99": [4, 2]}
    suites = {name: {"proprio": ranges, "action": ranges | {"mask": [True, False]}} for name in ("goal", "object")}
    (tmp_path / "run" / "dataset_statistics.json").write_text(json.dumps(suites))
    assert not train_actor(workspace, 0, preset).interface.action_normaliser.clips
    with pytest.raises(PaveError, match=r"set language.statistics .* goal, object"):
        train_actor(workspace, 0, preset.changed(["language.statistics=long"]))
    rule = train_actor(workspace, 0, preset.changed(["language.statistics=goal"])).interface.action_normaliser
    assert rule.normalise(np.array([[1, 0.5], [9, 1]])) == pytest.approx(np.array([[-0.5, 0.5], [1, 1]]))


def test_a_policy_for_another_robot_says_which_layers_start_afresh_and_a_broken_one_is_refused(
    preset, tmp_path, capsys
):
    groups = jepa_wam(preset, policy=True, state_size=8)
    actor = new_actor(preset)
    assert load_start(actor, saved(groups, tmp_path, preset).language) == (True, False)
    assert "start afresh" in capsys.readouterr().err
    assert torch.equal(actor.decoder.queries, groups["action_head"]["future_tokens.weight"])
    del groups["action_head"]["model.proj_out_1.bias"]
    with pytest.raises(PaveError, match=r"latest-checkpoint\.pt: .*output_modulation\.bias is missing"):
        load_start(actor, saved(groups, tmp_path, preset).language)
