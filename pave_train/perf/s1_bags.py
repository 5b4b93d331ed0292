"""Bags with the S1's load, as another recorder would write them: three cameras, and joints and commands at 250 Hz."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer

from pave_core.messages.ros_types import typestore
from pave_core.messages.wire import header
from pave_core.profile import load_profile
from pave_core.robots import s1
from pave_sim import S1_DEFINITIONS

JOINT_RATE_HZ = 250
CAMERA_RATE_HZ = 30
START_S = 1_750_000_000
S1_IMAGES = ((1280, 720, 80_000), (640, 360, 40_000), (640, 360, 40_000))
"""The width and height in pixels, and the size in bytes, of a JPEG from each of the S1's cameras."""
_CAMERA_DELAY_NS = 60_000_000
_JOINTS = "astribot_msgs/msg/RobotJointState"
_IMAGE = "sensor_msgs/msg/CompressedImage"


@cache
def jpegs(width: int, height: int, size: int) -> Sequence[bytes]:
    """Return a few different JPEGs of about `size` bytes each, so that no frame need repeat the one before."""
    scene = cv2.resize(
        np.random.default_rng(0).integers(0, 255, (height // 12, width // 12, 3), np.uint8), (width, height)
    )

    def encode(shift: int, quality: int) -> bytes:
        return cv2.imencode(".jpg", np.roll(scene, shift, axis=1), [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()

    quality = next(quality for quality in range(5, 101) if len(encode(0, quality)) >= size or quality == 100)
    return [encode(shift, quality) for shift in range(5)]


def write_s1_bag(folder: Path, seconds: int, start_s: int = START_S) -> None:
    """Write a bag with the S1's topics and rates, in which the arms sway about the ready pose."""
    profile = load_profile("s1")
    store = typestore(S1_DEFINITIONS)
    task = profile.task("tabletop")
    none = np.empty(0)
    rest = dict(zip(s1.STATE_JOINTS, task.ready, strict=True)) | task.posture
    signals = [*profile.state, *profile.posture, *profile.action, *filter(None, [profile.chassis])]
    start_ns = start_s * 10**9
    images_sent = 0
    with Writer(folder, version=9, storage_plugin=StoragePlugin.MCAP) as writer:
        joints = [writer.add_connection(signal.topic, _JOINTS, typestore=store) for signal in signals]
        cameras = [writer.add_connection(camera.topic, _IMAGE, typestore=store) for camera in profile.cameras.values()]
        for tick in range(seconds * JOINT_RATE_HZ):
            now_ns = start_ns + tick * 10**9 // JOINT_RATE_HZ
            stamp = header(now_ns - 500_000, store.types.__getitem__)
            for signal, connection in zip(signals, joints, strict=True):
                sway = 0.1 * np.sin((tick + 5 * (signal in profile.action)) / JOINT_RATE_HZ) * ("arm" in signal.topic)
                position = np.array([rest.get(name, 0.0) for name in signal.names]) + sway
                message = store.types[_JOINTS](stamp, 0, [], position, 0 * position, none, 0 * position)
                writer.write(connection, now_ns, store.serialize_cdr(message, _JOINTS))
            if tick * CAMERA_RATE_HZ >= images_sent * JOINT_RATE_HZ:
                stamp = header(now_ns - _CAMERA_DELAY_NS, store.types.__getitem__)
                images_sent = images_sent + 1
                for shape, connection in zip(S1_IMAGES, cameras, strict=True):
                    data = np.frombuffer(jpegs(*shape)[images_sent % len(jpegs(*shape))], np.uint8)
                    writer.write(
                        connection, now_ns, store.serialize_cdr(store.types[_IMAGE](stamp, "jpeg", data), _IMAGE)
                    )
