"""Astribot's HDF5, in files written here after its published layout."""

import json

import h5py
import numpy as np
import pytest

from pave_core.errors import PaveError
from pave_core.kinematics import tools_from_joints
from pave_core.profile import load_profile
from pave_core.robots import s1
from pave_train import open_dataset
from pave_train.data.formats.importing import import_episodes
from pave_train.data.formats.lerobot.columns import Choices

TAGS = {"task": "tabletop", "source": "demonstration", "outcome": "success"}
TASK = load_profile("s1").task("tabletop")
TORSO, HEAD = np.split(np.array([TASK.posture[name] for name in s1.POSTURE_JOINTS]), [4])
START_S, ROWS = 1.75e9, 24


def body(seconds, lead=0.0):
    """[rows, 25] The left gripper counts thirtieths of a second."""
    rows = np.tile([0, 0, 0, *TORSO, *TASK.ready, *HEAD], (len(seconds), 1))
    rows[:, 14] = np.round((seconds - START_S) * 30, 3) + lead
    return rows


def add_images(group, keys, times_s, jpeg):
    images = [jpeg(4 * row) for row in range(len(times_s))]
    for key, values in zip(keys, (np.frombuffer(b"".join(images), "u1"), list(map(len, images)), times_s), strict=True):
        group[key] = values


@pytest.fixture
def aligned(tmp_path, sensors):
    with h5py.File(tmp_path / "episode_0.hdf5", "w") as file:
        file["time"] = times_s = START_S + np.arange(ROWS) / 30
        file["joints_dict/joints_position_state"], file["joints_dict/joints_position_command"] = (
            body(times_s),
            body(times_s, 0.5),
        )
        file["joints_dict/state_timestamp"], file["joints_dict/command_timestamp"] = times_s + 0.002, times_s - 0.01
        for name in ("head", "left", "right"):
            add_images(
                file.create_group(f"images_dict/{name}"), ("rgb", "rgb_size", "rgb_timestamp"), times_s, sensors.jpeg
            )
        yield file


@pytest.fixture
def imported(tmp_path, one_core):
    def run(file, profile=None):
        file.close()
        import_episodes([tmp_path], profile, tmp_path / "dataset", TAGS, Choices()).check()
        return open_dataset(tmp_path / "dataset")[0]

    return run


def test_rows_become_frames_with_their_own_jpegs(aligned, pave, tmp_path, sensors):
    aligned.close()
    command = "dataset", "import", tmp_path / "episode_0.hdf5", "--out", tmp_path / "set", "--json"
    assert "give --task and --source and --outcome" in pave(*command).stderr
    for verdict in ("added", "known"):
        assert json.loads(pave(*command, *(f"--{key}={value}" for key, value in TAGS.items())).stdout)[verdict]
    (episode,) = open_dataset(tmp_path / "set")
    assert np.allclose(episode.state[0], tools_from_joints(np.array(TASK.ready), TORSO))
    assert (episode.state[:, 6].tolist(), episode.action[:, 6].tolist()) == (
        list(range(ROWS)),
        [t + 0.5 for t in range(ROWS)],
    )
    assert (episode.image_bytes("right_wrist", 7), episode.segment.max()) == (sensors.jpeg(28), 0)


def test_a_slower_profile_takes_every_third_row(aligned, imported):
    assert imported(aligned, load_profile("s1_demo")).state[:, 6].tolist() == list(range(0, ROWS, 3))


def test_commands_at_another_rate_are_placed_by_their_own_times(aligned, imported):
    times_s = START_S + np.arange(ROWS) * 0.0368
    aligned["joints_dict/command_timestamp"][:], aligned["joints_dict/joints_position_command"][:] = (
        times_s,
        body(times_s),
    )
    episode = imported(aligned)
    frame_times = (episode.time_ns / 1e9 - START_S) * 30
    assert (np.abs(frame_times - episode.action[:, 6] - 0.55)[episode.valid] < 0.57).all()
    assert "out of step" in episode.provenance.notes[0]


def test_no_frame_sees_an_image_from_the_future_or_a_stale_one(aligned, imported, sensors):
    aligned["images_dict/left/rgb_timestamp"][:] += 0.03
    aligned["images_dict/head/rgb_timestamp"][10:20] = START_S + 10 / 30 - 0.005
    episode = imported(aligned)
    assert (episode.state[0, 6], episode.image_bytes("left_wrist", 0)) == (1, sensors.jpeg(0))
    assert (np.flatnonzero(~episode.valid) + 1).tolist() == [16, 17, 18, 19]


def test_a_locked_arms_zeros_are_no_command(aligned, imported):
    aligned["joints_dict/joints_position_command"][5:8, 15:22] = 0
    episode = imported(aligned)
    assert np.flatnonzero(~episode.valid).tolist() == [5, 6, 7]
    assert "arm_right: commands that are all zero" in episode.provenance.notes[0]


def test_the_unaligned_layout(tmp_path, imported, sensors):
    file = h5py.File(tmp_path / "raw.hdf5", "w")
    for segment in range(2):
        ends = np.cumsum([3, *s1.PARTS.values()])
        for group, key, rate_hz in (("states", "position", 250), ("command", "command", 100)):
            times_s = START_S + 60 * segment + np.arange(rate_hz // 2) / rate_hz
            for part, values in zip(("chassis", *s1.PARTS), np.split(body(times_s), ends[:-1], axis=1), strict=True):
                file[f"joints_dict/astribot_{part}/{group}/{key}_{segment}"] = values
                file[f"joints_dict/astribot_{part}/{group}/timestamp_{segment}"] = times_s
        for name in ("head", "left_wrist", "right_wrist"):
            keys = [f"{key}_{segment}" for key in ("data", "data_size", "timestamp")]
            add_images(
                file.require_group(f"images_dict/{name}_rgbd/color"),
                keys,
                START_S + 60 * segment + np.arange(15) / 30,
                sensors.jpeg,
            )
    episode = imported(file)
    assert episode.segment.tolist() == [0] * 15 + [1] * 15
    assert np.allclose(episode.state[:15, 6], np.arange(15), atol=0.13)


@pytest.mark.parametrize(
    ("key", "values", "cause"),
    [
        ("joints_dict/joints_position_command", None, "no /joints_dict/joints_position_command; did you mean"),
        ("joints_dict/joints_position_state", np.zeros((ROWS, 22)), "should be 24 rows of 25 numbers"),
        ("images_dict/head/rgb", np.zeros(99, "u1"), "not the images that rgb_size gives"),
        ("images_dict/left", None, "no topic /astribot_camera/left_wrist"),
        ("time", np.full(ROWS, 1.7e18), "no time in seconds"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_as_described_is_named(aligned, imported, key, values, cause):
    del aligned[key]
    if values is not None:
        aligned[key] = values
    with pytest.raises(PaveError, match=rf"episode_0\.hdf5: .*{cause}"):
        imported(aligned)
