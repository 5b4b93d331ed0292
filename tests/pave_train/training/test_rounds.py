import json

import numpy as np
import pytest
import torch
from pyarrow import feather

from pave_core.episode import Kind, Outcome
from pave_core.errors import PaveError
from pave_core.io.files import file_digest
from pave_core.policy import Policy
from pave_train.labelling.label import compare_critics, label_round
from pave_train.perf.train import bench_train
from pave_train.rounds import convert_new_bags, due_round, run_round
from pave_train.training.actor import train_actor
from pave_train.training.checkpoint import load_actor


def test_pave_round_goes_from_new_bags_to_a_checked_bundle_and_a_manifest(workspace, preset, record, pave):
    assert (due_round(workspace, ()), workspace.preset(None).name) == (0, "paper")
    base = train_actor(workspace, 0, preset)
    record(workspace, "trial", kind=Kind.EVALUATION, round=5, group="scene 7")
    record(workspace, "broken", outcome=Outcome.INVALID, round=1)
    record(workspace, "new", round=1, group="scene 1")
    assert due_round(workspace, ()) == 0
    workspace.round(0).bundle.mkdir()  # Its export would take a while, and shows nothing that round 1's does not.
    done = pave("round", workspace.path)
    assert done.stdout.strip() == str(workspace.round(1).bundle), done.stderr
    assert "1 evaluation episodes are left out" in done.stderr
    policy, manifest = Policy(workspace.round(1).bundle), json.loads(workspace.round(1).manifest.read_text())
    assert policy.prompt("Any Other Words").token_ids.shape == (48,)
    assert (manifest["policy_id"], manifest["parent_actor"], manifest["tasks"]) == (policy.id, base.digest, ["tidy"])
    assert manifest["left_out"] == {"trial": "evaluation", "broken": "invalid"}
    episodes = {episode["id"]: episode for episode in manifest["episodes"]}
    assert (len(episodes), episodes["new"]["initial_state"], episodes["new"]["policies"]) == (18, "scene 1", ["p1"])
    assert manifest["collection_policies"]["p1"]["episodes"] == 13
    assert set(manifest["pretrained"]) == {"encoder", "target_encoder", "language", "critic_encoder", "critic_text"}
    assert (len(manifest["code"]["commit"]), list(manifest["action_units"])) == (40, ["a", "b"])
    rows = feather.read_table(workspace.round(1).labels / "labels.arrow").to_pylist()
    assert {row["critic_sha256"] for row in rows} == set(map(file_digest, workspace.round(1).critics.iterdir()))
    assert all(row["critic_sha256"] == manifest["critics"][row["fold"]] for row in rows)


def test_a_round_that_is_killed_before_its_manifest_is_still_due(workspace, preset, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("pave_train.rounds.write_manifest", killed)
    with pytest.raises(KeyboardInterrupt):
        run_round(workspace, 0, preset)
    assert due_round(workspace, ()) == 0


def test_a_round_warns_of_an_action_far_beyond_the_bases_demonstrations(workspace, preset, record, capsys):
    train_actor(workspace, 0, preset)
    assert "times as far" not in " ".join(capsys.readouterr().err.split())
    record(workspace, "far", 90, round=1)
    convert_new_bags(workspace)
    label_round(workspace, 1, preset)
    train_actor(workspace, 1, preset)
    assert "warning: a moves over 5 times as far" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(
    ("group", "rival"),
    [("scene 7", "the evaluation episode trial"), ("tidy-layout-900000003", "the evaluation trials")],
)
def test_an_episode_from_an_evaluations_initial_state_is_refused(workspace, preset, record, group, rival):
    record(workspace, "trial", kind=Kind.EVALUATION, group="scene 7")
    record(workspace, "leak", kind=Kind.DEMONSTRATION, group=group)
    convert_new_bags(workspace)
    with pytest.raises(PaveError, match=f"the demonstration leak shares its group, .* {rival}"):
        run_round(workspace, 0, preset)


def test_a_round_takes_one_task_or_several_and_ranks_within_each(workspace, preset, record):
    for number in range(8):
        kind, outcome = Kind.ROLLOUT if number else Kind.DEMONSTRATION, [Outcome.SUCCESS, Outcome.FAILURE][number % 2]
        record(workspace, f"pour{number}", 12, outcome, kind=kind, task="pour", instruction="pour it")
    convert_new_bags(workspace)
    assert train_actor(workspace, 0, preset).lineage.instructions == ("pour it", "tidy up")
    labels = label_round(workspace, 1, preset)
    assert (labels.chunks, labels.positives) == (60 + 70, 18 + 21)
    assert train_actor(workspace, 0, workspace.preset(None, tasks=["pour"])).log.episodes == ("pour0",)
    assert label_round(workspace, 1, workspace.preset(None)).chunks == 70
    with pytest.raises(PaveError, match="no episode has the task 'poor'; did you mean pour"):
        label_round(workspace, 1, workspace.preset(None, tasks=["poor"]))


def test_other_rankings_reuse_the_critics_and_each_score_is_its_equation(workspace, preset):
    def rows(*changes):
        label_round(workspace, 1, preset.changed(changes))
        return feather.read_table(workspace.round(1).labels / "labels.arrow").to_pylist()

    usual, written = rows()[0], {path: path.stat().st_mtime_ns for path in workspace.round(1).critics.iterdir()}
    value = usual["value"]  # Of a success in six frames, with a step limit of 100.
    assert usual["advantage"][1] == pytest.approx(value[4] - value[1] - 3 / 200)
    assert usual["advantage"][3] == pytest.approx(-value[3] - 2 / 200)
    assert rows("masks.advantage_horizon=2")[0]["advantage"][3] == pytest.approx(value[5] - value[3] - 2 / 200)
    for row in rows("positive_rule=above_zero"):
        assert [label == "positive" for label in row["condition"]] == [score > 0 for score in row["advantage"]]
    assert written == {path: path.stat().st_mtime_ns for path in workspace.round(1).critics.iterdir()}
    other = rows("critic.score=q_minus_v")[0]
    assert np.isnan(other["advantage"]).tolist() == [False] * 4 + [True] * 2
    assert other["advantage"][3] != pytest.approx(-other["value"][3] - 2 / 200, abs=0.1)


def test_table_20_compares_critics_on_one_unseen_pool_and_leaves_the_labels(workspace, preset):
    labels = label_round(workspace, 1, preset)
    stored = (workspace.round(1).labels / "labels.arrow").read_bytes()
    rows = compare_critics(workspace, 1, preset).rows
    assert (rows["as set"].diagnostics, rows["as set"].jaccard) == (labels.diagnostics, 1)
    assert {row.diagnostics.frames for row in rows.values()} == {labels.diagnostics.frames}
    assert len({row.diagnostics.cross_entropy for row in rows.values()}) == 4
    assert sum(critic.training_episodes for critic in labels.critics) == 12 - labels.diagnostics.episodes
    assert (workspace.round(1).labels / "labels.arrow").read_bytes() == stored


def test_the_small_preset_runs_a_round_on_real_weights(workspace):
    """DINOv2, V-JEPA 2 and SmolLM2, on small images and for a few updates."""
    changes = ["encoder.image_size_px=28", "target_encoder.image_size_px=32", "masks={horizon: 3, local_offset: 4}"]
    changes += ["validation_share=0", "base={steps: 2, batch_size: 2}", "critic.schedule.steps=2", "decoder.layers=2"]
    changes.insert(0, "max_delay=1")
    preset = workspace.preset("small", [*changes, "compute.precision=fp32", "critic.history_offset=1"])
    assert np.isfinite(train_actor(workspace, 0, preset).log.losses["total"]).all()
    checkpoint = load_actor(workspace.round(0).actor)
    prompt = checkpoint.record.interface.prompt.encode(checkpoint.tokenizer, "Tidy up", "positive")
    text = checkpoint.tokenizer.decode(prompt.token_ids[: prompt.placeholder_index[0]], skip_special_tokens=False)
    assert text.endswith("take to tidy up?<|im_end|>\n<|im_start|>assistant\nAdvantage: positive")

    backbone, ids = checkpoint.actor.backbone, checkpoint.tokenizer.encode("The capital of France is").ids
    with torch.no_grad():
        last = backbone(backbone.model.embed_tokens(torch.tensor([ids])))[0, -1]
        assert checkpoint.tokenizer.decode([(backbone.model.embed_tokens.weight @ last).argmax()]) == " Paris"
        inputs = torch.zeros(1, 2, 28, 28, 3), torch.zeros(1, 2), *(torch.tensor(part)[None] for part in prompt)
        assert checkpoint.deployed()(*inputs, torch.randn(1, 3, 2)).isfinite().all()
    label = preset.changed([f"critic.encoder={preset.encoder.model_dump_json()}"])
    assert label_round(workspace, 1, label).positives == 18


def test_the_benchmark_runs_and_its_expectations_follow_from_its_times(tmp_path):
    small = ["encoder={image_size_px: 32, width: 24, heads: 2, mlp_width: 8}", "prediction.hidden_width=8"]
    small += ["language={width: 16, heads: 2, mlp_width: 8}", "decoder={width: 16, heads: 2, mlp_width: 8}"]
    result = bench_train(tmp_path, 0.1, 2, 1, small, host=False)
    assert (result.layers, result.tokens, result.base.hit_share) == ((2, 2, 2), 12 + 64 + 64, 1)
    assert result.ratio == pytest.approx(result.cached_samples_per_s / result.uncached_samples_per_s, abs=0.01)
    assert result.third_round.needed_gb == pytest.approx(result.base.needed_gb * 270 / 120, rel=1e-3)
    assert "Ratio" in str(result)
