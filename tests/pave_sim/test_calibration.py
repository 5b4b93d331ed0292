"""Calibration on the twin, where the truth is known."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pave_bags.writer import BagWriter
from pave_core.errors import PaveError
from pave_core.kinematics import HOME_ROTATION, joints_from_tools, rotation_vector, tools_from_joints
from pave_core.messages.ros_types import typestore
from pave_core.messages.wire import header
from pave_core.profile import load_profile
from pave_core.robots import s1
from pave_core.sensing.camera_calibration import Calibrated, Intrinsics, Mounting, read_cameras
from pave_core.sensing.images import decode_image, encode_jpeg
from pave_ops.calibration import teaching
from pave_ops.calibration.board import board_svg
from pave_ops.calibration.capture import Capture
from pave_ops.calibration.delays import measure_delays
from pave_ops.calibration.lenses import calibrate_camera
from pave_ops.calibration.views import check_at_start, compare_views, save_views
from pave_ops.commands.calibrate import _teach
from pave_sim import model
from pave_sim.engine import mujoco
from pave_sim.looks.variation import Variation
from pave_sim.task import load_task
from pave_sim.twin import Twin

PROFILE, STORE, NONE = load_profile("s1"), typestore(), np.empty(0)
READY = np.array(PROFILE.task("tabletop").ready)


class Tape(list):
    """The twin's messages, with their arrivals."""

    def add(self, topic, kind, stamp_s, late_s, *fields):
        stamp_ns = round((10 + stamp_s) * 1e9)
        message = STORE.types[f"sensor_msgs/msg/{kind}"](header(stamp_ns, STORE.types.__getitem__), *fields)
        self.append((topic, message, stamp_ns + round(late_s * 1e9)))

    def joints(self, twin, time_s, commanded=None):
        for part, values in twin.part_positions().items():
            self.add(s1.part_topic(part, "joint_space_states"), "JointState", time_s, 0, [], values, NONE, NONE)
        for part, own in s1.COMMANDED_PARTS.items() if commanded is not None else ():
            topic = s1.part_topic(part, "joint_space_command_recv")
            self.add(topic, "JointState", time_s, 0, [], commanded[own], NONE, NONE)

    def image(self, camera, jpeg, stamp_s, late_s=0):
        self.add(PROFILE.cameras[camera].topic, "CompressedImage", stamp_s, late_s, "jpeg", np.frombuffer(jpeg, "u1"))

    def rest(self, twin, second, images=()):
        for time_s in np.arange(10) / 10:
            self.joints(twin, second + time_s)
        for camera, jpeg in dict(images).items():
            self.image(camera, jpeg, second + 0.45)
        return self

    def capture(self):
        capture = Capture(PROFILE, "the tape", 0)
        for record in self:
            capture.add(*record)
        return capture

    def bag(self, folder):
        writer = BagWriter(folder, PROFILE, "calibration")
        for topic, message, arrival_ns in self:
            writer.write(
                topic, message.__msgtype__, bytes(STORE.serialize_cdr(message, message.__msgtype__)), arrival_ns
            )
        writer.close()
        return folder


def pave(*words):
    done = subprocess.run([Path(sys.executable).with_name("pave"), *map(str, words)], capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done


def solved(twin, tools):
    return joints_from_tools(tools.ravel(), twin.posture()[:4], READY, READY, iterations=40)[:2]


def true_camera(name, size_px, focal_px, seed):
    """A few percent, millimetres and degrees from the vendor's."""
    rng, (_, position, wxyz, _) = np.random.default_rng(seed), model.CAMERAS[name]
    turn = Rotation.from_quat(np.roll(np.array(wxyz.split(), float), -1)) * Rotation.from_rotvec([np.pi, 0, 0])
    mounting = Mounting(
        frame_id="",
        child_frame_id="",
        translation_m=tuple(np.array(position.split(), float) + rng.uniform(-0.012, 0.012, 3)),
        rotation_xyzw=tuple((turn * Rotation.from_rotvec(rng.uniform(-0.05, 0.05, 3))).as_quat()),
    )
    # At twice the size, as it is drawn.
    matrix = np.array([[2 * focal_px, 0, size_px[0] + 17.5], [0, 2.02 * focal_px, size_px[1] - 13.5], [0, 0, 1]])
    return Calibrated(Intrinsics.of(name, (2 * size_px[0], 2 * size_px[1]), matrix, np.zeros(5)), mounting)


def board_views(name, size_px, truth, count, tilt=1.0):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PAVE_TASKS", str(Path(__file__).with_name("tasks")))
        twin = Twin(load_task("board").in_profile(PROFILE), "board", tuple(2 * n for n in size_px), {name: truth})
    twin.model.vis.global_.offwidth, twin.model.vis.global_.offheight = 2 * size_px[0], 2 * size_px[1]
    rng, tape, arm = np.random.default_rng(1), Tape(), int(name == "right_wrist")
    for second in range(count):
        if name == "head":
            twin.reset(twin.layout, np.concatenate([np.append(s1.ARM_HOME[side] * 0, 0) for side in s1.SIDES]))
            twist, yaw, lean, bend = rng.uniform((-0.45, -0.4, 0, -0.3), (0.45, 0.4, 0.35, 0))
            for joint, change in (("torso_joint_4", twist), ("head_joint_1", yaw - twist), ("torso_joint_3", lean)):
                twin.data.joint(f"astribot_{joint}").qpos += change
            twin.data.joint("astribot_head_joint_2").qpos += bend
        else:
            for _ in range(200):
                tools = tools_from_joints(READY, twin.posture()[:4]).reshape(2, 7)
                side = s1.SIDES[arm]
                usual = Rotation.from_rotvec(tools[arm, 3:6]) * Rotation.from_matrix(HOME_ROTATION[side])
                turn = Rotation.from_rotvec(rng.uniform(-0.5, 0.5, 3) * tilt) * usual
                ahead = (turn * Rotation.from_quat(truth.mounting.rotation_xyzw)).apply([0, 0, 1])
                camera_m = rng.uniform((0.45, -0.05, 0.73), (0.55, 0.05, 0.83)) - rng.uniform(0.3, 0.4) * ahead
                tools[arm, :3] = camera_m - turn.apply(truth.mounting.translation_m)
                tools[arm, 3:6] = rotation_vector(turn.as_matrix() @ HOME_ROTATION[side].T)
                joints, miss_m = solved(twin, tools)
                if miss_m < 0.005:
                    break
            twin.reset(twin.layout, joints)
        mujoco.mj_kinematics(twin.model, twin.data)
        mujoco.mj_camlight(twin.model, twin.data)
        sharp = cv2.resize(decode_image(twin.jpeg(name)), size_px, interpolation=cv2.INTER_AREA)
        noisy = (sharp + rng.normal(0, 2, sharp.shape)).clip(0, 255).astype(np.uint8)
        tape.rest(twin, second, {name: encode_jpeg(noisy, 85)})
    return tape


@pytest.mark.parametrize(
    ("name", "size_px", "focal_px"), [("head", (1280, 720), 770), ("right_wrist", (640, 360), 322)]
)
def test_a_lens_and_its_pose_are_found_from_a_bag(name, size_px, focal_px, tmp_path):
    truth = true_camera(name, size_px, focal_px, seed=4)
    bag = board_views(name, size_px, truth, 22).bag(tmp_path / "bag")
    done = pave("calibrate", "cameras", bag, "--state", tmp_path, "--json")
    assert (list(json.loads(done.stdout)), "no image on /astribot_camera/left_wrist" in done.stderr) == ([name], True)
    lens, mounting = read_cameras(tmp_path / "calibration/cameras", PROFILE.cameras)[name]
    focal = np.array(lens.camera_matrix.data[0:5:4]) / truth.intrinsics.camera_matrix.data[0:5:4] * 2
    turn = Rotation.from_quat(mounting.rotation_xyzw) * Rotation.from_quat(truth.mounting.rotation_xyzw).inv()
    off_mm = 1e3 * np.linalg.norm(np.subtract(mounting.translation_m, truth.mounting.translation_m))
    print(f"{name}: {100 * (focal - 1)}%, {off_mm} mm, {np.degrees(turn.magnitude())} degrees")
    assert (np.abs(focal - 1).max() < 0.01, off_mm < 5, np.degrees(turn.magnitude()) < 1) == (True, True, True)
    assert lens.camera_matrix.data[2:6:3] == pytest.approx((size_px[0] / 2 + 8.5, size_px[1] / 2 - 7), abs=4)


def test_too_few_or_too_similar_views_and_a_wrong_square_are_told_what_to_do():
    name, size_px = "left_wrist", (640, 360)
    truth = true_camera(name, size_px, 322, seed=5)
    varied = board_views(name, size_px, truth, 16)
    for tape, square_mm, words in (
        (Tape(varied[: len(varied) // 2]), 36, "different poses, and needs 12; lay the board"),
        (board_views(name, size_px, truth, 20, tilt=0.05), 36, "too similar.*tilt it"),
        (varied, 41, "--square-mm is wrong"),
    ):
        with pytest.raises(PaveError, match=words):
            calibrate_camera([tape.capture()], name, square_mm)


def test_each_delay_is_found_within_a_tick():
    twin, tape, rng, sent = Twin(PROFILE), Tape(), np.random.default_rng(0), [READY] * 20
    late_s, goal = {"head": 0.12, "left_wrist": 0, "right_wrist": 0.06}, READY
    for step in range(800):
        if step % 70 == 0:
            goal = READY + rng.uniform(-0.15, 0.15, 16) * np.repeat(rng.random(2) < 0.7, 8)
        sent.append(sent[-1] + np.clip(goal - sent[-1], -0.006, 0.006))
        tape.joints(twin, step / 100, sent[-1])
        for camera in late_s if step % 4 == 0 else ():
            tape.image(camera, twin.jpeg(camera), step / 100 + late_s[camera], 0.055)
        twin.command(np.concatenate([sent[-1][:8], sent[-9][8:]]))
        twin.advance(10_000_000)
    found, tick_ms = measure_delays([tape.capture()]), 1e3 / PROFILE.rate_hz
    assert list(found.arms_ms.values()) == pytest.approx([25, 105], abs=tick_ms / 2)
    for camera, delay in found.cameras.items():
        assert (delay.before_stamp_ms, delay.after_stamp_ms) == (pytest.approx(1e3 * late_s[camera], abs=tick_ms), 55)

    resting = Tape()
    for step in range(60):
        resting.joints(twin, step / 10, READY)
    with pytest.raises(PaveError, match="hardly moves; move each arm"):
        measure_delays([resting.capture()])


def test_the_table_workspace_grippers_and_a_posture_are_taught(tmp_path):
    twin, tape, visited = Twin(PROFILE), Tape(), []
    (tmp_path / "calibration").mkdir()
    (tmp_path / "calibration/robot.yaml").write_text("extends: s1\nlimits: {table: {height_m: 0.7}}")
    for block in ("red", "green", "blue"):
        twin.model.geom(block).contype = twin.model.geom(block).conaffinity = 0
    tools = tools_from_joints(READY, twin.posture()[:4]).reshape(2, 7)
    tools[1, :3] = 0.1, -0.4, 0.78  # The idle hand hangs beside the table, and lower.
    for x_m, y_m in ((0.38, 0.15), (0.5, 0.15), (0.45, 0.3)):
        tools[0, :3], tools[:, 6] = (x_m, y_m, 0.9), 100
        twin.reset(twin.layout, solved(twin, tools)[0])
        while twin.table_force_n() < 1:
            tools[0, 2] -= 0.001
            twin.command(solved(twin, tools)[0])
            twin.advance(100_000_000)
        visited.append(tools_from_joints(twin.joints(), twin.posture()[:4]).reshape(2, 7)[:, :3])
        tape.rest(twin, 2 * len(visited))
    with pytest.raises(PaveError, match=r"only moved from .*; open and close it"):
        teaching.grippers([tape.capture()])
    with pytest.raises(PaveError, match="shows 2 touches"):
        teaching.table([Tape(tape[: len(tape) * 2 // 3]).capture()])
    twin.reset(twin.layout, READY + 4 * np.isin(np.arange(16), (7, 15)))
    twin.turn_head(0.2)
    twin.advance(1_000_000_000)
    bag = tape.rest(twin, 8).bag(tmp_path / "bag")
    visited.append(tools_from_joints(twin.joints(), twin.posture()[:4]).reshape(2, 7)[:, :3])

    for step in (["grippers"], ["table"], ["workspace"], ["posture", "--task", "fold: a towel", "--task-seconds", 20]):
        done = pave("calibrate", *step, bag, "--state", tmp_path)
        assert done.returncode == 0, done.stderr
    assert "leave out --robot" in pave("calibrate", "table", bag, "--state", tmp_path, "--robot", "s1").stderr
    assert "name one with --task" in pave("calibrate", "posture", bag, "--state", tmp_path).stderr
    taught = load_profile(tmp_path / "calibration/robot.yaml")
    assert taught.limits.table.height_m == pytest.approx(model.TABLE_HEIGHT_M, abs=0.003)
    box = taught.limits.workspace_min_m, taught.limits.workspace_max_m
    assert np.array(box) == pytest.approx(np.array([f(visited, axis=(0, 1)) for f in (np.min, np.max)]), abs=0.005)
    assert list(taught.grippers.values()) == [pytest.approx((4, 100), abs=1)] * 2
    task = taught.task("fold: a towel")
    assert (task.step_limit, task.posture["astribot_head_joint_1"]) == (600, pytest.approx(0.2, abs=0.002))
    assert (task.ready, taught.cameras, taught.driver) == (
        pytest.approx(twin.joints(), abs=1e-3),
        PROFILE.cameras,
        PROFILE.driver,
    )


def test_a_camera_that_has_moved_or_been_swapped_is_found_under_any_light(tmp_path):
    twin = Twin(PROFILE, image_size_px=(320, 180))

    def seen(shown_by=()):
        mujoco.mj_forward(twin.model, twin.data)
        return (
            Tape()
            .rest(twin, 0, {name: twin.jpeg(dict(shown_by).get(name, name)) for name in PROFILE.cameras})
            .capture()
        )

    def faults(*arguments):
        sightings = compare_views(seen(*arguments), tmp_path / "views")
        return [each.fault.partition(";")[0][:24] for each in sightings]

    save_views(seen(), tmp_path / "views")
    for seed in range(3):
        twin.looks.vary(Variation.LIGHT, seed)
        assert faults() == ["", "", ""]
    swapped = {"left_wrist": "right_wrist", "right_wrist": "left_wrist"}
    assert faults(swapped) == ["", "shows the view of right_", "shows the view of left_w"]
    for i, axis in enumerate(np.eye(3)):
        twin.looks.vary(Variation.NONE, 0)
        camera = twin.model.camera(list(PROFILE.cameras)[i])
        turned = Rotation.from_quat(np.roll(camera.quat, -1)) * Rotation.from_rotvec(np.radians(2) * axis)
        camera.quat[:] = np.roll(turned.as_quat(), 1)
        assert [fault.startswith("has moved") for fault in faults()] == [i == each for each in range(3)]
    twin.reset(twin.layout, READY + 0.05)
    with pytest.raises(PaveError, match="go home first"):
        faults()
    with pytest.raises(PaveError, match="from the task's start"):
        check_at_start(seen(), PROFILE.task("tabletop"))
    twin.reset(twin.layout, READY)
    twin.turn_head(0.02)
    twin.advance(1_000_000_000)
    with pytest.raises(PaveError, match=r"head_joint_1 is 0\.020 rad .* move it to"):
        faults()
    before = (tmp_path / "views/head.jpg").read_bytes()
    save_views(seen(), tmp_path / "views")
    assert (faults(), (tmp_path / "views.old/head.jpg").read_bytes()) == (["", "", ""], before)


def test_the_board_in_the_repository_is_the_one_that_is_looked_for(tmp_path):
    assert (Path(__file__).parents[2] / "calibration/board.svg").read_text() == board_svg()
    (tmp_path / "cut.mcap").write_bytes(b"\x89MCAP0\r\n")
    assert (
        "cut.mcap: cannot be read as a bag"
        in pave("calibrate", "delays", tmp_path / "cut.mcap", "--state", tmp_path).stderr
    )
    assert "listening needs ROS" in pave("calibrate", "views", "--state", tmp_path).stderr


def test_a_taught_profile_that_is_replaced_is_kept_byte_for_byte(tmp_path):
    path = tmp_path / "robot.yaml"
    saved = "# Tisch am Fenster, Höhe gemessen\r\nextends: s1\r\n".encode("utf-16")
    path.write_bytes(saved)
    _teach(load_profile(path), {"max_hold_ms": 900}, path)
    assert (tmp_path / "robot.yaml.old").read_bytes() == saved
    assert load_profile(path).max_hold_ms == 900
