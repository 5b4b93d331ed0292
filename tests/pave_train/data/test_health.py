"""`pave dataset check`: each fault alone gives its warning, and a sound episode none."""

import json

import numpy as np
import pytest

from pave_core.episode import Kind, Platform
from pave_core.profile import Profile, load_profile
from pave_core.robots import s1
from pave_core.sensing.images import encode_jpeg
from pave_train import open_dataset
from pave_train.data.convert.conversion import convert
from pave_train.data.curate.health import check_dataset, dataset_warnings

LIMITS = {"joint_speed_rad_s": 1, "joint_acceleration_rad_s2": 9, "tracking_error_rad": 1}
BLACK = encode_jpeg(np.full((16, 16, 3), 3, np.uint8))
FRAMES = 50


@pytest.fixture
def record(take, profile, tmp_path, one_core):
    """Both joints sway, and each action leads its state. Each argument changes what frame t holds."""
    limits = LIMITS | {"joint_range": {"a": [-2, 2], "b": [-2, 2]}}
    robot = Profile.model_validate(profile.model_dump() | {"limits": limits})

    def sway(t):
        return np.array([np.sin(t / 20), t / 100])

    def run(state=sway, action=lambda t: sway(t + 1.5), head=lambda t: None):
        bag = take(robot, kind=Kind.DEMONSTRATION, platform=Platform.HARDWARE)
        for t in range(FRAMES):
            bag.joints("/joint_states", {"torso": 0.5, **dict(zip("ab", state(t), strict=True))})
            bag.image("/head/image", head(t) or bag.jpeg(4 * t))
            bag.image("/wrist/image", bag.jpeg(255 - 4 * t))
            bag.step(action_sent=action(t))
        convert([bag.end()], None, tmp_path / "dataset").check()
        dataset = open_dataset(tmp_path / "dataset")
        found = [(each.code, each.message) for each in check_dataset(dataset, 20).warnings]
        # The quick check has one line for each code of the full one.
        codes = [line.partition(":")[0].replace(" ", "_") for line in dataset_warnings(dataset)]
        assert codes == list(dict(found))
        return found

    run.sway = sway
    return run


def test_a_sound_episode_gives_no_warning_and_its_twin_is_a_duplicate(record):
    assert record() == []
    assert [code for code, _ in record()] == ["duplicate"]


def test_a_frozen_and_a_black_camera(record, sensors):
    assert record(head=lambda t: sensors.jpeg(1) if 10 <= t < 25 else BLACK if t >= 39 else None) == [
        ("black_camera", "the camera head is black in frames 39..49"),
        ("frozen_camera", "the camera head is frozen in frames 10..24"),
    ]


def test_a_constant_dimension(record):
    found = record(action=lambda t: record.sway(t + 1.5) * [1, 0])
    assert found == [("constant_dimension", "action b is constant: 0 in every frame")]


def test_idle_ends(record):
    found = record(action=lambda t: record.sway(np.clip(t - 12, 0, 22) + 1.5))
    assert [(code, message.split()[-1]) for code, message in found] == [("idle_start", "12"), ("idle_end", "34")]


def test_steps_that_the_guard_would_clip(record):
    found = record(action=lambda t: record.sway(t + 1.5) + np.array([1.5 * (t == 30), 0]))
    assert [message for _, message in found] == [
        "the guard would clip 2 steps that pass a joint's speed, in frames 29..30",
        "the guard would clip 1 steps that pass a joint's range, in frames 30..30",
    ]


@pytest.mark.parametrize(("lead", "words"), [(0, "the state"), (1, "the next frame's state")])
def test_actions_that_repeat_the_state(record, lead, words):
    found = record(action=lambda t: record.sway(t + lead).astype(np.float32).astype(float))
    assert found == [("action_repeats_state", f"the action merely repeats {words} in a, b")]


@pytest.mark.parametrize(("lift_m", "is_echo"), [(0, True), (0.01, False)])
def test_a_tool_that_is_sent_straight_up_from_where_it_is_has_a_real_command(take, tmp_path, one_core, lift_m, is_echo):
    robot = load_profile("s1_demo")
    task = robot.task("tabletop")
    bag = take(robot, kind=Kind.DEMONSTRATION, task="tabletop")
    for tick in range(10):
        joints = dict(zip(s1.STATE_JOINTS, np.add(task.ready, 0.01 * tick), strict=True)) | task.posture
        for camera in robot.cameras.values():
            bag.image(camera.topic, bag.jpeg(tick))
        for signal in robot.state + robot.posture:
            bag.joints(signal.topic, {name: joints[name] for name in signal.names})
        bag.step(action_sent=bag.observer.at(bag.now_ns).state + lift_m * np.eye(14)[2])
    convert([bag.end()], None, tmp_path / "dataset").check()
    found = {each.code: each.message for each in check_dataset(open_dataset(tmp_path / "dataset"), 5).warnings}
    assert ("left_x" in found["action_repeats_state"]) == is_echo
    assert "right_x" in found["action_repeats_state"]


def test_values_far_outside_the_profiles_range_and_in_another_unit_than_their_commands(record):
    found = dict(record(state=lambda t: np.degrees(record.sway(t))))
    assert found.keys() == {"out_of_range", "other_units"}
    assert found["out_of_range"].startswith("state a spans 0 to 57.28, far outside its limits.joint_range of -2 to 2")


def test_one_wild_value_among_many_is_a_spike(record):
    for lead in (1.5, 1.6):
        record(action=lambda t, lead=lead: record.sway(t + lead))
    found = dict(record(state=lambda t: record.sway(t) + np.array([0, 65535 * (t == 7)])))
    assert found["spike"].startswith("state b reaches 6.554e+04, but 98% of its values lie from 0 to 0.49")


def test_rollouts_whose_profile_has_no_state_range_are_offered_one(take, tmp_path, one_core):
    convert([take().run(25).end()], None, tmp_path / "dataset").check()
    (wanted,) = (line for line in dataset_warnings(open_dataset(tmp_path / "dataset")) if "state_range" in line)
    assert "`state_range: [[-4.0, 28.0], [-1.00" in wanted


def test_warnings_fail_only_if_strict_and_one_changed_byte_always(record, pave, tmp_path, sensors):
    record(head=lambda t: BLACK)
    assert "black in frames 0..49" in pave("dataset", "check", tmp_path / "dataset").stdout
    assert [pave("dataset", "check", tmp_path / "dataset", *flag).returncode for flag in ((), ["--strict"])] == [0, 1]
    (file,) = tmp_path.glob("dataset/episodes/*")
    file.write_bytes(file.read_bytes().replace(sensors.jpeg(255), sensors.jpeg(255)[:-3] + b"\0\xff\xd9"))
    result = pave("dataset", "check", tmp_path / "dataset", "--json")
    assert (result.returncode, json.loads(result.stdout)["errors"][0]["code"]) == (1, "damaged")
    assert f"{file}: has changed since it was written" in result.stderr
