import json

import h5py
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from pave_core.bundle.normalisation import Normaliser
from pave_core.errors import PaveError
from pave_core.sensing.images import encode_jpeg
from pave_train import open_dataset
from pave_train.data.convert.conversion import Report
from pave_train.data.formats.benchmark_import import import_demonstrations
from pave_train.models.weights.jepa_wam import with_libero_gripper

pytestmark = pytest.mark.usefixtures("one_core")
TASK = "KITCHEN_SCENE10_turn_on_the_stove"


def imported(path, benchmark, out, **options):
    import_demonstrations(path, benchmark, out, report := Report(), **options)
    report.check()
    return list(open_dataset(out))


def upright(step):
    """Its top left corner shows the step."""
    rgb = np.zeros((32, 32, 3), np.uint8)
    rgb[:16, :16, 0] = 20 * step
    return rgb


def libero_file(path, after=True, convention=None):
    """Before action j the arm's joints are all j, and so is each number of that action."""
    steps = np.arange(6.0)[:, None]
    seen = steps + after
    with h5py.File(path, "w") as file:
        demo = file.create_group("data/demo_0")
        demo["actions"], demo["states"] = steps * np.ones(7), steps * np.ones(50)
        for key, size in (("ee_states", 6), ("gripper_states", 2), ("joint_states", 7)):
            demo[f"obs/{key}"] = seen * np.ones(size)
        for key in ("agentview_rgb", "eye_in_hand_rgb"):
            demo[f"obs/{key}"] = [upright(step)[:: 1 if convention else -1, ::-1] for step in seen[:, 0]]
        if convention:
            file["data"].attrs["macros_image_convention"] = convention
    return path


@pytest.mark.parametrize(("after", "convention"), [(True, None), (True, "opencv"), (False, None)])
def test_a_libero_frame_is_what_was_seen_before_its_action(tmp_path, after, convention):
    (episode,) = imported(libero_file(tmp_path / f"{TASK}_demo.hdf5", after, convention), "libero", tmp_path / "out")
    steps = list(range(after, 6))
    assert (episode.action[:, 0].tolist(), episode.state[:, 7].tolist()) == (steps, steps)
    for camera in ("agentview", "wrist"):
        assert np.abs(episode.image(camera, 2).astype(int) - upright(steps[2])).mean() < 1
    assert (episode.facts.task, episode.facts.instruction, episode.facts.platform) == (
        TASK,
        "turn on the stove",
        "twin",
    )


def test_a_robotwin_frame_has_the_simulators_colours_and_the_next_joints_as_its_action(robotwin_demos, pave, tmp_path):
    folder, (views,) = robotwin_demos(1)
    command = "dataset", "import", folder, "--benchmark", "RoboTwin", "--out", tmp_path / "out", "--json"
    assert [len(json.loads(pave(*command).stdout)["added"]) for _ in range(2)] == [1, 0]
    (episode,), joints = open_dataset(tmp_path / "out"), np.array([view["joint_action"]["vector"] for view in views])
    assert (episode.state.tolist(), episode.action.tolist()) == (joints[:-1].tolist(), joints[1:].tolist())
    assert np.abs(episode.image("head", 5).astype(int) - views[5]["observation"]["head_camera"]["rgb"]).mean() < 5
    assert (episode.facts.task, episode.facts.instruction.endswith(" the spot")) == ("reach_spot", True)
    tags = "--task", "a", "--source", "policy", "--outcome", "unknown"
    plain = pave("dataset", "import", folder, "--out", tmp_path / "other", *tags)
    assert "give --benchmark" in plain.stderr


def lerobot_copy(root, keys, grippers, fingers_m, fps=10):
    """Version 2.0, as openpi writes it. `keys` are the two images', the state's and the action's."""
    shapes = [32, 32, 3], [32, 32, 3], [8], [7]
    features = {
        key: {"dtype": "image" if len(s) > 1 else "float32", "shape": s, "names": [key]}
        for key, s in zip(keys, shapes, strict=True)
    }
    info = {"codebase_version": "v2.0", "fps": fps, "data_path": "episode_{episode_index:06d}.parquet"}
    (root / "meta").mkdir(parents=True)
    (root / "meta/info.json").write_text(json.dumps(info | {"features": features}))
    rows = [{"episode_index": i, "length": 3, "tasks": ["turn on the stove"]} for i in range(len(grippers))]
    (root / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for i, (gripper, finger_m) in enumerate(zip(grippers, fingers_m, strict=True)):
        images = [[{"bytes": encode_jpeg(upright(step)), "path": ""}] * 3 for step in (3, 9)]
        columns = *images, [[i] * 6 + [finger_m, -finger_m]] * 3, [[0.5] * 6 + [value] for value in gripper]
        table = {"episode_index": [i] * 3, "frame_index": [0, 1, 2], "timestamp": np.arange(3) / fps}
        parquet.write_table(pa.table(table | dict(zip(keys, columns, strict=True))), root / f"episode_{i:06d}.parquet")
    return root


OPENPI = "image", "wrist_image", "state", "actions"
LEROBOT = "observation.images.image", "observation.images.image2", "observation.state", "action"


@pytest.mark.parametrize(
    ("keys", "grippers"),
    [(OPENPI, [(-1, 1, 1), (-1, -1, -1), (1, 1, 1)]), (LEROBOT, [(1, 0, 0), (1, 1, 1), (0, 0, 0)])],
)
def test_a_lerobot_copy_of_libero_gets_the_simulators_gripper_and_rate(tmp_path, keys, grippers):
    copy = lerobot_copy(tmp_path / "copy", keys, grippers, [0.01, 0.04, 0.001])
    episodes = imported(copy, "libero", tmp_path / "out", names={"turn on the stove": TASK})
    episodes.sort(key=lambda episode: episode.state[0, 0])
    assert [episode.action[:, 6].tolist() for episode in episodes] == [[-1, 1, 1], [-1, -1, -1], [1, 1, 1]]
    first = episodes[0]
    assert (first.facts.task, np.diff(first.time_ns).tolist(), first.segment.tolist()) == (
        TASK,
        [50_000_000] * 2,
        [0] * 3,
    )
    assert [first.image(camera, 0)[0, 0, 0] for camera in ("agentview", "wrist")] == pytest.approx([60, 180], abs=3)


def test_perturbed_episodes_are_refused_as_training_data(robotwin_demos, tmp_path):
    renamed, _ = robotwin_demos(1, "mine")
    (renamed / "scene_info.json").write_text(json.dumps({"episode_0": {"texture_info": {"wall_texture": "seen/4"}}}))
    refused = {
        robotwin_demos(1, "aloha-agilex_randomized_500")[0]: "robotwin",
        renamed: "robotwin",
        lerobot_copy(tmp_path / "libero_plus/goal", OPENPI, [(1, 1, 1)], [0]): "libero",
        libero_file(tmp_path / "turn_on_the_stove_light_8_demo.hdf5"): "libero",
        lerobot_copy(tmp_path / "libero_plus_lerobot", OPENPI, [(1, 1, 1)], [0]): "libero",
        lerobot_copy(tmp_path / "large", OPENPI, [(1, 1, 1)] * 51, [0] * 51): "libero",
    }
    for path, benchmark in refused.items():
        with pytest.raises(PaveError, match=f"{path.name}.* for evaluation only"):
            imported(path, benchmark, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_damaged_file_is_named_and_costs_no_other(robotwin_demos, tmp_path):
    folder, _ = robotwin_demos(4)
    (folder / "data/episode0.hdf5").write_bytes((folder / "data/episode0.hdf5").read_bytes()[:3000])
    (folder / "instructions/episode1.json").write_text('{"seen": []}')
    with h5py.File(folder / "data/episode2.hdf5", "a") as file:
        del file["observation/left_camera"]
    import_demonstrations(folder, "robotwin", tmp_path / "out", report := Report())
    causes = [cause for _, cause in sorted(report.failed.items())]
    assert all(words in c for words, c in zip(("sound HDF5", "episode1.json", "left_camera"), causes, strict=True))
    assert len(open_dataset(tmp_path / "out")) == 1
    import_demonstrations(folder, "robotwin", tmp_path / "other", Report(), tasks=["click_bell"])
    assert not (tmp_path / "other").exists()


def test_jepa_wams_gripper_becomes_the_simulators():
    rule = with_libero_gripper(Normaliser(centre=(2, 0), half_range=(3, 1), clips=True))
    assert rule.restore(np.array([[1, 1], [1, 0]])).tolist() == [[5, -1], [5, 1]]
    assert rule.normalise(np.array([[5, -1], [5, 1]])).tolist() == [[1, 1], [1, 0]]
