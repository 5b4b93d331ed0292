"""`pave doctor`, `pave calibrate` on live topics, and the calibration in the stack and its bags."""

import json

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import CameraInfo

from pave_core.sensing.camera_calibration import Calibrated, Intrinsics, Mounting, write_camera
from pave_nodes.ros import graph

HEAD = "/astribot_camera/head_rgbd/color_compress/compressed"


def test_the_doctor_passes_the_twin_and_names_what_is_then_spoilt(stack, bundle):
    client = stack.launch()
    stack.ready()
    options = "--sim", "--robot", stack.profile, "--state", stack.state, "--json"

    def doctor(*words):
        done = stack.pave("doctor", *options, *words)
        checks = json.loads(done.stdout)["checks"]
        assert all(bool(each["remedy"]) == (each["verdict"] != "ok") for each in checks)
        assert done.returncode == any(each["verdict"] == "failed" for each in checks)
        return {each["check"]: f"{each['verdict']}: {each['detail']}" for each in checks}

    saved = stack.pave("calibrate", "views", "--save", *options)
    assert saved.returncode == 0, saved.stderr
    found = doctor("--bundle", bundle)
    assert {found[name][:2] for name in ("domain", "topics", "clocks", "messages", "views", "bundle")} == {"ok"}, found
    client.call("twin/spoil", fault="drift", amount=0.1)
    taught = json.loads(stack.pave("calibrate", "posture", "--task", "other", *options).stdout)
    assert taught["tasks"]["other"]["posture"]["astribot_head_joint_1"] == pytest.approx(0.1, abs=0.01)

    client.call("twin/spoil", fault="drop", topic=HEAD)
    profile = stack.profile.read_text().replace("rate_hz: 10.0", "rate_hz: 100.0", 1)
    stack.profile.write_text(profile)
    found = doctor("--bundle", bundle)
    assert found["topics"] == f"failed: nothing came on {HEAD}"
    assert ("the profile ticks at 100" in found["rates"], "rate_hz" in found["bundle"]) == (True, True)


def test_a_calibration_is_published_and_recorded_and_the_twin_takes_it(stack):
    lens = Intrinsics.of("head", (1280, 720), np.array([[700.0, 0, 630], [0, 700, 350], [0, 0, 1]]), np.zeros(5))
    pose = {"translation_m": (0.06, -0.21, -0.03), "rotation_xyzw": (0, 0.7071, 0, 0.7071)}
    cameras = stack.state / "calibration/cameras"
    write_camera(cameras, "head", Calibrated(lens, Mounting(frame_id="pave_head", child_frame_id="eye", **pose)))
    client, heard = stack.launch(twin_cameras=cameras), []
    episode = stack.begin("demonstration")
    stack.node.create_subscription(CameraInfo, "pave/cameras/head/camera_info", heard.append, graph.LATCHED)
    client.wait("the camera's information", lambda: heard)
    assert (list(heard[0].k), heard[0].width) == (list(lens.camera_matrix.data), 1280)
    stack.moves()
    client.call("end_episode", outcome="success")
    stack.interrupt()

    with AnyReader(list(stack.bags.iterdir())) as bag:
        own = [each for each in bag.connections if "/cameras/" in each.topic]
        info, mounting = (bag.deserialize(data, connection.msgtype) for connection, _, data in bag.messages(own))
    assert (info.k[0], mounting.header.frame_id, mounting.transform.translation.y) == (700, "pave_head", -0.21)
    assert stack.convert()[episode].facts["outcome"] == "success"
