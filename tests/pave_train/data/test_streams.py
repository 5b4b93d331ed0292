"""Streams as robots really publish them, in another recorder's bags."""

import json
import os
import random
import shutil

import numpy as np
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pave_bags.search import find_bags
from pave_core.errors import PaveError
from pave_core.io.sheets import Row
from pave_core.messages.ros_types import typestore
from pave_core.profile import Profile, load_profile
from pave_core.sensing.images import encode_jpeg
from pave_train import open_dataset
from pave_train.data.bags.draft import draft_profile
from pave_train.data.convert.conversion import convert
from pave_train.data.convert.tags import Tags
from pave_train.data.curate.edit_requests import plan_edits
from pave_train.data.edit_log import Request, add_edits
from pave_train.data.edits import Change

MS = 1_000_000
TAGS = Tags(task="wave", source="demonstration", outcome="success")
TYPES = typestore().types
ARM = {
    "name": "arm",
    "rate_hz": 10,
    "cameras": {"front": {"topic": "/front/image"}},
    "state": [{"topic": "/joint_states", "names": ["a", "b"]}],
    "action": [{"topic": "/joint_commands", "names": ["a", "b"]}],
}

pytestmark = pytest.mark.usefixtures("one_core")


def arm(**changes):
    return Profile.model_validate(ARM | changes)


def tick(bag, n, image=True, state=True, command=True, image_stamp_ms=0):
    """Image, state and command all carry n. The clock moves on by a period."""
    if image:
        bag.image("/front/image", bag.jpeg(n), stamp_ns=bag.now_ns + image_stamp_ms * MS)
    if state:
        bag.joints("/joint_states", {"b": -n, "a": n})
    if command:
        bag.joints("/joint_commands", {"a": n + 0.5, "b": 0})
    bag.now_ns += 100 * MS


def numbers(episode):
    """For each valid frame: the number in its image, in its state and in its action."""
    frames = np.flatnonzero(episode.valid)
    return [
        (round(episode.image("front", t)[0, 0, 0] / 4), episode.state[t, 0], episode.action[t, 0] - 0.5) for t in frames
    ]


def aligned(values):
    return [(n, n, n) for n in values]


@pytest.fixture(autouse=True)
def spread_colours(sensors, monkeypatch):
    """Four levels apart, so that JPEG's rounding cannot turn one number into the next."""
    plain = sensors.jpeg
    monkeypatch.setattr(sensors, "jpeg", staticmethod(lambda number: plain(4 * number)))


@pytest.mark.parametrize("apart_ms", [0, 7])
def test_joints_and_commands_split_over_messages_of_one_topic(foreign, converted, apart_ms):
    with foreign(arm()) as bag:
        for n in range(8):
            bag.image("/front/image", bag.jpeg(n))
            bag.joints("/joint_states", {"a": n})
            bag.joints("/joint_commands", {"a": n + 0.5})
            bag.now_ns += apart_ms * MS
            if n not in (4, 5):
                bag.joints("/joint_states", {"b": -n, "other": 9})
            bag.joints("/joint_states", {"wheel": np.nan})
            bag.joints("/joint_commands", {"b": n})
            bag.now_ns += (100 - apart_ms) * MS
    episode = converted(bag.folder, arm(state=[ARM["state"][0] | {"max_age_ms": 50}]), tags=TAGS)
    assert numbers(episode) == aligned([0, 1, 2, 3, 6, 7])
    assert episode.state[6].tolist() + episode.action[6].tolist() == [6, -6, 6.5, 6]
    assert episode.invalid_reason[4].startswith("/joint_states: no joint named b")


def test_a_misspelt_joint_is_named_with_its_near_match(foreign, converted):
    with foreign(arm()) as bag:
        bag.joints("/joint_states", {"elbow_joint": 0})
        for n in range(2):
            tick(bag, n, state=False)
    with pytest.raises(PaveError, match=r"no joint named elbow .*did you mean elbow_joint"):
        converted(bag.folder, arm(state=[{"topic": "/joint_states", "names": ["elbow"]}]), tags=TAGS)


def test_a_non_finite_value_is_not_replaced_by_the_one_before(foreign, converted):
    with foreign(arm()) as bag:
        for n in range(3):
            bag.joints("/joint_states", {"a": np.inf if n == 1 else n, "b": 0})
            tick(bag, n, state=False)
    episode = converted(bag.folder, arm(), tags=TAGS)
    assert episode.invalid_reason.tolist() == ["", "/joint_states: a value of position is not finite", ""]


def other_messages(bag, n):
    pose = TYPES["geometry_msgs/msg/Pose"](
        TYPES["geometry_msgs/msg/Point"](n, 2, 3), TYPES["geometry_msgs/msg/Quaternion"](0, 0, 0, 1)
    )
    bag.publish("/tool/pose", "geometry_msgs/msg/PoseStamped", pose=pose)
    bag.publish("/gripper/width", "std_msgs/msg/Float32", data=0.25)
    layout = TYPES["std_msgs/msg/MultiArrayLayout"]([], 0)
    bag.publish("/arm/commands", "std_msgs/msg/Float64MultiArray", layout=layout, data=np.array([n + 0.5, 1.0]))
    none, soon = np.empty(0), TYPES["builtin_interfaces/msg/Duration"](0, 0)
    point = TYPES["trajectory_msgs/msg/JointTrajectoryPoint"](np.array([7.0, 8.0]), none, none, none, soon)
    bag.publish("/hand/target", "trajectory_msgs/msg/JointTrajectory", joint_names=["y", "x"], points=[point])


def test_poses_arrays_scalars_and_trajectories(foreign, converted):
    profile = arm(
        state=[
            {"topic": "/tool/pose", "field": "pose", "names": list("xyzijkw")},
            {"topic": "/tool/pose", "field": "pose.position.z", "names": ["height"]},
            {"topic": "/gripper/width", "field": "data", "names": ["width"]},
        ],
        action=[
            {"topic": "/arm/commands", "field": "data", "names": ["a", "b"]},
            {"topic": "/hand/target", "field": "points.0.positions", "names": ["x", "y"]},
        ],
    )
    with foreign(profile) as bag:
        for n in range(4):
            other_messages(bag, n)
            tick(bag, n, state=False, command=False)
    episode = converted(bag.folder, profile, tags=TAGS)
    assert (episode.state[3].tolist(), episode.action[3].tolist()) == ([3, 2, 3, 0, 0, 0, 1, 3, 0.25], [3.5, 1, 8, 7])
    wrong = arm(state=[{"topic": "/tool/pose", "names": ["x"]}], action=profile.model_dump()["action"])
    with pytest.raises(PaveError, match=r"/tool/pose: its messages have no field 'position'; .*pose"):
        converted(bag.folder, wrong, tags=TAGS)


def test_commands_that_come_in_bursts_keep_their_own_observations(foreign, converted):
    with foreign(arm()) as bag:
        for n in range(10):
            for late in range(n - 1, n + 1) if n % 2 else ():
                bag.joints("/joint_commands", {"a": late + 0.5, "b": 0}, stamp_ns=bag.now_ns - (n - late) * 100 * MS)
            tick(bag, n, command=False)
    episode = converted(bag.folder, arm(), tags=TAGS)
    assert (numbers(episode)[-9:], episode.segment.max()) == (aligned(range(1, 10)), 0)


def timed(foreign, profile, commands, seconds=4):
    """A bag whose state is the time in ms. Each command is (arrival in ms, topic, joints, stamp in ms or None)."""
    with foreign(profile) as bag:
        start_ns = bag.now_ns
        observed = [(ms, "", {}, None) for ms in range(0, seconds * 1000, 10)]
        for ms, topic, joints, stamp_ms in sorted(observed + commands, key=lambda message: message[0]):
            bag.now_ns = start_ns + round(ms * MS)
            if topic:
                bag.joints(topic, joints, stamp_ns=0 if stamp_ms is None else start_ns + round(stamp_ms * MS))
            else:
                bag.image("/front/image", bag.jpeg(0))
                bag.joints("/joint_states", {"a": ms, "b": 0})
    return bag.folder


def jittered(topic, joint, count, phase_ms=10):
    times_ms = phase_ms + 100 * np.arange(count) + np.random.default_rng(count + phase_ms).uniform(-2, 2, count)
    return [(ms, topic, {joint: n}, ms) for n, ms in enumerate(times_ms.tolist())]


def two_topics(**second):
    return arm(action=[{"topic": "/arm", "names": ["a"]}, {"topic": "/hand", "names": ["b"]} | second])


@pytest.mark.parametrize("stamped", [True, False])
def test_commands_that_stall_are_never_paired_with_a_later_observation(foreign, converted, stamped):
    sent_ms = range(10, 3900, 100)
    commands = [
        (max(ms, 1510 + ms / 1e4) if ms > 1000 else ms, "/joint_commands", {"a": ms, "b": 0}, ms if stamped else None)
        for ms in sent_ms
    ]
    episode = converted(timed(foreign, arm(), commands), arm(), tags=TAGS)
    assert (len(episode), 3 <= (~episode.valid).sum() <= 5) == (len(sent_ms), True)
    assert np.array_equal(episode.action[episode.valid, 0], episode.state[episode.valid, 0])


def test_one_command_without_a_stamp_moves_no_other(foreign, converted):
    commands = [(ms + 60, "/joint_commands", {"a": ms, "b": 0}, ms or None) for ms in range(0, 3000, 100)]
    episode = converted(timed(foreign, arm(), commands), arm(), tags=TAGS)
    assert set(episode.state[:, 0] - episode.action[:, 0]) == {60}


@pytest.mark.parametrize("phase_ms", [10, 40, 60, 80])
def test_two_senders_at_any_phase_give_each_command_once(foreign, converted, phase_ms):
    commands = jittered("/arm", "a", 30) + jittered("/hand", "b", 30, phase_ms)
    episode = converted(timed(foreign, two_topics(), commands), two_topics(), tags=TAGS)
    assert episode.valid.sum() >= 29
    assert (np.diff(episode.action[episode.valid], axis=0) == 1).all()


@pytest.mark.parametrize("topic", ["/hand", "/arm"])
def test_a_command_sent_on_change_is_held_and_leaves_the_ticks_alone(foreign, converted, topic):
    profile = two_topics(topic=topic, max_age_ms=60_000)
    if topic == "/arm":
        profile = arm(action=[{"topic": topic, "names": ["a", "b"], "max_age_ms": 60_000}])
    commands = [*jittered("/arm", "a", 30), (0, topic, {"b": 0}, 0), (1550, topic, {"b": 1}, 1550)]
    episode = converted(timed(foreign, profile, commands), profile, tags=TAGS)
    assert episode.action.tolist() == [[n, n > 15] for n in range(30)]


@pytest.mark.parametrize("counts", [(10, 30), (30, 10)])
def test_frames_go_on_to_the_last_command_of_any_topic(foreign, converted, counts):
    commands = jittered("/arm", "a", counts[0]) + jittered("/hand", "b", counts[1])
    episode = converted(timed(foreign, two_topics(), commands), two_topics(), tags=TAGS)
    assert episode.valid.tolist() == [True] * 10 + [False] * 20


@pytest.mark.parametrize("order", ["by topic", "shuffled"])
def test_the_order_in_the_file_does_not_matter(foreign, converted, sensors, order):
    written = []
    source = sensors(None, arm(), lambda *message: written.append(message))
    for n in range(40):
        tick(source, n)
    written.sort() if order == "by topic" else random.Random(0).shuffle(written)
    with foreign(arm()) as bag:
        for message in written:
            bag._write(*message)
    episode = converted(bag.folder, arm(), tags=TAGS)
    assert (numbers(episode), episode.segment.max()) == (aligned(range(40)), 0)


@pytest.mark.parametrize("rate_hz", [10, 20], ids=["commands", "grid"])
@pytest.mark.parametrize("jump_ms", [-450, -86_400_000, 86_400_000])
def test_a_jump_of_every_clock_is_a_gap_and_mixes_nothing(foreign, converted, jump_ms, rate_hz):
    with foreign(arm()) as bag:
        for n in range(20):
            bag.now_ns += jump_ms * MS * (n == 10)
            tick(bag, n)
    episode = converted(bag.folder, arm(rate_hz=rate_hz), tags=TAGS)
    assert list(dict.fromkeys(numbers(episode))) == aligned(range(20))
    assert episode.segment.tolist() == (episode.state[:, 0] >= 10).tolist()


@pytest.mark.parametrize("offset_ms", [37_000, -37_000])
def test_a_wrong_clock_is_named_and_the_profile_can_correct_it(foreign, converted, offset_ms):
    with foreign(arm()) as bag:
        for n in range(5):
            tick(bag, n, image_stamp_ms=offset_ms)
    with pytest.raises(PaveError, match=r"/front/image: .*37000 ms (ahead of|behind) .*time: arrival"):
        converted(bag.folder, arm(), tags=TAGS)
    for remedy in ({"time": "arrival"}, {"stamp_offset_ms": -offset_ms}):
        profile = arm(cameras={"front": {"topic": "/front/image"} | remedy})
        assert numbers(converted(bag.folder, profile, tags=TAGS)) == aligned(range(5))


def test_one_senders_clock_that_jumps_makes_frames_invalid(foreign, converted):
    with foreign(arm()) as bag:
        for n in range(10):
            tick(bag, n, image_stamp_ms=-2000 * (n >= 5))
    episode = converted(bag.folder, arm(cameras={"front": {"topic": "/front/image", "max_age_ms": 90}}), tags=TAGS)
    assert (numbers(episode), len(episode)) == (aligned(range(5)), 10)
    assert "50% of its stamps are about 2000 ms behind" in episode.provenance.notes[0]


@settings(max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.integers(0, 90), st.integers(0, 130)), min_size=1, max_size=30))
def test_each_frame_takes_the_newest_state_that_had_arrived(foreign, converted, tmp_path, deliveries):
    """Against the rule itself, for states that come after any gap and with any delay, in ms."""
    arrivals = np.cumsum([0] + [gap for gap, _ in deliveries]).tolist()
    states = list(zip(arrivals, np.subtract(arrivals, [0] + [delay for _, delay in deliveries]).tolist(), strict=True))
    with foreign(arm(), name=f"bag{len(list(tmp_path.iterdir()))}") as bag:
        start_ns = bag.now_ns
        for n in range(12):
            tick(bag, n, state=False)
        for n, (arrival, stamp) in enumerate(states):
            bag.now_ns = start_ns + arrival * MS
            bag.joints("/joint_states", {"a": n, "b": stamp}, stamp_ns=start_ns + stamp * MS)
    expected = []
    for now in range(0, 1200, 100):
        newest = max(stamp for arrival, stamp in states if arrival <= now)
        expected.append(newest if now - newest <= 100 else np.nan)
    assert np.array_equal(converted(bag.folder, arm(), tags=TAGS).state[:, 1], expected, equal_nan=True)


@pytest.fixture
def long_bag(foreign, monkeypatch):
    """Large enough for several chunks, so that a cut leaves some."""
    with foreign(arm()) as bag:
        for n in range(60):
            bag.publish("/noise", "std_msgs/msg/String", data="x" * 60_000)
            tick(bag, n)
    return bag.folder


@pytest.mark.parametrize("cut_first", [True, False])
def test_a_cut_copy_is_no_second_episode(long_bag, tmp_path, cut_first):
    (file,) = shutil.copytree(long_bag, tmp_path / "cut").glob("*.mcap")
    os.truncate(file, file.stat().st_size * 2 // 3)
    out = tmp_path / "dataset"
    convert([file if cut_first else long_bag], arm(), out, tags=TAGS).check()
    (first,) = open_dataset(out)
    assert (first.facts.outcome, len(first) < 60) == (("unknown", True) if cut_first else ("success", False))
    add_edits(out, [Request(first.facts.id, Change(instruction="wave twice"))])
    convert([long_bag if cut_first else file], arm(), out, tags=TAGS).check()
    assert [(len(e), e.facts.outcome, e.facts.instruction) for e in open_dataset(out)] == [
        (60, "success", "wave twice")
    ]


def test_an_open_trim_and_an_exclusion_outlast_a_fuller_copy_and_a_new_dataset(long_bag, tmp_path):
    (cut,) = shutil.copytree(long_bag, tmp_path / "bags/cut").glob("*.mcap")
    os.truncate(cut, cut.stat().st_size * 2 // 3)
    out = tmp_path / "dataset"
    convert([cut], arm(), out, tags=TAGS)
    add_edits(out, plan_edits(open_dataset(out), [Row("", {"episode": cut.name, "trim": "10..", "exclude": "yes"})]))
    for _ in range(2):
        convert([cut, long_bag], arm(), out, tags=TAGS).check()
        assert [(len(episode), episode.facts.outcome) for episode in open_dataset(out)] == [(50, "discarded")]
        shutil.rmtree(out)


def test_a_copy_without_other_topics_adds_nothing_but_a_shorter_recording_does(long_bag, foreign, tmp_path):
    for name, frames in (("filtered", 60), ("shorter", 50)):
        with foreign(arm(), name=name) as bag:
            for n in range(frames):
                tick(bag, n)
    report = convert([long_bag, tmp_path / "filtered", bag.folder], arm(), tmp_path / "dataset", tags=TAGS)
    assert report.known == [str(tmp_path / "filtered")]
    assert sorted(map(len, open_dataset(tmp_path / "dataset"))) == [50, 60]


def test_an_episode_past_the_limit_of_frames_is_refused(foreign, converted):
    with foreign(arm()) as bag:
        for n in range(30):
            tick(bag, n)
            bag.now_ns += 9000 * MS
    with pytest.raises(PaveError, match="more than the limit of 200000"):
        converted(bag.folder, arm(rate_hz=1000), tags=TAGS)


def test_bag_info_shows_rates_gaps_and_clock_offsets(foreign, pave):
    with foreign(arm()) as bag:
        for n in range(30):
            tick(bag, n, image=not 10 <= n < 15, image_stamp_ms=-60 - 200 * (n == 20))
    timing = json.loads(pave("bag", "info", bag.folder, "--json").stdout)["timing"]["/front/image"]
    found = [timing[key] for key in ("rate_hz", "gaps", "longest_gap_ms", "clock_offset_ms", "reordered")]
    assert found == [10, 1, 600, 60, 1]
    assert "1 reordered, offset from 60.0 to 260.0 ms" in pave("bag", "info", bag.folder).stdout


def test_a_drafted_profile_converts_its_bag(foreign, converted, pave, tmp_path):
    with foreign(arm(), name="odd: #name") as bag:
        for n in range(12):
            bag.joints("/second_arm/joint_states", {"a": 7, "no: #1": 8})
            other_messages(bag, n)
            tick(bag, n, image_stamp_ms=5000)
    assert pave("bag", "profile", bag.folder, "--out", tmp_path / "draft.yaml").returncode == 0
    assert "already exists" in pave("bag", "profile", bag.folder, "--out", tmp_path / "draft.yaml").stderr
    profile = load_profile(tmp_path / "draft.yaml")
    assert (profile.name, profile.rate_hz, list(profile.cameras)) == ("odd: #name", 10, ["front"])
    episode = converted(bag.folder, profile, tags=TAGS)
    state = dict(zip(profile.state_names, episode.state[5].tolist(), strict=True))
    assert state == {"a": 7, "no: #1": 8, "joint_states_b": -5, "joint_states_a": 5}
    assert (episode.action.shape, episode.valid.all()) == ((12, 6), True)


def test_the_draft_of_a_pave_bag_is_its_own_profile(take, profile):
    draft = draft_profile(find_bags(take().run(2).end())[0])
    assert Profile.model_validate(yaml.safe_load(draft)) == profile


def test_large_images_are_kept_byte_for_byte(foreign, converted):
    rng = np.random.default_rng(0)
    images = [encode_jpeg(rng.integers(0, 256, (64, 64, 3), np.uint8)) for _ in range(12)]
    with foreign(arm()) as bag:
        for n, image in enumerate(images):
            bag.image("/front/image", image + b"leftovers" * (n % 2))
            tick(bag, n, image=False)
    episode = converted(bag.folder, arm(), tags=TAGS)
    assert [episode.image_bytes("front", t) for t in range(12)] == images
