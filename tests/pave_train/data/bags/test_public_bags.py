"""Bags that other people's recorders wrote. They are not part of the repository."""

from pathlib import Path

import pytest
import yaml
from rosbags.rosbag1 import Reader

from pave_bags.search import find_bags
from pave_bags.storage.records import Findings
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.sensing.images import decode_image, encoded_image
from pave_train.data.bags.decoding import decode
from pave_train.data.bags.draft import draft_profile
from pave_train.data.bags.summary import summarise

PUBLIC = Path(__file__).resolve().parents[5] / "shared" / "public-bags"

pytestmark = pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public bags are not here")


def bag(name):
    (found,) = find_bags(PUBLIC / name)
    return found


def messages(name, topic=None):
    return [decode(record) for record in bag(name).read(Findings()) if topic in (None, record.topic.name)]


@pytest.mark.parametrize(
    ("name", "total", "topics"),
    [
        ("ros1_fetch_joint_states.bag", 101, {"calibration_joint_states": 101}),
        ("ros1_camera_jpeg.bag", 16, {"/raspicam_node/image/compressed": 1, "/raspicam_node/camera_info": 15}),
        ("ros1_bz2.bag", 8647, {"/tf": 2688, "/turtle1/cmd_vel": 357}),
        ("mcap_split_no_metadata", 3177, {"/chatter": 3177}),
        ("mcap_file_zstd_v9", 6, {"/rosout": 6, "/events/write_split": 0}),
        ("mcap_94_types.mcap", 188, {"/test/sensor_msgs/image": 2}),
        ("sqlite3_images", 3, {"/image": 3}),
        ("sqlite3_v1", 7, {"/test_topic": 3, "/array_topic": 4}),
        ("sqlite3_message_zstd.db3", 380, {"/rosout": 260, "/topic": 120, "/parameter_events": 0}),
    ],
)
def test_every_message_is_counted_and_nothing_is_written(name, total, topics):
    before = sorted(PUBLIC.rglob("*"))
    summary = summarise(bag(name))
    assert (summary.messages, summary.complete) == (total, True)
    assert topics.items() <= summary.topics.items()
    assert sorted(PUBLIC.rglob("*")) == before


def test_rates_and_clock_offsets_are_shown():
    assert summarise(bag("ros1_bz2.bag")).timing["/turtle1/pose"].rate_hz == pytest.approx(62.5, rel=0.01)
    camera = summarise(bag("ros1_camera_jpeg.bag")).timing["/raspicam_node/image/compressed"]
    assert camera.clock_offset_ms == pytest.approx(1240, abs=10)
    joints = summarise(bag("ros1_fetch_joint_states.bag")).timing["calibration_joint_states"]
    assert (joints.zero_stamps, joints.clock_offset_ms) == (101, None)


@pytest.mark.parametrize("name", ["ros1_fetch_joint_states.bag", "ros1_camera_jpeg.bag", "ros1_bz2.bag"])
def test_ros1_messages_are_those_that_rosbags_reads(name):
    with Reader(PUBLIC / name) as reader:
        theirs = sorted((connection.topic, time_ns, data) for connection, time_ns, data in reader.messages())
    assert sorted((r.topic.name, r.arrival_ns, r.data) for r in bag(name).read(Findings())) == theirs


def test_a_draft_names_a_real_robots_joints_and_what_it_lacks():
    draft = yaml.safe_load(draft_profile(bag("ros1_fetch_joint_states.bag")))
    assert (len(draft["state"][0]["names"]), draft["action"], draft["cameras"]) == (15, [], {})
    assert yaml.safe_load(draft_profile(bag("mcap_94_types.mcap")))["state"]


def test_splits_come_in_order():
    times_ns = [record.arrival_ns for record in bag("mcap_split_no_metadata").read(Findings())]
    assert times_ns == sorted(times_ns)


def test_types_that_only_the_bag_defines_are_decoded():
    assert messages("ros1_bz2.bag", "/turtle1/pose")[0].x == pytest.approx(5.5444, abs=1e-4)


def test_compressed_messages_are_decoded_without_metadata():
    assert len({message.data for message in messages("sqlite3_message_zstd.db3", "/topic")}) == 120


def test_a_type_without_a_definition_is_named():
    with pytest.raises(PaveError, match=r"the definition of test_msgs/msg/\w+ is not in the bag"):
        messages("sqlite3_v1")


def test_images_are_read_or_refused_by_topic():
    (jpeg,) = messages("ros1_camera_jpeg.bag", "/raspicam_node/image/compressed")
    assert decode_image(encoded_image("/camera", jpeg)).shape == (960, 1280, 3)
    assert decode_image(encoded_image("/image", messages("sqlite3_images")[0])).shape == (2, 2, 3)
    with pytest.raises(InvalidFrameError, match="/camera: the image's size contradicts its bytes"):
        encoded_image("/camera", messages("mcap_94_types.mcap", "/test/sensor_msgs/image")[0])


def test_json_messages_are_refused_as_such():
    with pytest.raises(PaveError, match=r"mcap_json_not_ros\.mcap: not a ROS bag: .* holds JSON messages"):
        summarise(bag("mcap_json_not_ros.mcap"))
