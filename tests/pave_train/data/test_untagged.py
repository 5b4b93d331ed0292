"""Bags of another recorder, here written by `rosbags`."""

import shutil

import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin

from pave_core.episode import Kind, Platform
from pave_core.errors import PaveError
from pave_core.profile import Profile, load_profile
from pave_core.robots import s1
from pave_train import open_dataset
from pave_train.data.convert.conversion import convert
from pave_train.data.convert.tags import Tags
from pave_train.data.masks import MaskSettings, episode_masks

NAMES = [f"{side}{joint}" for side in "lr" for joint in (1, 2, 3, 4, 5, 6, "_grip")]
GENERIC = Profile.model_validate(
    {
        "name": "two_arms",
        "rate_hz": 25,
        "cameras": {name: {"topic": f"/{name}/image"} for name in ("head", "left_wrist", "right_wrist")},
        "state": [{"topic": "/joint_states", "field": "position", "names": NAMES}],
        "action": [{"topic": "/joint_commands", "field": "position", "names": NAMES}],
    }
)
TAGS = Tags(task="stack the cups", source="demonstration", outcome="success")
MS = 1_000_000


@pytest.fixture
def record(foreign):
    """A bag of 2 s in which each message carries its time in ms: joints at 100 Hz and cameras at 25 Hz."""

    def run(command_times_ms, cameras_from_ms=0, stamp_ns=None, **options):
        with foreign(GENERIC, **options) as bag:
            start_ns = bag.now_ns
            for ms in range(0, 2000, 10):
                bag.now_ns = start_ns + ms * MS
                bag.joints("/joint_states", {name: ms + i for i, name in enumerate(NAMES[::-1])}, stamp_ns=stamp_ns)
                for camera in GENERIC.cameras.values():
                    if ms % 40 == 0 and ms >= cameras_from_ms:
                        bag.image(camera.topic, bag.jpeg(ms // 40), stamp_ns=stamp_ns)
                if ms in command_times_ms:
                    bag.joints("/joint_commands", dict.fromkeys(NAMES, -ms), stamp_ns=stamp_ns)
        return bag.folder

    return run


@pytest.mark.parametrize("storage", StoragePlugin)
def test_commands_at_the_profiles_rate_are_the_ticks(record, converted, sensors, storage):
    episode = converted(record(range(10, 1800, 40), cameras_from_ms=80, storage=storage), GENERIC, tags=TAGS)
    times_ms = list(range(90, 1800, 40))
    assert (-episode.action[:, 0]).tolist() == times_ms
    assert episode.state.tolist() == [[ms + 13 - i for i in range(14)] for ms in times_ms]
    assert episode.image_bytes("left_wrist", 0) == sensors.jpeg(2)
    assert episode.posture.shape == (len(times_ms), 0)
    assert not episode.segment.any()
    facts = episode.facts
    assert (facts.kind, facts.instruction, facts.platform) == (Kind.DEMONSTRATION, TAGS.task, Platform.HARDWARE)


def test_commands_at_another_rate_are_sampled_on_a_grid(record, converted):
    episode = converted(record(range(0, 1800, 30)), GENERIC, tags=TAGS)
    assert set(np.diff(episode.time_ns)) == {40 * MS}
    assert (-episode.action[:, 0]).tolist() == [ms // 30 * 30 for ms in range(0, 1771, 40)]


def test_a_lost_command_is_a_gap(record, converted):
    episode = converted(record(set(range(0, 400, 40)) - {160}), GENERIC, tags=TAGS)
    assert episode.segment.tolist() == [0] * 4 + [1] * 5


def test_a_stale_command_on_the_grid_is_an_invalid_frame(record, converted):
    episode = converted(record({*range(0, 110, 10), *range(320, 410, 10)}), GENERIC, tags=TAGS)
    assert np.flatnonzero(~episode.valid).tolist() == [6, 7]
    assert episode.invalid_reason[6].startswith("/joint_commands: the newest message is older")


def test_zero_stamps_fall_back_to_arrival_times_and_say_so(record, converted):
    episode = converted(record(range(0, 400, 40), stamp_ns=0), GENERIC, tags=TAGS)
    assert episode.valid.tolist() == [True] * 10
    assert "/joint_states: messages without a stamp were given their arrival time" in episode.provenance.notes


@pytest.mark.parametrize(("outcome", "chunks"), [("success", 31), ("unknown", 31), ("failure", 0)])
def test_a_whole_demonstration_trains_unless_it_failed(record, converted, outcome, chunks):
    episode = converted(record(range(0, 2000, 40)), GENERIC, tags=TAGS.model_copy(update={"outcome": outcome}))
    assert episode_masks(episode, MaskSettings()).chunk.sum() == chunks


@pytest.mark.usefixtures("one_core")
def test_a_copy_adds_nothing_and_new_tags_replace_the_old(record, tmp_path):
    bag, out = record(range(0, 400, 40)), tmp_path / "dataset"
    copies = [
        shutil.copytree(bag, tmp_path / "copy"),
        record(range(0, 400, 40), name="db", storage=StoragePlugin.SQLITE3),
    ]
    assert len(convert([bag, *copies], GENERIC, out, tags=TAGS).known) == 2
    assert convert([bag], GENERIC, out, tags=Tags(task="x", source="policy", outcome="failure")).replaced
    assert [(episode.facts.kind, episode.facts.outcome) for episode in open_dataset(out)] == [("rollout", "failure")]


def test_what_is_missing_is_named(record, converted):
    bag = record(range(0, 400, 40))
    with pytest.raises(PaveError, match="--robot"):
        converted(bag, None, tags=TAGS)
    with pytest.raises(PaveError, match="--task, --source and --outcome"):
        converted(bag, GENERIC)
    misspelt = Profile.model_validate(GENERIC.model_dump() | {"cameras": {"head": {"topic": "/head/img"}}})
    with pytest.raises(PaveError, match="no topic /head/img; did you mean /head/image"):
        converted(bag, misspelt, tags=TAGS)


def test_the_s1s_four_commands_of_a_tick_make_one_tool_space_action(foreign, converted):
    profile = load_profile("s1_demo")
    task = profile.task("tabletop")
    with foreign(profile=profile) as bag:
        for tick in range(5):
            joints = dict(zip(s1.STATE_JOINTS, np.add(task.ready, 0.02 * tick), strict=True)) | task.posture
            for camera in profile.cameras.values():
                bag.image(camera.topic, bag.jpeg(tick))
            for signal in profile.state + profile.posture + profile.action:
                bag.now_ns += MS
                bag.joints(signal.topic, {name: joints[name] for name in signal.names})
            bag.now_ns += 90 * MS
    episode = converted(bag.folder, profile, tags=TAGS.model_copy(update={"task": "tabletop"}))
    assert episode.action.shape == (5, 14)
    assert np.array_equal(episode.action, episode.state)
    assert episode.facts.step_limit == task.step_limit
