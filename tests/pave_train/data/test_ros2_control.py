"""Bags as ros2_control, cameras and simulators write them, converted by a drafted profile or by one written by hand."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fractions import Fraction
from functools import cache
from itertools import count

import av
import numpy as np
import pytest
import yaml
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pave_bags.search import find_bags
from pave_bags.storage.common_types import common_types
from pave_core.errors import PaveError
from pave_core.profile import Profile, load_profile
from pave_core.sensing.images import encode_jpeg
from pave_train import open_dataset
from pave_train.data.bags.draft import draft_profile
from pave_train.data.convert.conversion import convert
from pave_train.data.convert.tags import Tags
from pave_train.data.edit_log import Request, add_edits
from pave_train.data.edits import Change

MS = 1_000_000
START_NS = 1_750_000_000_000 * MS
DEMONSTRATION = Tags(task="wave", source="demonstration", outcome="success")
ROLLOUT = Tags(task="wave", source="policy", outcome="unknown")
ARM = {
    "name": "arm",
    "rate_hz": 20,
    "cameras": {"front": {"topic": "/front/image"}},
    "state": [{"topic": "/joint_states", "names": ["pan", "lift", "finger"]}],
    "action": [{"topic": "/commands", "names": ["pan", "lift"]}],
}
PLANS = {"topic": "/arm_controller/joint_trajectory", "field": "points.positions", "names": ["pan", "lift"]}
NONE = np.empty(0)
JPEG = np.frombuffer(encode_jpeg(np.zeros((8, 8, 3), np.uint8)), np.uint8)

pytestmark = pytest.mark.usefixtures("one_core")


@cache
def store():
    types = get_typestore(Stores.ROS2_HUMBLE)
    types.register(common_types())
    own = {
        "GripperFeedback": "float64 position\nbool stalled",
        "Joint": "string name\nfloat64 reference\nfloat64 feedback",
        "PidState": "std_msgs/Header header\nJoint[] dof_states",
        "Progress": "string[] joint_names\ntrajectory_msgs/JointTrajectoryPoint desired",
        "ArmFeedback": "Progress feedback",
    }
    for name, fields in own.items():
        types.register(get_types_from_msg(fields, f"test_msgs/msg/{name}"))
    return types


def make(kind, /, **fields):
    return store().types[kind if kind.count("/") == 2 else kind.replace("/", "/msg/")](**fields)


def time_of(ms, start_ns=0, kind="Time"):
    seconds, nanoseconds = divmod(start_ns + round(ms * MS), 10**9)
    return make(f"builtin_interfaces/{kind}", sec=seconds, nanosec=nanoseconds)


def header(ms, start_ns=START_NS, frame_id=""):
    return make("std_msgs/Header", stamp=time_of(0) if ms is None else time_of(ms, start_ns), frame_id=frame_id)


def joints(ms, start_ns=START_NS, **positions):
    values = np.array(list(positions.values()), float)
    fields = {"name": list(positions), "position": values, "velocity": NONE, "effort": NONE}
    return make("sensor_msgs/JointState", header=header(ms, start_ns), **fields)


def pose(ms):
    return {"pan": 0.3 + ms / 4000, "lift": -1 - ms / 8000}


def robot(frames, arm=pose, finger=lambda ms: 0.04, camera=True, commands=True, start_ns=START_NS):
    """Rows of (time in ms, topic, message), at 20 Hz."""
    rows = []
    for ms in range(0, frames * 50, 50):
        if camera:
            image = make("sensor_msgs/CompressedImage", header=header(ms, start_ns), format="jpeg", data=JPEG)
            rows.append((ms, "/front/image", image))
        rows.append((ms, "/joint_states", joints(ms, start_ns, **arm(ms), finger=finger(ms))))
        if commands:
            rows.append((ms, "/commands", joints(ms, start_ns, **arm(ms + 50))))
    return rows


def point(ms, positions, velocities=(), accelerations=()):
    return make(
        "trajectory_msgs/JointTrajectoryPoint",
        positions=np.array(positions, float),
        velocities=np.array(velocities, float),
        accelerations=np.array(accelerations, float),
        effort=NONE,
        time_from_start=time_of(ms, kind="Duration"),
    )


def plan(ms, *points, names=("pan", "lift"), stamp_ms=None):
    message = make(
        "trajectory_msgs/JointTrajectory", header=header(stamp_ms), joint_names=list(names), points=[*points]
    )
    return ms, PLANS["topic"], message


def said(topic, kind, values):
    return [(ms, topic, make(f"std_msgs/{kind}", data=value)) for ms, value in values.items()]


@pytest.fixture
def write(tmp_path):
    numbers = count()

    def run(rows, storage=StoragePlugin.MCAP, start_ns=START_NS):
        path = tmp_path / f"bag{next(numbers)}"
        with Writer(path, version=9, storage_plugin=storage) as writer:
            connections = {}
            for ms, topic, message in sorted(rows, key=lambda row: row[0]):
                kind = message.__msgtype__
                if topic not in connections:
                    # An action's types come with the text of the whole action.
                    own = {"msgdef": "goal\n---\n---\n", "rihs01": "RIHS01_"} if "/action/" in kind else {}
                    connections[topic] = writer.add_connection(topic, kind, typestore=store(), **own)
                writer.write(connections[topic], start_ns + round(ms * MS), store().serialize_cdr(message, kind))
        return path

    return run


@pytest.fixture
def by_hand(write, converted):
    def run(rows, tags=DEMONSTRATION, **changes):
        return converted(write(rows), Profile.model_validate(ARM | changes), tags=tags)

    return run


@pytest.fixture
def by_draft(write, converted, tmp_path):
    """Give the episode, the profile and the draft's text."""

    def run(rows):
        bag = write(rows) if isinstance(rows, list) else rows
        text = draft_profile(find_bags(bag)[0])
        (tmp_path / "draft.yaml").write_text(text)
        profile = load_profile(tmp_path / "draft.yaml")
        return converted(bag, profile, tags=DEMONSTRATION), profile, text

    return run


def notes(episode):
    return "\n".join(episode.provenance.notes)


def closing_finger(ms):
    return 0.0 if 1250 <= ms < 1750 else 0.04


GRIPS = {1200: 0.0, 1700: 0.04}
GRIPPER = {"topic": "/gripper/command", "field": "data", "names": ["finger"]}
HELD = [0.04] * 24 + [0] * 10 + [0.04] * 6


def test_a_clean_bag_has_nothing_to_note(by_draft):
    episode, _, text = by_draft(robot(20))
    assert episode.valid.all()
    assert not notes(episode)
    assert "Note" not in text


def test_units_are_scaled(by_hand):
    state = [ARM["state"][0] | {"scale": [2, -1, 100], "offset": [0, 0, 1]}]
    episode = by_hand(robot(3), state=state, action=[ARM["action"][0] | {"scale": 10}])
    assert episode.state[0] == pytest.approx([0.6, 1, 5])
    assert episode.action[0] == pytest.approx([3.125, -10.0625])


def test_what_a_late_or_early_command_cuts_is_said(by_hand):
    action = [*ARM["action"], GRIPPER | {"max_age_ms": 60_000}]
    episode = by_hand(robot(40) + said(GRIPPER["topic"], "Float64", GRIPS), action=action)
    assert len(episode) == 16
    assert "/gripper/command: the 24 frames (1.2 s) before its first message are cut" in notes(episode)
    episode = by_hand([row for row in robot(40) if row[1] != "/commands" or not (500 <= row[0] < 700 or row[0] > 1500)])
    assert "/commands: the 9 frames (0.5 s) after its last command are cut" in notes(episode)
    assert "/commands: 1 pauses in its commands leave out 4 frames" in notes(episode)


@pytest.mark.parametrize(
    ("entry", "valid", "note"),
    [
        ({}, 40, "24 frames before its first command have the position at which the joints rested"),
        ({"names": ["grip"], "initial": 0.04}, 40, "24 frames before its first command have the profile's `initial`"),
        ({"names": ["grip"]}, 16, "24 of 40 frames are masked: /gripper/command: no command yet"),
    ],
)
def test_the_approach_before_a_grippers_first_command_is_kept(by_hand, entry, valid, note):
    rows = robot(40, finger=closing_finger) + said(GRIPPER["topic"], "Float64", GRIPS)
    episode = by_hand(rows, action=[*ARM["action"], GRIPPER | {"on_change": True} | entry])
    assert len(episode) == 40
    assert episode.action[episode.valid, 2].tolist() == HELD[-valid:]
    assert note in notes(episode)


def test_a_joint_that_moves_before_its_first_command_is_not_taken_to_rest(by_hand):
    rows = robot(40, finger=closing_finger) + said(GRIPPER["topic"], "Float64", {1700: 0.04})
    episode = by_hand(rows, action=[*ARM["action"], GRIPPER | {"on_change": True}])
    assert np.flatnonzero(~episode.valid).tolist() == list(range(25, 34))


def test_a_misspelt_joint_is_not_taken_to_rest(by_hand):
    rows = [*robot(5), (0, "/hand", joints(0, fingers=0.04))]
    with pytest.raises(PaveError, match=r"/hand: no joint named finger .*did you mean fingers"):
        by_hand(rows, action=[{"topic": "/hand", "names": ["finger"], "on_change": True}])


def goal_events(ms, position):
    service = "control_msgs/action/GripperCommand_SendGoal"
    command = make("control_msgs/GripperCommand", position=position, max_effort=5.0)
    goal_id = make("unique_identifier_msgs/UUID", uuid=np.zeros(16, "u1"))
    goal = make("control_msgs/action/GripperCommand_Goal", command=command)
    request = make(f"{service}_Request", goal_id=goal_id, goal=goal)
    response = make(f"{service}_Response", accepted=True, stamp=time_of(ms))
    about = {"stamp": time_of(ms), "client_gid": np.zeros(16, "u1"), "sequence_number": 1}
    for event_type, asked, answered in ((1, [request], []), (2, [], [response])):
        info = make("service_msgs/ServiceEventInfo", event_type=event_type, **about)
        event = make(f"{service}_Event", info=info, request=asked, response=answered)
        yield ms, "/gripper_controller/gripper_cmd/_action/send_goal/_service_event", event


@pytest.mark.parametrize(
    "commands",
    [
        lambda ms, gap: said("/gripper/command", "Float64", {ms: gap}),
        lambda ms, gap: [(ms, "/hand/cmd", make("control_msgs/GripperCommand", position=gap, max_effort=5.0))],
        lambda ms, gap: [(ms, "/commands", joints(ms, finger=gap))],
        goal_events,
    ],
    ids=["number", "message", "the arm's topic", "action"],
)
def test_the_draft_holds_a_gripper_that_is_commanded_on_change(by_draft, commands):
    grips = [row for ms, gap in GRIPS.items() for row in commands(ms, gap)]
    episode, profile, text = by_draft(robot(40, finger=closing_finger) + grips)
    assert profile.rate_hz == 20
    assert profile.action_names == ("pan", "lift", "finger")
    assert episode.action[:, 2].tolist() == HELD
    assert "sent on change" in text


def test_the_draft_guesses_the_first_command_of_a_gripper_in_other_units(by_draft):
    closes = said("/gripper/command", "Bool", {1200: True, 1700: False})
    episode, _, text = by_draft(robot(40, finger=closing_finger) + closes)
    assert episode.action[:, 2].tolist() == [float(gap == 0) for gap in HELD]
    assert "`initial` is a guess" in text


def test_a_gripper_whose_goals_were_not_recorded_is_named_and_its_feedback_is_no_command(by_draft, by_hand):
    feedback = make("test_msgs/GripperFeedback", position=0.0, stalled=False)
    rows = [*robot(40, finger=closing_finger), (1250, "/gripper_controller/gripper_cmd/_action/feedback", feedback)]
    _, profile, text = by_draft(rows)
    assert profile.action_names == ("pan", "lift")
    assert "no topic commands finger" in text
    assert "/gripper_controller/gripper_cmd: the goals of this action are not in the bag" in text
    episode = by_hand(rows, action=[*ARM["action"], {"topic": "/joint_states", "names": ["finger"]}])
    assert "the action of finger is the measured state" in notes(episode)


def test_an_arm_that_rests_between_commands_keeps_its_frames_but_lost_commands_are_not_held(by_draft):
    def resting(ms):
        return pose(min(ms, 500) + min(max(ms - 1500, 0), 500))

    rows = robot(60, arm=resting, commands=False)
    layout = make("std_msgs/MultiArrayLayout", dim=[], data_offset=0)
    for ms in (*range(0, 500, 50), *range(1500, 2000, 50)):
        targets = np.array([resting(ms + 50)["lift"], resting(ms + 50)["pan"]])
        rows.append((ms, "/controller/commands", make("std_msgs/Float64MultiArray", layout=layout, data=targets)))
    episode, profile, _ = by_draft(rows)
    assert profile.action_names == ("lift", "pan")
    assert len(episode) == 60
    assert np.array_equal(episode.action[:-1], episode.state[1:, [1, 0]])

    episode, profile, _ = by_draft([row for row in robot(60) if row[1] != "/commands" or not 500 <= row[0] < 1500])
    assert not profile.action[0].on_change
    assert len(episode) == 40


def waypoints(ms):
    return [point(after, list(pose(ms + after).values())) for after in range(0, 1001, 250)]


def test_the_action_follows_plans_of_several_points(by_hand, by_draft):
    rows = [*robot(40, commands=False), plan(0, *waypoints(0)), plan(1000, *waypoints(1000))]
    for episode in (by_draft(rows)[0], by_hand(rows, action=[PLANS | {"field": "points.0.positions"}])):
        assert len(episode) == 40
        assert episode.action[:-1] == pytest.approx(episode.state[1:, :2])
    last_point = by_hand(rows, action=[PLANS | {"field": "points.4.positions", "on_change": True}])
    assert "only one of up to 5 points in each plan is read" in notes(last_point)


def test_a_stream_of_single_points_is_drafted_as_the_targets(by_draft):
    plans = [plan(ms, point(200, list(pose(ms + 50).values()))) for ms in range(0, 1000, 50)]
    episode, _, _ = by_draft(robot(20, commands=False) + plans)
    assert np.array_equal(episode.action[:-1], episode.state[1:, :2])


def at_zero(ms):
    return {"pan": 0, "lift": 0}


@pytest.mark.parametrize(
    ("stated", "shape"),
    [(0, lambda s: s), (1, lambda s: 3 * s**2 - 2 * s**3), (2, lambda s: 10 * s**3 - 15 * s**4 + 6 * s**5)],
    ids=["linear", "cubic", "quintic"],
)
def test_the_way_to_a_point_is_the_controllers_spline_from_the_measured_joints(by_hand, stated, shape):
    goal = plan(200, point(500, [2, 1], *[[0, 0]] * stated), names=("lift", "pan"))
    episode = by_hand([*robot(20, arm=at_zero, commands=False), goal], action=[PLANS | {"scale": [1, 3]}])
    share = ((np.arange(20) * 50 + 50 - 200) / 500).clip(0, 1)
    assert episode.action == pytest.approx(np.outer(shape(share), [1, 6]))


def test_a_plan_starts_at_its_stamp_and_a_later_one_stops_the_joints_that_it_leaves_out(by_hand):
    first = plan(0, point(0, [0, 0]), point(1000, [1, 1]), stamp_ms=200)
    second = plan(700, point(0, [5]), names=["pan"])
    action = by_hand([*robot(20, arm=at_zero, commands=False), first, second], action=[PLANS]).action
    assert action[[2, 9, 19]] == pytest.approx(np.array([[0, 0], [0.3, 0.3], [5, 0.5]]))


@pytest.mark.parametrize(
    ("doubtful", "cause"),
    [
        (lambda: plan(300), "an empty plan"),
        (lambda: plan(300, point(100, [1, 1]), stamp_ms=-5000), "had ended before it arrived"),
        (lambda: plan(300, point(100, [1, 1]), point(100, [2, 2])), "do not rise"),
        (lambda: plan(300, point(100, [], [1, 1])), "lacks the positions"),
    ],
)
def test_frames_are_masked_from_a_plan_of_unknown_effect_to_the_next(by_hand, doubtful, cause):
    rows = [*robot(20, commands=False), plan(0, *waypoints(0)), doubtful(), plan(600, *waypoints(600))]
    episode = by_hand(rows, action=[PLANS])
    assert np.flatnonzero(~episode.valid).tolist() == list(range(6, 12))
    assert cause in notes(episode)


def controller_state(ms, reference, feedback):
    names = ("reference", "feedback", "error", "output", "desired", "actual")
    points = dict.fromkeys(names, point(0, []))
    points[reference] = point(0, list(pose(ms + 50).values()))
    points[feedback] = point(0, list(pose(ms).values()))
    empty = {"transforms": [], "velocities": [], "accelerations": [], "time_from_start": time_of(0, kind="Duration")}
    points |= {f"multi_dof_{name}": make("trajectory_msgs/MultiDOFJointTrajectoryPoint", **empty) for name in names}
    about = {"header": header(ms), "joint_names": ["pan", "lift"], "multi_dof_joint_names": []}
    message = make("control_msgs/JointTrajectoryControllerState", **about, **points)
    return ms, "/arm_controller/controller_state", message


@pytest.mark.parametrize(
    ("fields", "joint_states"), [(("reference", "feedback"), True), (("desired", "actual"), False)]
)
def test_the_draft_prefers_a_controllers_reference_also_in_a_bag_without_definitions(
    by_draft, write, fields, joint_states
):
    rows = [row for row in robot(20, commands=False) if joint_states or row[1] != "/joint_states"]
    rows += [plan(0, point(5000, [9, 9])), *(controller_state(ms, *fields) for ms in range(0, 960, 10))]
    bag = write(rows, StoragePlugin.SQLITE3)
    with closing(sqlite3.connect(next(bag.glob("*.db3")))) as database:
        database.execute("DROP TABLE message_definitions")
    episode, profile, _ = by_draft(bag)
    assert [signal.field for signal in profile.action] == [f"{fields[0]}.positions"]
    assert len(episode) == 20
    assert np.array_equal(episode.action[:-1], episode.state[1:, :2])


def pid_state(names, values):
    states = [make("test_msgs/Joint", name=n, reference=v, feedback=9.0) for n, v in zip(names, values, strict=True)]
    return "/pid/controller_state", make("test_msgs/PidState", header=header(None), dof_states=states)


def pid_reference(names, values):
    message = make("control_msgs/MultiDOFCommand", dof_names=names, values=np.array(values), values_dot=NONE)
    return "/pid/reference", message


def action_feedback(names, values):
    progress = make("test_msgs/Progress", joint_names=names, desired=point(0, values))
    return "/arm/follow_joint_trajectory/_action/feedback", make("test_msgs/ArmFeedback", feedback=progress)


@pytest.mark.parametrize("command", [pid_state, pid_reference, action_feedback])
def test_joints_are_found_by_name_wherever_a_controller_names_them(by_draft, command):
    rows = robot(20, commands=False)
    for ms in range(0, 1000, 50):
        names = ["lift", "pan"] if ms % 100 else ["pan", "lift"]
        rows.append((ms, *command(names, [pose(ms + 50)[name] for name in names])))
    episode, _, _ = by_draft(rows)
    assert np.array_equal(episode.action[:-1], episode.state[1:, :2])


def clock(ms, simulated_ms):
    return ms, "/clock", make("rosgraph_msgs/Clock", clock=time_of(simulated_ms))


@pytest.mark.parametrize("with_clock", [True, False])
def test_a_slow_simulation_gives_frames_in_simulated_time(by_draft, with_clock):
    rows = [(ms * 2.5, topic, message) for ms, topic, message in robot(40, commands=False, start_ns=7000 * MS)]
    # The commands come from a node that goes by the wall clock.
    rows += [(ms * 2.5, "/commands", joints(ms * 2.5, **pose(ms + 50))) for ms in range(0, 2000, 50)]
    rows += [clock(ms * 2.5, 7000 + ms) for ms in range(0, 2000, 20) if with_clock]
    episode, profile, text = by_draft(rows)
    assert profile.rate_hz == 20
    assert episode.time_ns.tolist() == list(range(7000 * MS, 9000 * MS, 50 * MS))
    assert np.array_equal(episode.action[:-1], episode.state[1:, :2])
    assert "0.40 of real time" in text
    assert "0.40 of real time" in notes(episode)


def test_a_reset_of_the_simulation_is_a_gap(by_hand):
    run = [clock(ms, 1000 + ms) for ms in range(0, 1000, 25)] + robot(20, start_ns=1000 * MS)
    episode = by_hand([(start + 2 * ms, topic, message) for start in (0, 2000) for ms, topic, message in run])
    assert episode.segment.tolist() == [0] * 20 + [1] * 20
    assert "reset 1 times" in notes(episode)


def test_a_recorder_on_a_slow_clock_does_not_take_stamps_for_the_future(write, converted):
    rows = sorted(
        [clock(ms, 5000 + ms) for ms in range(0, 2000, 200)] + robot(40, start_ns=5000 * MS), key=lambda r: r[0]
    )
    bag = write([(ms // 200 * 200, topic, message) for ms, topic, message in rows], start_ns=5000 * MS)
    episode = converted(bag, Profile.model_validate(ARM), tags=DEMONSTRATION)
    assert episode.valid.tolist() == [True] * 40
    assert np.array_equal(episode.action[:-1], episode.state[1:, :2])


def packets(encoder, **options):
    """The packets of 30 pictures, each 8 levels brighter than the last, with a key frame in every 10."""
    context = av.CodecContext.create(encoder, "w")
    context.width = context.height = 64
    context.pix_fmt = "yuv420p"
    context.time_base = Fraction(1, 20)
    context.options = {"g": "10", "keyint_min": "10", "sc_threshold": "0", "crf": "10"} | options
    found = []
    for number in range(30):
        frame = av.VideoFrame.from_ndarray(np.full((64, 64, 3), 8 * number, np.uint8)).reformat(format="yuv420p")
        frame.pts = number
        found += context.encode(frame)
    return found + context.encode(None)


def video_message(kind, stated, ms, data):
    data = np.frombuffer(bytes(data), np.uint8)
    if kind == "foxglove_msgs/CompressedVideo":
        return make(kind, timestamp=time_of(ms, START_NS), frame_id="", data=data, format=stated)
    if kind == "sensor_msgs/CompressedImage":
        return make(kind, header=header(ms), format=stated, data=data)
    about = {"width": 64, "height": 64, "pts": 0, "flags": 0, "is_bigendian": False}
    return make(kind, header=header(ms), encoding=stated, data=data, **about)


def numbers_shown(episode):
    return [round(episode.image("front", t).mean() / 8) for t in np.flatnonzero(episode.valid)]


@pytest.mark.parametrize(
    ("kind", "stated", "encoder", "options"),
    [
        ("sensor_msgs/CompressedImage", "h264", "libx264", {"tune": "zerolatency"}),
        ("sensor_msgs/CompressedImage", "H.264", "libx264", {"bf": "2", "b_strategy": "0"}),
        ("foxglove_msgs/CompressedVideo", "vp9", "libvpx-vp9", {"lag-in-frames": "0"}),
        ("foxglove_msgs/CompressedVideo", "av1", "libsvtav1", {"preset": "12", "svtav1-params": "pred-struct=1:lp=1"}),
        ("sensor_msgs/CompressedImage", "vp8", "libvpx", {"lag-in-frames": "0"}),
        ("ffmpeg_image_transport_msgs/FFMPEGPacket", "libx265", "libx265", {"tune": "zerolatency"}),
    ],
    ids=["h264", "reordered", "vp9", "av1", "vp8", "hevc"],
)
def test_each_frame_of_a_video_camera_shows_its_own_picture(by_draft, kind, stated, encoder, options):
    # As root, SVT-AV1 gives its caller's thread real-time priority, which every later test would inherit.
    with ThreadPoolExecutor(1) as thread:
        encoded = thread.submit(lambda: list(packets(encoder, **options))).result()
    video = [
        (50 * row, "/front/ffmpeg", video_message(kind, stated, 50 * row, packet)) for row, packet in enumerate(encoded)
    ]
    episode, _, _ = by_draft(robot(30, camera=False) + video)
    assert numbers_shown(episode) == list(range(30))


def test_pictures_that_build_on_a_missing_packet_are_masked_up_to_the_next_key_frame(by_hand):
    video = [
        (50 * row, "/front/image", video_message("sensor_msgs/CompressedImage", "h264", 50 * row, packet))
        for row, packet in enumerate(packets("libx264", tune="zerolatency"))
        if row not in (0, 1, 14)
    ]
    episode = by_hand(robot(30, camera=False) + video)
    assert numbers_shown(episode) == [10, 11, 12, 13, 13, *range(20, 30)]
    assert "13 of 28 frames are masked: /front/image: the h264 video" in notes(episode)


@pytest.mark.parametrize("every_ms", [50, 150])
@pytest.mark.parametrize("idle", [{"pan": 0, "lift": 0, "finger": 0}, {"lift": 0.5}], ids=["all joints", "one joint"])
def test_a_second_node_that_publishes_idle_joints_is_left_out_and_named(by_hand, idle, every_ms):
    rival = [(ms, "/joint_states", joints(ms, **idle)) for ms in range(5, 2000, every_ms)]
    commands = [(ms + 10, topic, message) for ms, topic, message in robot(40) if topic == "/commands"]
    episode = by_hand(robot(40, commands=False) + rival + commands)
    assert np.array_equal(episode.action[:-1], episode.state[1:, :2])
    assert f"{len(rival)} of {40 + len(rival)} messages, which all say the same, were left out" in notes(episode)


def test_rivals_that_cannot_be_told_apart_are_named(by_hand):
    rows = robot(40)
    for ms in range(25, 2000, 50):
        image = make("sensor_msgs/CompressedImage", header=header(ms, frame_id="side"), format="jpeg", data=JPEG)
        rows += [(ms, "/joint_states", joints(ms, **pose(-ms - 9000), finger=0)), (ms, "/front/image", image)]
    found = notes(by_hand(rows))
    assert "/joint_states: a second node seems to publish pan: 78 of 80 messages jump away and back" in found
    assert "/front/image: several cameras seem to publish on it: 40 of '' and 40 of 'side'" in found


def test_noise_and_a_grippers_steps_are_no_rival(by_hand):
    rng = np.random.default_rng(0)
    noisy = robot(200, arm=lambda ms: {"pan": rng.normal(0, 0.05), "lift": ms // 50 % 2 * 0.002}, finger=closing_finger)
    assert not notes(by_hand(noisy))


def test_an_arm_that_is_often_jolted_has_no_rival(by_hand):
    jolted = robot(200, arm=lambda ms: {"pan": 0.1 * (ms // 50 % 5 == 2), "lift": ms / 10_000})
    assert not notes(by_hand(jolted))


def in_time(dataset):
    return sorted(open_dataset(dataset), key=lambda episode: episode.time_ns[0])


def spans(dataset):
    return [((e.time_ns[0] - START_NS) // (50 * MS), len(e), str(e.facts.outcome)) for e in in_time(dataset)]


@pytest.mark.parametrize(
    ("marks", "marker", "expected"),
    [
        (
            ("Bool", {0: False, 200: True, 300: True, 700: False, 1000: True, 1250: False, 1800: True}),
            {},
            [(4, 10, "success"), (20, 5, "success"), (36, 4, "unknown")],
        ),
        (("Int32", {0: 0, 500: 1}), {"unless": "-1"}, [(0, 10, "success"), (10, 30, "success")]),
        (
            ("String", {100: "Start", 600: "dropped", 1000: "start", 1500: "done"}),
            {"when": "start", "success": "done", "failure": ["dropped"]},
            [(2, 10, "failure"), (20, 10, "success")],
        ),
    ],
    ids=["flag", "counter", "words"],
)
def test_a_topic_splits_a_bag_into_episodes(write, tmp_path, marks, marker, expected):
    bag = write(robot(40) + said("/episode", *marks))
    profile = Profile.model_validate(ARM | {"episodes": {"topic": "/episode"} | marker})
    report = convert([bag], profile, tmp_path / "dataset", tags=DEMONSTRATION)
    assert spans(tmp_path / "dataset") == expected
    assert f"{40 - report.frames} frames outside them are left out" in report.notes[f"{bag}#1"][0]
    assert "# episodes: {topic: /episode" in draft_profile(find_bags(bag)[0])


def test_a_split_bag_is_known_only_when_whole_and_never_trains_twice(write, tmp_path):
    bag = write(robot(40) + said("/episode", "Int32", {0: 1, 500: 2, 1000: 3}))
    out = tmp_path / "dataset"
    whole = Profile.model_validate(ARM)
    split = Profile.model_validate(ARM | {"episodes": {"topic": "/episode"}})
    convert([bag], whole, out, tags=DEMONSTRATION)
    assert len(convert([bag], split, out, tags=DEMONSTRATION).added) == 3
    assert list(map(len, in_time(out))) == [10, 10, 20]
    assert convert([bag], split, out, tags=DEMONSTRATION).known == [str(bag)]
    in_time(out)[1].path.unlink()
    assert convert([bag], split, out, tags=DEMONSTRATION).added == [f"{bag}#2"]
    convert([bag], whole, out, tags=DEMONSTRATION)
    assert list(map(len, in_time(out))) == [40]


def test_a_bag_is_not_split_anew_under_its_edits(write, tmp_path):
    bag = write(robot(40) + said("/episode", "Int32", {0: 1, 500: 2}))
    out = tmp_path / "dataset"
    convert([bag], Profile.model_validate(ARM), out, tags=DEMONSTRATION)
    add_edits(out, [Request(in_time(out)[0].facts.id, Change(instruction="wave twice"))])
    report = convert([bag], Profile.model_validate(ARM | {"episodes": {"topic": "/episode"}}), out, tags=DEMONSTRATION)
    assert "has edits that would not fit" in report.failed[f"{bag}#1"]
    assert [(len(episode), episode.facts.instruction) for episode in in_time(out)] == [(40, "wave twice")]


def test_each_empty_message_starts_an_episode(write, tmp_path):
    bag = write(robot(20) + [(ms, "/next", make("std_msgs/Empty")) for ms in (100, 600)])
    convert([bag], Profile.model_validate(ARM | {"episodes": {"topic": "/next"}}), tmp_path / "out", tags=DEMONSTRATION)
    assert spans(tmp_path / "out") == [(2, 10, "success"), (12, 8, "success")]


def test_a_lost_part_of_a_split_bag_cuts_only_the_episode_that_it_belonged_to(write, tmp_path):
    marks = said("/episode", "Int32", {0: 0, 100: 1, 500: 2, 2200: 3, 2500: 0})
    rows = robot(60) + marks
    (tmp_path / "long").mkdir()
    for number, times_ms in ((0, range(800)), (2, range(1600, 3000))):
        next(write([row for row in rows if row[0] in times_ms]).glob("*.mcap")).rename(
            tmp_path / f"long/long_{number}.mcap"
        )
    profile = Profile.model_validate(ARM | {"episodes": {"topic": "/episode"}})
    convert([tmp_path / "long"], profile, tmp_path / "out", tags=DEMONSTRATION)
    assert spans(tmp_path / "out") == [(2, 8, "success"), (10, 18, "unknown"), (44, 6, "success")]


def test_the_command_prints_its_notes_and_the_datasets_warnings(write, pave, tmp_path):
    (tmp_path / "arm.yaml").write_text(yaml.safe_dump(ARM))
    bag = write([row for row in robot(30) if row[1] != "/commands" or row[0] >= 250])
    facts = ("--task", "wave", "--source", "demonstration", "--outcome", "success")
    printed = pave("convert", bag, "--robot", tmp_path / "arm.yaml", "--out", tmp_path / "out", *facts).stderr
    assert "/commands: the 5 frames" in printed
    assert "state finger is constant" in printed


def test_an_episode_past_its_step_limit_costs_only_itself(write, tmp_path):
    bag = write(robot(40) + said("/episode", "Int32", {0: 1, 500: 2}))
    profile = Profile.model_validate(ARM | {"episodes": {"topic": "/episode"}, "tasks": {"wave": {"step_limit": 20}}})
    report = convert([bag], profile, tmp_path / "dataset", tags=DEMONSTRATION)
    assert report.added == [f"{bag}#1"]
    assert "more than its step limit" in report.failed[f"{bag}#2"]


def test_a_topic_marks_takeovers_even_between_two_frames(by_hand):
    marks = said("/intervening", "Bool", {0: False, 240: True, 490: False, 710: True, 720: False})
    episode = by_hand(robot(20) + marks, ROLLOUT, takeovers={"topic": "/intervening"})
    assert episode.source.tolist() == ["policy"] * 5 + ["correction"] * 5 + ["policy"] * 10
    assert episode.segment.tolist() == [0] * 5 + [1] * 5 + [2] * 5 + [3] * 5
    assert [event.frame for event in episode.events if event.kind == "takeover"] == [5, 15]


def test_a_marker_of_text_must_say_which_words_mean_yes(by_hand):
    rows = robot(10) + said("/mode", "String", {0: "policy", 250: "human"})
    with pytest.raises(PaveError, match=r"/mode: it holds text, such as 'policy', .*`when`"):
        by_hand(rows, ROLLOUT, takeovers={"topic": "/mode"})
    episode = by_hand(rows, ROLLOUT, takeovers={"topic": "/mode", "when": "human"})
    assert (episode.source == "correction").sum() == 5
