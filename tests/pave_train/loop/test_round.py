import json
import math
import shutil

import numpy as np
import pytest
import torch
from pyarrow import feather, parquet

from pave_core.bundle.manifest import CONDITIONS
from pave_core.episode import Kind, Outcome, Source
from pave_core.errors import PaveError
from pave_train import open_dataset
from pave_train.demo import FULL, QUICK, run_demo
from pave_train.experiments.label_quality import compare_with_truth
from pave_train.experiments.twin.evaluate import evaluate
from pave_train.export.lerobot.dataset import export_lerobot
from pave_train.labelling.label import label_round
from pave_train.labelling.store import read_labels
from pave_train.training.actor import train_actor
from pave_train.training.checkpoint import load_actor
from pave_train.training.samples.pool import Pool

PAPERS_RECIPE = [
    "data_use=pave",
    "demonstration_share=0.75",
    "short_chunks=false",
    "condition_dropout=0.3",
    "labels={smoothing: 0, stages: 1, lost_ground_is_negative: false, positive_only_in_successes: false}",
    "critic={value: expected, demonstrations: false}",
]


def test_the_demo_reports_every_round_on_layouts_that_it_never_trained_on(demo):
    summary = json.loads((demo.path / "summary.json").read_text())
    assert [(row["round"], row["trials"]) for row in summary["rounds"]] == [(0, QUICK.trials), (1, QUICK.trials)]
    trained = {int(episode.facts.group.rsplit("-", 1)[1]) for episode in demo.training_episodes(1)[1]}
    for row in summary["rounds"]:
        trials = json.loads((demo.round(row["round"]).trials / "evaluation.json").read_text())["trials"]
        assert row["successes"] == sum(trial["outcome"] == "success" for trial in trials)
        assert trained.isdisjoint(trial["layout"] for trial in trials)
    assert [(row["round"], row["trials"]) for row in summary["recovery"]] == [(0, QUICK.trials), (1, QUICK.trials)]
    assert "data:image/gif" in (demo.path / "report.html").read_text()


def test_a_lerobot_export_carries_the_rounds_labels(demo, tmp_path):
    export_lerobot(open_dataset(demo.dataset), tmp_path / "out", "v3.0", False, demo.round(1).labels)
    labelled = feather.read_table(demo.round(1).labels / "labels.arrow").to_pydict()
    exported = parquet.read_table(tmp_path / "out/data", columns=["label", "advantage"]).to_pydict()
    assert exported["label"].count(-1) == sum(row.count("negative") for row in labelled["condition"]) > 0
    assert sum(exported["advantage"]) == pytest.approx(np.nansum(np.concatenate(labelled["advantage"])), abs=1e-3)


def test_nothing_that_the_policy_did_in_a_setback_that_it_never_made_good_is_positive(copy):
    qualities = list(compare_with_truth(copy, 1, copy.preset(None, ["critic.schedule.steps=20"])).values())
    assert qualities[0].positive_in_setbacks > 0.05
    assert qualities[-1].positive_in_setbacks == 0


def test_the_papers_recipe_labels_policy_chunks_of_known_outcome_and_three_in_ten_are_positive(copy):
    label_round(copy, 1, copy.preset(None, PAPERS_RECIPE))
    rollouts = {e.facts.id: e for e in copy.training_episodes(1)[1] if e.facts.kind == Kind.ROLLOUT}
    assert any(e.rescued for e in rollouts.values())
    assert any(e.stopped and e.facts.outcome == Outcome.UNKNOWN for e in rollouts.values())
    rows = feather.read_table(copy.round(1).labels / "labels.arrow").to_pylist()
    for row in rows:
        episode = rollouts[row["episode_id"]]
        for t in np.flatnonzero(np.array(row["condition"]) != ""):
            assert episode.facts.outcome != Outcome.UNKNOWN
            assert episode.source[t : t + 10].tolist() == [Source.POLICY] * 10
    conditions, advantages = (np.concatenate([row[name] for row in rows]) for name in ("condition", "advantage"))
    positive, negative = advantages[conditions == "positive"], advantages[conditions == "negative"]
    assert len(positive) == math.floor(0.3 * (len(positive) + len(negative)) + 0.5)
    assert positive.min() >= negative.max()


def test_the_papers_batches_mix_three_to_one_and_carry_each_chunks_label(copy):
    checkpoint, episodes = load_actor(copy.round(1).actor), copy.training_episodes(1)[1]
    preset, interface = checkpoint.record.preset.changed(PAPERS_RECIPE), checkpoint.record.interface
    label_round(copy, 1, preset)
    labels = read_labels(copy.round(1).labels, episodes, preset).conditions
    pool = Pool(episodes, [False] * len(episodes), labels, preset, interface, checkpoint.tokenizer)
    batch, nulls = pool.draw(2000, np.random.default_rng(0)), 0
    assert sum(episodes[number].facts.kind == Kind.DEMONSTRATION for number in batch.episode) == 1500
    for i, (number, t) in enumerate(zip(batch.episode, batch.t, strict=True)):
        episode = episodes[number]
        label = labels[episode.facts.id][t] if episode.source[t] == Source.POLICY else "positive"
        condition = CONDITIONS[batch.condition[i]]
        nulls += condition == "null"
        if batch.action_mask[i]:
            assert label
            assert condition in ("null", label)
            off = np.abs(interface.action_normaliser.restore(batch.actions[i]) - episode.action[t : t + 10]).max(1)
            # Committed actions stray, most at the last of them, and within four more the chunk is back.
            delay = batch.committed[i].sum()
            assert (off[delay + 4 if delay else 0 :] < 1e-4).all()
            assert not delay or off.argmax() == delay - 1
    assert nulls == pytest.approx(600, abs=80)


def test_a_round_starts_from_the_base_and_trains_only_projector_adapters_decoder_and_heads(demo):
    base, later = (load_actor(demo.round(number).actor) for number in (0, 1))
    assert later.record.lineage.parent_actor == base.record.digest
    assert later.record.interface.model_copy(update={"guidance": 1}) == base.record.interface
    before = base.actor.state_dict()
    changed = [name for name, value in later.actor.state_dict().items() if not torch.equal(value, before[name])]
    parts = {"projector", "backbone", "decoder", "local_head", "relative_head", "horizon_embeddings"}
    assert {name.split(".")[0] for name in changed} == parts
    assert all("lora_" in name for name in changed if name.startswith("backbone"))


def test_labels_made_with_other_settings_are_refused(copy):
    with pytest.raises(PaveError, match="run `pave label` again"):
        train_actor(copy, 1, copy.preset(None).model_copy(update={"positive_share": 0.5}))


def test_a_demo_never_runs_over_other_work(demo, tmp_path):
    (tmp_path / "bags").mkdir()
    with pytest.raises(PaveError, match="not empty"):
        run_demo(tmp_path, QUICK)
    with pytest.raises(PaveError, match="preset quick"):
        run_demo(demo.path, FULL)


def test_a_later_round_trains_with_its_own_loss_weights_and_must_then_be_exported_again(copy):
    preset = copy.preset(None)
    prediction = preset.prediction.model_copy(update={"local_weight": 0, "relative_weight": 0})
    retrain = preset.retrain.model_copy(update={"steps": 3})
    record = train_actor(copy, 1, preset.model_copy(update={"prediction": prediction, "retrain": retrain}))
    assert record.log.losses["total"] == record.log.losses["flow"]
    with pytest.raises(PaveError, match="run `pave export`"):
        evaluate(copy.round(1), copy.profile(None), 1)


def test_a_shorter_evaluation_keeps_the_longer_one(copy):
    stored = (copy.round(1).trials / "evaluation.json").read_bytes()
    assert len(evaluate(copy.round(1), copy.profile(None), 2).trials) == 2
    assert (copy.round(1).trials / "evaluation.json").read_bytes() == stored


def test_a_workspace_refuses_a_robot_that_its_bags_do_not_fit(copy):
    shutil.rmtree(copy.dataset)
    with pytest.raises(PaveError, match="rate_hz is 30"):
        copy.profile("s1")
