"""Other tools' LeRobot datasets: each row gets its own image, numbers, words and outcome, or its episode is refused."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from pave_core.errors import PaveError
from pave_core.io.sheets import Row
from pave_core.profile import Profile, load_profile
from pave_core.sensing.images import encode_jpeg
from pave_core.sensing.units import parse_rules
from pave_train import open_dataset
from pave_train.data.curate.edit_requests import plan_edits
from pave_train.data.curate.health import dataset_warnings
from pave_train.data.edit_log import add_edits
from pave_train.data.formats.lerobot.video import write_video

both_versions = pytest.mark.parametrize("version", ["v2.1", "v3.0"])
ROLLOUTS = {"source": "policy", "round": 1}


def robot(names, signal=None, **more):
    signals = [{"topic": "/joints", "names": names} | (signal or {})]
    fields = {"name": "arm", "rate_hz": 10, "cameras": {"top": {"topic": "/top"}}, "state": signals, "action": signals}
    return Profile.model_validate(fields | more)


def check_images(source, episodes, count):
    assert len(episodes) == count, source.failed
    for episode in episodes:
        assert source.shown(episode) == episode.state[episode.valid, 0].tolist()


def edit(dataset, episode, **cells):
    add_edits(dataset, plan_edits(open_dataset(dataset), [Row("here", {"episode": episode.facts.id, **cells})]))


@both_versions
@pytest.mark.parametrize("film", [[10, 11, 14, 15, 16, 17, 18, 19], [10, 11, 11, *range(12, 20)]], ids=["less", "more"])
def test_a_video_of_another_length_than_its_rows_costs_only_its_episode(lerobot, version, film):
    source = lerobot(version)
    source.films[1] = film
    check_images(source, source.imported(), 2)
    assert f"has {len(film)} frames for 10 rows" in source.failed["1"]


def test_a_trusted_short_video_lends_no_image_of_the_next_episode(lerobot):
    source = lerobot()
    del source.films[0][8:]
    episodes = source.imported(trust_timestamps=True)
    check_images(source, episodes, 3)
    assert episodes[0].valid.tolist() == [True] * 8 + [False] * 2


def test_a_shared_video_that_is_shorter_than_its_listing_is_refused(lerobot):
    source = lerobot()
    del source.films[0][3:5]
    for i, entry in enumerate(source.listing):
        entry |= {f"videos/{source.camera}/from_timestamp": float(i), f"videos/{source.camera}/to_timestamp": i + 1.0}
    assert source.imported() == []
    assert "lasts 2.80 s, but its episodes are listed until 3.00 s" in source.failed["0"]


def test_episodes_that_claim_the_same_frames_are_refused(lerobot):
    source = lerobot()
    source.listing[1] |= {f"videos/{source.camera}/from_timestamp": 0.0, f"videos/{source.camera}/to_timestamp": 1.0}
    check_images(source, source.imported(), 1)
    assert "episode 0 some of the same frames" in source.failed["1"]


@both_versions
@pytest.mark.parametrize("start_s", [1.7e9, 0.1, 0.04])
def test_timestamps_from_another_clock_get_their_frames_in_order(lerobot, version, start_s):
    source = lerobot(version)
    source.rows[1]["timestamp"] = [start_s + t / 10 for t in range(10)]
    episodes = source.imported()
    check_images(source, episodes, 3)
    assert episodes[1].valid.all()
    assert "taken in order" in source.notes


@pytest.mark.parametrize(
    ("times_s", "cause"), [(range(10), "come 1 times a second, and its fps is 10"), ([0] * 10, "do not rise")]
)
def test_timestamps_that_contradict_the_rate_are_refused(lerobot, times_s, cause):
    source = lerobot()
    source.rows[2]["timestamp"] = list(map(float, times_s))
    check_images(source, source.imported(), 2)
    assert cause in source.failed["2"]


def test_rows_that_were_deleted_or_shuffled_keep_their_images(lerobot):
    source = lerobot()
    source.keep_rows(0, [0, 1, 2, 6, 7, 8, 9])
    source.listing[0]["length"] = 7
    source.keep_rows(1, [3, 9, 0, 1, 8, 2, 4, 5, 7, 6])
    source.keep_rows(2, range(6))
    thinned, shuffled, cut = episodes = source.imported()
    check_images(source, episodes, 3)
    assert thinned.segment.tolist() == [0] * 3 + [1] * 4
    assert shuffled.state[:, 0].tolist() == list(range(10, 20))
    assert cut.facts.outcome == "unknown"


def test_a_video_at_twice_the_rate_gives_every_other_frame(lerobot):
    source = lerobot("v2.1").write()
    images = [source.image(number) for row in range(10) for number in (row, 30)]
    write_video(source.root / f"videos/chunk-000/{source.camera}/episode_000000.mp4", images, 20)
    check_images(source, source.imported(), 3)


def test_rows_are_found_in_another_file_than_the_listed_one(lerobot):
    source = lerobot().write()
    first = source.root / "data/chunk-000/file-000.parquet"
    table = parquet.read_table(first)
    parquet.write_table(table[:15], first)
    parquet.write_table(table[15:], first.with_name("file-001.parquet"))
    episodes = source.imported()
    check_images(source, episodes, 3)
    assert list(map(len, episodes)) == [10, 10, 10]


def test_a_null_costs_a_frame_and_a_bad_entry_or_a_renamed_file_an_episode(lerobot):
    source = lerobot("v2.1")
    source.rows[0]["action"][4] = None
    source.rows[1]["episode_index"] = [7] * 10
    del source.listing[2]["length"]
    (episode,) = source.imported()
    assert np.flatnonzero(~episode.valid).tolist() == [4]
    assert "should hold episode 1, but its rows are of episodes [7]" in source.failed["1"]
    assert source.failed[f"{source.root}/meta/episodes.jsonl: line 3"] == "the episode has no 'length'"


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        ({"right": ["r"], "left": ["l"]}, ["l", "r"]),
        ({"l": 1, "r": 0}, ["l", "r"]),
        ([["r.pos"], ["l.pos"]], ["l", "r"]),
        ({"right": ["j"], "left": ["j"]}, ["left_j", "right_j"]),
    ],
)
def test_numbers_are_matched_by_name_however_the_names_are_written(lerobot, names, wanted):
    source = lerobot()
    for key in ("observation.state", "action"):
        source.features[key]["names"] = names
    assert source.imported(robot(wanted))[1].state[0].tolist() == [1, 10]


@pytest.mark.parametrize("names", [["j", "j"], ["x", "y", "z"]])
def test_names_that_do_not_tell_the_order_are_not_guessed(lerobot, names):
    source = lerobot()
    source.features["action"]["names"] = names
    assert source.imported(robot(["a", "b"])) == []
    assert "give --by-order" in source.failed[str(source.root)]


def test_a_second_dataset_with_the_numbers_in_another_order_joins_the_first(lerobot):
    first = lerobot()
    first.imported()
    second = lerobot()
    second.out = first.out
    second.column("battery", [[1.0] * 10] * 3)
    second.features["observation.state"]["names"] = ["b", "a"]
    assert second.imported()[4].state[0].tolist() == [1, 10]


def test_gr00ts_layout(lerobot):
    source = lerobot("v2.0")
    for rows in source.rows:
        del rows["frame_index"]
    for key in ("observation.state", "action"):
        source.features[key]["names"] = ["motor_0", "motor_1"]
    source.tasks |= {1: "lift the pear", 2: "valid", 3: "invalid"}
    source.column("annotation.human.action.task_description", [[1] * 10] * 3, "int64")
    source.column("annotation.human.validity", [[2] * 10, [2] * 8 + [3] * 2, [2] * 10], "int64")
    source.info["discarded_episode_indices"] = [2]
    arms = {"left": {"start": 1, "end": 2}, "right": {"start": 0, "end": 1}}
    source.files["modality.json"] = {"state": arms, "action": arms, "video": {"eye": {"original_key": source.camera}}}
    first, second = source.imported(robot(["left", "right"], cameras={"eye": {"topic": "/eye"}}))
    assert first.facts.instruction == "lift the pear"
    assert first.segment.tolist() == [0] * 10
    assert second.state[0].tolist() == [1, 10]
    assert second.valid.tolist() == [True] * 8 + [False] * 2


def test_openpis_layout_with_a_state_in_two_features_and_images_in_the_rows(lerobot):
    source = lerobot("v2.1")
    jpegs = [[encode_jpeg(source.image(number)) for number in film] for film in source.films]
    source.features.clear()
    source.column("top", [[{"bytes": jpeg, "path": None} for jpeg in film] for film in jpegs], "image")
    source.column("joint_position", [rows["observation.state"] for rows in source.rows], shape=[2], names=["joints"])
    source.column("gripper_position", [[0.5] * 10] * 3)
    source.column("actions", [rows["action"] for rows in source.rows], shape=[2], names=["actions"])
    source.rows[0]["top"][3] = {"bytes": None, "path": "/home/someone/set/images/top/3.jpg"}
    (source.write().root / "images/top").mkdir(parents=True)
    (source.root / "images/top/3.jpg").write_bytes(jpegs[0][3])
    episodes = source.imported()
    check_images(source, episodes, 3)
    assert episodes[0].state[3].tolist() == [3, 0.3, 0.5]


def test_depth_maps_and_cameras_without_files_are_no_cameras(lerobot):
    source = lerobot("v2.1")
    source.features["observation.images.depth"] = {"dtype": "image", "shape": [4, 4, 1], "info": {"is_depth_map": True}}
    source.features["observation.images.gone"] = source.features[source.camera]
    check_images(source, source.imported(), 3)
    assert "observation.images.depth, observation.images.gone" in source.notes
    source.imported(robot(["a", "b"]), features={"top": "observation.images.depth"})
    assert "holds depth maps" in source.failed[str(source.root)]


@both_versions
def test_each_row_trains_under_its_own_words(lerobot, version):
    source = lerobot(version)
    source.tasks |= {1: "drop", 2: " "}
    source.rows[0]["task_index"] = [1] * 4 + [0] * 6
    source.rows[1]["task_index"] = [2] * 10
    source.rows[2]["task_index"] = [1] * 10
    episodes = source.imported(given=ROLLOUTS | {"outcome": "success"})
    check_images(source, episodes, 3)
    told = [(len(episode), episode.facts.instruction, episode.facts.outcome) for episode in episodes]
    assert told == [(4, "drop", "unknown"), (6, "lift", "success"), (10, "drop", "success")]
    assert "its task is empty" in source.failed["1"]
    under_one_instruction = source.imported(given=ROLLOUTS | {"outcome": "success", "instruction": "do it"})
    assert list(map(len, under_one_instruction)) == [10, 10, 10]


def test_a_table_of_tasks_that_is_out_of_order_is_settled_by_the_listing(lerobot):
    source = lerobot()
    source.tasks = {1: "drop", 0: "lift"}
    source.listing[2]["tasks"] = ["drop", "lift"]
    assert [episode.facts.instruction for episode in source.imported()] == ["lift", "lift"]
    assert "the task is in doubt" in source.failed["2"]


@pytest.mark.parametrize("key", ["next.success", "is_episode_successful"])
@pytest.mark.parametrize("given", [{}, {"outcome": "success"}])
def test_each_episode_has_the_outcome_that_its_rows_state(lerobot, key, given):
    source = lerobot()
    source.column(key, [[False] * 9 + [True], [False] * 10, [False] * 5 + [True] + [False] * 4], "bool")
    assert [each.facts.outcome for each in source.imported(given=ROLLOUTS | given)] == ["success", "failure", "success"]
    ignored = source.imported(given=ROLLOUTS | {"outcome": "failure"}, features={"outcome": "none"})
    assert [each.facts.outcome for each in ignored] == ["failure"] * 3


def test_an_outcome_in_the_listing_is_taken_and_so_is_its_revision(lerobot):
    source = lerobot("v2.1")
    for outcomes in (["success", "failure", "failure"], ["failure", "failure", "success"]):
        for entry, outcome in zip(source.listing, outcomes, strict=True):
            entry["episode_success"] = outcome
        assert [episode.facts.outcome for episode in source.write().imported(given=ROLLOUTS)] == outcomes


def test_a_success_column_that_no_demonstration_fills_in_decides_nothing(lerobot):
    source = lerobot()
    source.column("next.success", [[False] * 10] * 3, "bool")
    assert source.imported(given={"source": "demonstration"}) == []
    assert [episode.facts.outcome for episode in source.imported()] == ["success"] * 3


def test_an_outcome_column_counts_although_the_metadata_omits_it(lerobot):
    source = lerobot("v2.1")
    source.column("next.success", [[True] * 10, [False] * 10, [True] * 10], "bool")
    del source.features["next.success"]
    assert [episode.facts.outcome for episode in source.imported()] == ["success", "failure", "success"]


def test_rewards_decide_outcomes_only_on_request(lerobot):
    source = lerobot()
    source.column("next.reward", [[0.0] * 9 + [reward] for reward in (1.0, 0.0, 1.0)])
    source.imported()
    assert "--feature outcome=next.reward" in source.notes
    episodes = source.imported(given=ROLLOUTS, features={"outcome": "next.reward"})
    assert [episode.facts.outcome for episode in episodes] == ["success", "failure", "success"]


def test_a_dataset_without_outcomes_asks_for_both_options_at_once(lerobot):
    source = lerobot()
    source.imported(given={"round": 0})
    assert source.failed[str(source.root)].endswith("give --source and --outcome")


def test_no_chunk_crosses_the_end_of_an_attempt(lerobot):
    source = lerobot()
    source.column("next.done", [[t in (3, 8, 9) for t in range(10)]] * 3, "bool")
    assert source.imported()[0].segment.tolist() == [0] * 4 + [1] * 6
    assert "--split '4'" in source.notes


def test_scaling_replaces_the_episodes_keeps_their_edits_and_ends_the_warning(lerobot):
    source = lerobot()
    profile = robot(["a", "b"], state_range=[[-1, 1], [-1, 5]])
    edit(source.out, source.imported(profile)[2], exclude="yes")
    assert "state a spans" in "".join(dataset_warnings(open_dataset(source.out)))
    scale = parse_rules("--scale", ["*=deg", "b=1", "action.b=-1"])
    _, second, third = source.imported(profile, scale=scale, offset=parse_rules("--offset", ["state.b=2"]))
    assert second.state[0] == pytest.approx([np.radians(10), 3])
    assert second.action[0] == pytest.approx([np.radians(10.5), -10 / 9])
    assert third.facts.outcome == "discarded"
    assert "state a spans" not in "".join(dataset_warnings(open_dataset(source.out)))
    source.imported(profile, scale=parse_rules("--scale", ["c=2"]))
    assert "--scale c: no number has such a name" in source.failed[str(source.root)]


def test_a_profiles_own_scale_applies(lerobot):
    episodes = lerobot().imported(robot(["a", "b"], {"scale": [2, 1], "offset": 1}))
    assert episodes[1].state[0].tolist() == [21, 2]


@pytest.mark.parametrize("pair", ["a", "=2", "a=0", "a=nan", "a=feet"])
def test_a_scale_that_makes_no_sense_is_refused(pair):
    with pytest.raises(PaveError, match="expected NAMES=VALUE"):
        parse_rules("--scale", [pair])


@pytest.mark.parametrize("name", ["work/dataset", "cups"])
@pytest.mark.parametrize("scale", [(), (("*", 2),)], ids=["as before", "in other units"])
def test_edits_outlive_an_imported_dataset(lerobot, tmp_path, name, scale):
    source = lerobot()
    source.out = tmp_path / name
    edit(source.out, source.imported()[0], split="4")
    edit(source.out, source.imported()[1], outcome="failure")
    shutil.rmtree(source.out)
    outcomes = [episode.facts.outcome for episode in source.imported(scale=scale)]
    assert outcomes == ["success", "failure", "success", "success"]
    shutil.copytree(source.out, tmp_path / "copy")
    assert len(open_dataset(tmp_path / "copy")) == 4


def test_an_exclusion_reaches_every_episode_that_its_frames_become(lerobot):
    source = lerobot()
    source.tasks[1] = "drop"
    source.rows[0]["task_index"] = [0] * 3 + [1] * 7
    whole = source.imported(given={"source": "demonstration", "outcome": "success", "instruction": "do it"})[0]
    edit(source.out, whole, exclude="yes")
    assert [episode.facts.outcome for episode in source.imported()] == ["discarded", "discarded", "success", "success"]


def test_named_numbers_join_a_dataset_without_names_in_order_with_a_note(lerobot):
    source = lerobot()
    for key in ("observation.state", "action"):
        source.features[key]["names"] = None
    before = [episode.key for episode in source.imported()]
    for key in ("observation.state", "action"):
        source.features[key]["names"] = {"arm": ["a"], "hand": ["b"]}
    assert [episode.key for episode in source.write().imported()] == before
    assert len(source.report.known) == 3
    assert "has no names for its numbers" in source.notes


def test_one_import_gives_the_critic_all_it_needs_and_writes_the_profile(lerobot, pave):
    source = lerobot()
    source.keep_rows(0, range(2, 10))
    source.listing[0]["length"] = 8
    options = "--source", "policy", "--outcome", "success", "--scale", "b=2"
    result = pave("dataset", "import", source.write().root, "--out", source.out, *options)
    assert result.returncode == 0
    assert "theirs is 10" in " ".join(result.stderr.split())
    assert "warning: too short" in " ".join(result.stderr.split())
    dataset = open_dataset(source.out)
    assert {episode.facts.step_limit for episode in dataset} == {10}
    assert dataset.profile.state_range == ((0, 32), (0, 7))
    written = load_profile(source.out / "robot.yaml")
    assert written == dataset.stated_profile
    stated = written.model_copy(update={"state_range": ((-50, 50), (-9, 9))})
    source.imported(stated, {"source": "policy", "outcome": "success"}, scale=(("b", 2),))
    assert len(source.report.known) == 3
    assert open_dataset(source.out).profile == stated


def test_a_column_of_another_width_than_its_metadata_says_is_refused(lerobot):
    source = lerobot("v2.1")
    source.rows[1]["action"] = pa.array([[1.0, 2.0, 3.0]] * 10)
    assert len(source.imported()) == 2
    assert source.failed["1"] == "its action has 3 numbers a row, and the metadata says 2"
