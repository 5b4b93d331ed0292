"""`pave dataset mix`, read as a trainer reads it: every frame equally often, with its task and following actions."""

import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from typer.testing import CliRunner

from pave_core.episode import Kind, Source
from pave_core.errors import PaveError
from pave_core.io.files import read_json
from pave_train import open_dataset
from pave_train.commands.data.exchange import mix_app
from pave_train.data.formats.lerobot.layout import MIX, MixRecord
from pave_train.labelling.store import read_label_rows
from pave_train.serve.lerobot_files import read_training

HORIZON = 10
pytestmark = pytest.mark.usefixtures("one_core")


def mix(workspace, out, *options):
    """Return, for each exported episode, the episode that it is from, its frames there, and its rows."""
    words = [workspace.path, "--out", out, "--round", 1, "--format", "lerobot-v2.1", *options]
    assert CliRunner().invoke(mix_app, list(map(str, words)), catch_exceptions=False).exit_code == 0
    episodes = {episode.facts.id: episode for episode in open_dataset(workspace.dataset)}
    files = sorted(out.glob("data/*/*.parquet"))
    found = []
    for (episode_id, first), file in zip(read_json(MixRecord, out / MIX).episodes, files, strict=True):
        rows = parquet.read_table(file, columns=["action", "intervention", "task_index", "index"])
        frames = first + np.arange(len(rows))
        assert np.array(rows["action"].to_pylist()) == pytest.approx(episodes[episode_id].action[frames], abs=1e-4)
        assert len(set(episodes[episode_id].segment[frames])) == 1
        found.append((episodes[episode_id], frames, rows))
    return found


def conditions_of(workspace):
    return {key: np.array(row["condition"]) for key, row in read_label_rows(workspace.round(1).labels).items()}


def test_corrections_get_their_share_and_only_positive_chunks_of_the_policy_are_left(demo, tmp_path):
    shares = "demonstration_share=0.5", "rollout_shares={corrections: 3, positive: 2, negative: 0}"
    found = mix(demo, tmp_path / "mix", "--frames", 4000, *(word for change in shares for word in ("--set", change)))
    rows = pa.concat_tables(rows for _, _, rows in found)
    assert rows["index"].to_pylist() == list(range(len(rows)))
    assert len(rows) == pytest.approx(4000, rel=0.05)
    assert np.mean(rows["intervention"].to_pylist()) == pytest.approx(0.3, abs=0.03)
    demonstrated = sum(len(frames) for episode, frames, _ in found if episode.facts.kind == Kind.DEMONSTRATION)
    assert demonstrated / len(rows) == pytest.approx(0.5, abs=0.03)

    conditions = conditions_of(demo)
    by_policy = [(episode, frames) for episode, frames, _ in found if episode.source[frames[0]] == Source.POLICY]
    assert by_policy
    for episode, frames in by_policy:
        positive = conditions[episode.facts.id] == "positive"
        assert positive[frames[0]]
        assert positive[frames[: 1 - HORIZON]].all()

    training = read_training(tmp_path / "mix")
    assert training.platforms == ("twin",)
    assert training.round == 1
    assert training.names["action"][0] == "left_x"


def test_in_the_prompt_each_of_the_policys_frames_carries_its_own_label(demo, tmp_path):
    found = mix(demo, tmp_path / "mix", "--labels", "prompt", "--frames", 1500)
    tasks = [json.loads(line)["task"] for line in (tmp_path / "mix/meta/tasks.jsonl").read_text().splitlines()]
    conditions = conditions_of(demo)
    endings = {"positive": "", "negative": ". Advantage: negative", "": ". Advantage: unknown"}
    seen = set()
    for episode, frames, rows in found:
        by_policy = episode.source[frames[0]] == Source.POLICY
        labels = conditions[episode.facts.id][frames] if by_policy else ["positive"] * len(frames)
        words = [tasks[index] for index in rows["task_index"].to_pylist()]
        assert words == [episode.facts.instruction + endings[label] for label in labels]
        seen.update(labels if by_policy else ())
    assert seen >= {"positive", "negative"}


def test_without_labels_the_policys_chunks_are_refused_or_left_out(copy, tmp_path):
    (copy.round(1).labels / "labels.json").unlink()
    with pytest.raises(PaveError, match="has no labels; `pave label` makes them"):
        mix(copy, tmp_path / "mix")
    found = mix(copy, tmp_path / "mix", "--labels", "none", "--frames", 500)
    assert {episode.source[frames[0]] for episode, frames, _ in found} == {"demonstration", "correction"}
