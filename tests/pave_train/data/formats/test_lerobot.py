"""LeRobot datasets, out and in again."""

import json
import os

import numpy as np
import pytest
from pyarrow import parquet

from pave_core.episode import EventKind, Kind, Outcome, Source
from pave_core.errors import PaveError
from pave_core.profile import Profile
from pave_train import open_dataset
from pave_train.data.convert.conversion import convert
from pave_train.data.formats.importing import import_episodes
from pave_train.data.formats.lerobot.columns import Choices
from pave_train.data.formats.lerobot.video import read_video, write_video
from pave_train.export.lerobot.dataset import export_lerobot

TAGS = {"source": "demonstration", "outcome": "success"}

pytestmark = pytest.mark.usefixtures("one_core")


@pytest.fixture
def dataset(take, tmp_path):
    take(id="a-rescued").run(6).event(EventKind.TAKEOVER).run(4, source=Source.CORRECTION).run(2).end()
    broken = take(id="b-broken", kind=Kind.DEMONSTRATION).run(3)
    broken.sense(head=b"text")
    broken.step()
    broken.run(4).run(1, lost=True).run(5).end()
    take(id="c-evaluation", kind=Kind.EVALUATION).run(3).end()
    take(id="d-invalid").run(3).end(Outcome.INVALID)
    convert([tmp_path / "bags"], None, tmp_path / "dataset").check()
    return open_dataset(tmp_path / "dataset")


@pytest.fixture
def foreign_set(dataset, tmp_path):
    """As another tool would have written it: without PAVE's own file."""
    export_lerobot(dataset, tmp_path / "out", "v2.1", True, None)
    (tmp_path / "out/meta/pave.json").unlink()
    return tmp_path / "out"


def imported(root, profile=None, given=TAGS, **choices):
    out = root.with_name(f"back{len(list(root.parent.iterdir()))}")
    import_episodes([root], profile, out, given, Choices(**choices)).check()
    return sorted(open_dataset(out), key=lambda episode: episode.provenance.bag)


@pytest.mark.parametrize("video", [False, True], ids=["images", "video"])
@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_episodes_come_back_split_at_invalid_frames_and_gaps(dataset, tmp_path, version, video):
    done = export_lerobot(dataset, tmp_path / "out", version, video, None)
    assert (done.episodes, done.frames, done.split_episodes, done.invalid_frames, done.left_out_episodes) == (
        4,
        24,
        1,
        1,
        2,
    )
    rescued, *parts = imported(tmp_path / "out", given={})
    assert [part.state[:, 0].tolist() for part in parts] == [[0, 1, 2], [4, 5, 6, 7], [9, 10, 11, 12, 13]]
    for name in ("state", "action", "posture", "source", "segment", "correction_kept"):
        assert np.array_equal(getattr(rescued, name), getattr(dataset[0], name))
    facts = rescued.facts
    assert (facts.kind, facts.outcome, facts.task, facts.instruction, facts.group) == (
        "rollout",
        "success",
        "tidy",
        "tidy up",
        "a-rescued",
    )
    assert np.abs(rescued.image("wrist", 7).astype(int) - dataset[0].image("wrist", 7)).max() <= 5 * video


def test_the_commands_write_flags_and_labels_and_a_second_import_adds_nothing(dataset, pave, tmp_path):
    assert pave("dataset", "export", dataset.path, "--out", tmp_path / "out").returncode == 0
    assert "already exists" in pave("dataset", "export", dataset.path, "--out", tmp_path / "out").stderr
    rows = parquet.read_table(tmp_path / "out/data/chunk-000/file-000.parquet").to_pydict()
    assert rows["intervention"] == [False] * 6 + [True] * 4 + [False] * 2
    assert (rows["label"], rows["next.success"]) == (rows["intervention"], [False] * 11 + [True])
    for verdict in ("added", "known"):
        result = pave("dataset", "import", tmp_path / "out", "--out", tmp_path / "back", "--json")
        assert len(json.loads(result.stdout)[verdict]) == 4


def test_an_aborted_demonstration_does_not_come_back_as_an_example(take, tmp_path):
    convert([take(kind=Kind.DEMONSTRATION).run(5).end(Outcome.UNKNOWN)], None, tmp_path / "dataset")
    export_lerobot(open_dataset(tmp_path / "dataset"), tmp_path / "out", "v3.0", False, None)
    assert imported(tmp_path / "out", given={})[0].interrupted


def test_another_tools_dataset_needs_only_a_source(foreign_set):
    with pytest.raises(PaveError, match=r"give --source$"):
        imported(foreign_set, given={})
    first = imported(foreign_set)[0]
    assert (first.facts.instruction, first.action[2].tolist(), first.image("head", 0).shape) == (
        "tidy up",
        [2.5, 0.5],
        (16, 16, 3),
    )
    assert imported(foreign_set, given=TAGS | {"source": "policy"})[0].rescued


def test_numbers_are_matched_by_name_and_by_order_only_on_request(foreign_set, profile):
    def robot(names, **changes):
        signals = [{"topic": "/joints", "names": names}]
        return Profile.model_validate(profile.model_dump() | {"state": signals, "action": signals} | changes)

    assert imported(foreign_set, robot(["b", "a"]))[0].state[3].tolist() == [-1, 3]
    with pytest.raises(PaveError, match=r"observation.state has no x; .*--by-order"):
        imported(foreign_set, robot(["x", "y"]))
    assert imported(foreign_set, robot(["x", "y"]), by_order=True)[0].state[3].tolist() == [3, -1]
    top = robot(["a", "b"], cameras={"top": {"topic": "/top"}})
    with pytest.raises(PaveError, match=r"--feature top=KEY; did you mean observation\.images\."):
        imported(foreign_set, top)
    assert imported(foreign_set, top, features={"top": "observation.images.wrist"})[0].image("top", 0)[0, 0, 0] > 245
    with pytest.raises(PaveError, match="10 frames a second, and the profile toy has 30"):
        imported(foreign_set, robot(["a", "b"], rate_hz=30))


def test_a_trusted_short_video_makes_frames_invalid_and_a_bad_file_costs_one_episode(foreign_set, tmp_path):
    videos = foreign_set / "videos/chunk-000/observation.images.head"
    write_video(videos / "episode_000000.mp4", [np.full((16, 16, 3), 99, np.uint8)] * 9, 10)
    os.truncate(videos / "episode_000001.mp4", 100)
    (foreign_set / "data/chunk-000/episode_000002.parquet").write_text("text")
    report = import_episodes([foreign_set], None, tmp_path / "back", TAGS, Choices(trust_timestamps=True))
    assert (len(report.added), report.invalid_frames) == (2, 3)
    assert [cause.split(": ")[0][-20:] for _, cause in sorted(report.failed.items())] == [
        "d/episode_000001.mp4",
        "isode_000002.parquet",
    ]


def test_an_episode_is_found_inside_a_longer_video(tmp_path):
    write_video(tmp_path / "all.mp4", [np.full((16, 16, 3), 8 * i, np.uint8) for i in range(30)], 30)
    found = read_video(tmp_path / "all.mp4", [13 / 30, 14 / 30, 17 / 30, 31 / 30], 0.008)
    assert [None if image is None else round(image.mean() / 8) for image in found] == [13, 14, 17, None]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"codebase_version": "v1.6"}, "v1.6 is not read"),
        ({"data_path": "../{episode_index}.parquet"}, "leads out of the dataset"),
        ({"fps": 0}, "fps"),
    ],
)
def test_a_description_that_cannot_be_followed_is_named(foreign_set, change, cause):
    info = foreign_set / "meta/info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | change))
    with pytest.raises(PaveError, match=rf"info\.json: .*{cause}"):
        imported(foreign_set)
