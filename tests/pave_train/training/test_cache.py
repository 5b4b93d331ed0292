import json
import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pave_train.features.augmentation import augment
from pave_train.features.cache import Want, choose, folder_bytes, plan
from pave_train.features.codec import Codec
from pave_train.features.kinds import Text, Tokens, Vision
from pave_train.features.reader import Features
from pave_train.features.store import item
from pave_train.labelling.label import label_round
from pave_train.models.encoders import load_encoder
from pave_train.training.actor import train_actor
from pave_train.training.cache_needs import cache_needs


@pytest.fixture
def encoded(monkeypatch):
    """How often each item has gone to a model, by kind, episode and frames."""
    counts = Counter()
    for kind in (Tokens, Text):

        def inputs(self, episode, t, other, real=kind.inputs):
            counts[self.title, episode.facts.id, t, other] += 1
            return real(self, episode, t, other)

        monkeypatch.setattr(kind, "inputs", inputs)
    return counts


@pytest.mark.parametrize(("bits", "error"), [(32, 0), (8, 0.012), (4, 0.12), (2, 0.36)])
@pytest.mark.parametrize("width", [256, 77])
def test_rounding_errs_as_on_a_gaussian_even_with_loud_channels_and_a_common_part(bits, error, width):
    own = torch.randn(3, 101, width, generator=torch.Generator().manual_seed(0))
    own[..., :3] *= 6
    codec, tokens = Codec(101, width, bits), own + 50 * torch.arange(width).cos()
    rows = codec.encode(tokens)
    assert rows.shape == (3, codec.row_bytes)
    assert (codec.decode(rows) - tokens).norm() / own.norm() <= error
    torch.testing.assert_close(codec.decode(rows[1:2])[0], codec.decode(rows)[1])


def test_a_frame_of_the_paper_preset_takes_less_than_in_int8():
    assert Codec(1728, 1024, 8).row_bytes + 5 * Codec(1728, 1024, 4).row_bytes < 0.6 * 6 * 1728 * 1024


def test_nothing_is_encoded_twice_across_updates_seeds_folds_and_rounds(workspace, preset, encoded):
    preset = preset.changed(["base.steps=12", "retrain.steps=30"])
    train_actor(workspace, 0, preset)
    train_actor(workspace, 0, preset.changed(["seed=1", "masks.fractions=[0.5, 0.6, 0.7, 1]"]))
    label_round(workspace, 1, preset.changed(["critic.folds=3"]))
    for number in (1, 2):
        label_round(workspace, number, preset)
        train_actor(workspace, number, preset)
    assert set(encoded.values()) == {1}
    assert {key[0] for key in encoded} == {"frames", "pairs", "pooled pairs", "texts"}


def test_a_budget_is_kept_and_what_is_cached_changes_no_weight(new_workspace, preset, encoded, capsys):
    roomy, tight = new_workspace("roomy"), new_workspace("tight")
    foreseen = cache_needs(roomy, 0, preset, encode=False, tidy=False).actor
    assert not encoded
    expected = train_actor(roomy, 0, preset)
    assert foreseen.items == len(encoded)
    assert foreseen.needed_gb * 1e9 == pytest.approx(folder_bytes(roomy.features), rel=0.1)
    budget_bytes = folder_bytes(roomy.features) // 2
    assert train_actor(tight, 0, preset.changed([f"cache.budget_gb={budget_bytes / 1e9}"])).sha256 == expected.sha256
    assert 0 < folder_bytes(tight.features) <= budget_bytes
    assert "encoded on the fly" in capsys.readouterr().err


def test_a_large_cache_leaves_the_same_room_on_the_disk_however_often_it_is_topped_up(tmp_path, monkeypatch):
    megabytes = SimpleNamespace(kind=SimpleNamespace(codec=Codec(1, 250_000, 32)), holds=lambda items: items < 0)
    for free_gb, count, added_gb in ((150, 200_000, 110), (40, 200_000, 0), (10, 1000, 1)):
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free_gb * 1e9: SimpleNamespace(free=free))
        estimate = plan([Want(megabytes, np.arange(count), np.ones(count))], tmp_path, 200)[0]
        assert estimate.adding_gb == pytest.approx(added_gb, abs=0.1)


def test_the_items_that_save_the_most_for_each_byte_come_first():
    assert choose(np.array([4.0, 3, 1, 3]), np.array([4, 2, 2, 2]), 5).tolist() == [False, True, False, True]


def test_a_pair_is_its_two_frames_as_one_clip_in_each_view(workspace, preset):
    episodes, cameras = workspace.training_episodes(0)[1], ("wrist", "head")
    vision, vit = Vision(preset.encoder, cameras, "fp32"), load_encoder(preset.encoder).vit
    pairs = Features(Tokens(vision, 32, paired=True), episodes, None)[item(3, np.array([2, 0]), np.array([7, 1]))]
    for view, camera in enumerate(cameras):
        colours = torch.tensor(np.array([episodes[3].image(camera, t)[0, 0] for t in (2, 7)])) / 255
        colours = (colours - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
        clip = colours.T[None, :, :, None, None].expand(-1, -1, -1, 32, 32)
        torch.testing.assert_close(pairs[0, 4 * view : 4 * view + 4], vit(clip)[0], atol=1e-4, rtol=0)


def test_other_weights_or_preprocessing_get_another_key_and_a_moved_file_the_same(preset, tmp_path, monkeypatch):
    def key(changes=(), cameras=("a", "b")):
        return Vision(preset.changed(changes).encoder, cameras, "fp32").key()

    shutil.copy(preset.encoder.weights, copy := tmp_path / "copy.pt")
    usual = key()
    assert key([f"encoder.weights={copy}"]) == usual
    copy.write_bytes(copy.read_bytes() + b"more")
    others = [key([f"encoder.weights={copy}"]), key(["encoder.image_size_px=48"]), key(cameras=("b", "a"))]
    monkeypatch.setattr("pave_train.features.kinds.PREPROCESSING", "cropped")
    assert len({usual, *others, key()}) == 5


def test_a_cut_pack_is_made_again_and_pruning_keeps_what_the_round_uses(workspace, preset, preset_file, encoded, pave):
    cache_needs(workspace, 0, preset, encode=True, tidy=False)
    packs = {path: path.read_bytes() for path in workspace.features.rglob("*.safetensors")}
    (cut := min(packs)).write_bytes(packs[cut][:-1])
    cache_needs(workspace, 0, preset.changed(["cache.target_bits=2", "cache.frame_bits=4"]), encode=True, tidy=False)
    (mine := workspace.features / "mine" / "too" / "model.safetensors").parent.mkdir(parents=True)
    mine.touch()
    needs = json.loads(pave("cache", workspace.path, "--preset", preset_file, "--fill", "--prune", "--json").stdout)
    assert (needs["actor"]["adding_gb"], needs["actor"]["hit_share"], needs["freed_gb"] > 0) == (0, 1, True)
    assert set(workspace.features.rglob("*.safetensors")) == {*packs, mine}
    assert cut.stat().st_size == len(packs[cut])


def test_augmentation_bypasses_the_cache_for_the_current_frame_only(new_workspace, preset, encoded):
    plain = preset.changed(["validation_share=0"])
    augmented = train_actor(new_workspace("augmented"), 0, plain.changed(["augmentation={}"]))
    assert ({key[0] for key in encoded}, set(encoded.values())) == ({"pairs"}, {1})
    assert augmented.log.losses != train_actor(new_workspace("plain"), 0, plain).log.losses


def test_a_wrist_view_is_recoloured_but_not_moved(preset):
    views = np.zeros((2, 64, 64, 3), np.uint8)
    views[:, 5:20, 5:20] = 200, 100, 50
    head, wrist = augment(views, ("head", "left_wrist"), preset.changed(["augmentation={}"]).augmentation, 1)
    assert ((wrist[..., 0] > 100) == (views[1, ..., 0] > 100)).all()
    assert ((head[..., 0] > 100) != (views[0, ..., 0] > 100)).any()
    assert (wrist[10, 10] != views[1, 10, 10]).any()


def test_the_critics_text_is_the_task_and_clipped_bins_and_padding_changes_nothing(workspace, preset):
    text = Text(preset.critic.text, [(0, 8), (0, 1)], "fp32")
    prompt = text.inputs(workspace.training_episodes(0)[1][0], 3, 3)
    assert prompt == "Task: tidy up, State: 96 0;"
    torch.testing.assert_close(text.compute([prompt, prompt * 3])[0], text.compute([prompt])[0])
