"""A robot with the S1's load and no physics: its joints are where they were last told to be."""

from __future__ import annotations

import struct
import time
from array import array
from typing import Any

import cv2
import numpy as np
from rclpy.node import Node
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CompressedImage, JointState

from pave_core.observation import Message
from pave_core.profile import Profile, joint_names, load_profile
from pave_nodes.ros import graph, running, timing
from pave_nodes.ros.polling import Polled

JOINT_RATE_HZ = 250
CAMERA_RATE_HZ = 30
COMMAND_TOPIC = "/bench/command"
_IMAGES = ((1280, 720, 80_000), (640, 360, 40_000), (640, 360, 40_000))
"""The width and height in pixels, and the JPEG size in bytes, of each of the S1's cameras."""
_COUNT = slice(16, 24)
"""Where a serialised message's `frame_id` lies. It carries the message's number."""


def bench_profile() -> Profile:
    """Return the S1's profile with its own topics and standard messages, so that no real robot can hear it."""
    profile: dict[str, Any] = load_profile("s1").model_dump(mode="json")
    for source in (*profile["cameras"].values(), *profile["state"], *profile["action"], *profile["posture"]):
        source["topic"] = f"/bench{source['topic']}"
    profile["chassis"]["topic"] = f"/bench{profile['chassis']['topic']}"
    names = [name for signal in profile["state"] for name in signal["names"]]
    profile["driver"] = {"kind": "joint_state", "commands": [{"topic": COMMAND_TOPIC, "names": names}]}
    profile["limits"]["gripper_force_n"] = None
    profile["tasks"]["tabletop"]["step_limit"] = 100_000
    return Profile.model_validate(profile | {"name": "bench"})


def number_of(cdr: bytes) -> int:
    """Return the sequence number that a serialised message of the synthetic robot carries."""
    return int(cdr[_COUNT])


class _Stream:
    """One topic's message, serialised once and then patched, so that the load costs the measured computer little."""

    def __init__(self, node: Node, topic: str, message: Message, reliable: bool) -> None:
        message.header.frame_id = "0" * 8
        self.cdr = bytearray(serialize_message(message))
        self._count = 0
        self._publisher = node.create_publisher(type(message), topic, 10 if reliable else graph.EVERY_SENSED)

    def publish(self, now_ns: int) -> None:
        self._count += 1
        struct.pack_into("<iI", self.cdr, 4, *divmod(now_ns, 1_000_000_000))
        self.cdr[_COUNT] = b"%08d" % (self._count % 10**8)
        self._publisher.publish(bytes(self.cdr))


class SyntheticRobot:
    """A robot that publishes seven joint topics and three cameras at the S1's rates."""

    def __init__(self, node: Node) -> None:
        profile = bench_profile()
        task = profile.task("tabletop")
        state = joint_names(profile.state)
        self._positions = dict(zip(state, task.ready, strict=True)) | task.posture
        self._joints = []
        for signal in filter(None, (*profile.state, *profile.posture, profile.chassis)):
            marks = [1.5] * len(signal.names)
            message = JointState(position=marks, velocity=marks, effort=marks)
            stream = _Stream(node, signal.topic, message, reliable=False)
            self._joints.append((stream, stream.cdr.index(struct.pack("<d", 1.5)), signal.names))
        self._cameras = [
            _Stream(node, camera.topic, CompressedImage(format="jpeg", data=array("B", _jpeg(*image))), reliable=True)
            for camera, image in zip(profile.cameras.values(), _IMAGES, strict=True)
        ]
        self._commands = Polled(node, JointState, COMMAND_TOPIC, graph.NEWEST)
        timing.steady_timer(node, 1 / JOINT_RATE_HZ, self._publish_joints)
        timing.steady_timer(node, 1 / CAMERA_RATE_HZ, self._publish_images)

    def close(self) -> None:
        """Do nothing, since there is nothing to leave safe."""

    def _publish_joints(self) -> None:
        for command, *_ in self._commands.take():
            self._positions.update(zip(command.name, command.position, strict=True))
        for stream, offset, names in self._joints:
            struct.pack_into(f"<{len(names)}d", stream.cdr, offset, *(self._positions.get(name, 0) for name in names))
            stream.publish(time.time_ns())

    def _publish_images(self) -> None:
        for stream in self._cameras:
            stream.publish(time.time_ns())


def _jpeg(width: int, height: int, least_bytes: int) -> bytes:
    noise = np.random.default_rng(0).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    pixels = cv2.resize(noise, (width, height))
    images = (cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1] for quality in range(1, 101))
    return next(image for image in images if image.size >= least_bytes).tobytes()


def main() -> None:
    """Run the node."""
    running.run("bench_robot", SyntheticRobot)
