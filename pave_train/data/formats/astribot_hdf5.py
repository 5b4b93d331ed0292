"""Astribot's HDF5 files, read as the bags that they were made from, so that the same rules align them."""

from __future__ import annotations

import struct
from collections.abc import Iterator

import numpy as np

from pave_bags.bag import Bag
from pave_bags.storage.records import MAX_MESSAGE_BYTES, Findings, Record, Topic
from pave_core.arrays import Floats, Ints
from pave_core.errors import PaveError
from pave_core.profile import load_profile
from pave_core.robots import s1
from pave_train.data.formats.hdf5 import Group, member, numbers_in, opened

_PARTS = {"chassis": 3, **s1.PARTS}
_LEAVES = {"state": "joint_space_states", "command": "joint_space_command_recv"}
_CAMERAS = {
    "head": ("head", "head_rgbd"),
    "left_wrist": ("left", "left_wrist_rgbd"),
    "right_wrist": ("right", "right_wrist_rgbd"),
}
"""Each camera's name in the aligned layout and in the unaligned one."""
_IMAGE_TOPICS = {name: camera.topic for name, camera in load_profile("s1").cameras.items()}
_SAME_CLOCK_NS = 1_000_000_000


class Hdf5Bag(Bag):
    """One HDF5 file, read as a bag whose joints and images are on the S1's topics."""

    def read(self, findings: Findings) -> Iterator[Record]:
        with opened(self.path) as file:
            if "joints_dict" not in file and ("data" in file or "joint_action" in file):
                raise PaveError("not Astribot's layout; for LIBERO's or RoboTwin's, give --benchmark")
            aligned = "joints_position_state" in member(file, "joints_dict")
            for record in _aligned(file, findings) if aligned else _unaligned(file, findings):
                findings.topics[record.topic.name] = record.topic
                yield record


def _aligned(file: Group, findings: Findings) -> Iterator[Record]:
    """Yield the records of a file in the aligned layout.

    It has one row for each frame, in which the vendor has put each stream's nearest sample, with that sample's own
    time.
    """
    times_ns = _times_ns(file, "time")
    period_ns = np.median(np.diff(times_ns)) if len(times_ns) > 1 else 0

    def own_times_ns(key: str) -> Ints:
        own_ns = _times_ns(file, key, len(times_ns)) if key in file else times_ns
        return np.where(own_ns > 0, own_ns, times_ns)

    def observed_ns(key: str) -> list[tuple[int, int]]:
        """Return each row's stamp and arrival time.

        A sample that is nearer to the next row arrives only at its own time, so that no frame sees the future.
        """
        own_ns = own_times_ns(key)
        ahead_ns = own_ns - times_ns
        stamps_ns = np.where(ahead_ns <= period_ns / 2, np.minimum(own_ns, times_ns), own_ns)
        arrivals_ns = np.where(ahead_ns < _SAME_CLOCK_NS, np.maximum(stamps_ns, times_ns), times_ns)
        return list(zip(stamps_ns.tolist(), arrivals_ns.tolist(), strict=True))

    commanded_ns = own_times_ns("joints_dict/command_timestamp")
    if (np.abs(commanded_ns - times_ns) <= period_ns).all():
        commanded_ns = times_ns
    else:  # Some files fill their command rows at another rate than the rest.
        findings.notes["its commands are out of step with its rows, and were placed by their own times"] = None
    when = {"state": observed_ns("joints_dict/state_timestamp"), "command": [(t, t) for t in commanded_ns.tolist()]}
    series: dict[tuple[str, str], Floats] = {}
    for kind in _LEAVES:
        rows = numbers_in(file, f"joints_dict/joints_position_{kind}", len(times_ns), sum(_PARTS.values()))
        parts = np.split(rows, np.cumsum(list(_PARTS.values()))[:-1], axis=1)
        series |= {(part, kind): values for part, values in zip(_PARTS, parts, strict=True)}
    cameras = {}
    for camera, (name, _) in _CAMERAS.items():
        group = file.get(f"images_dict/{name}")
        if group is not None:
            when[camera] = observed_ns(f"images_dict/{name}/rgb_timestamp")
            cameras[camera] = _jpegs(group, "rgb", "rgb_size", len(times_ns))
    for row in range(len(times_ns)):
        for camera, images in cameras.items():
            yield _image(camera, *when[camera][row], next(images))
        for (part, kind), values in series.items():
            yield from _joints(part, kind, *when[kind][row], values[row], findings)


def _unaligned(file: Group, findings: Findings) -> Iterator[Record]:
    """Yield the records of a file that has each part and camera at its own rate, in numbered segments."""
    for part, size in _PARTS.items():
        for kind, name, prefix in (("state", "states", "position"), ("command", "command", "command")):
            group = file.get(f"joints_dict/astribot_{part}/{name}")
            for segment in _segments(group):
                times_ns = _times_ns(group, f"timestamp_{segment}")
                values = numbers_in(group, f"{prefix}_{segment}", None, size)
                # The vendor's recorder can stop between writing a time and its values.
                if abs(len(times_ns) - len(values)) > 1:
                    raise PaveError(f"{group.name}: segment {segment} has {len(times_ns)} times for {len(values)} rows")
                for time_ns, row in zip(times_ns.tolist(), values, strict=False):
                    yield from _joints(part, kind, time_ns, time_ns, row, findings)
    for camera, (_, name) in _CAMERAS.items():
        group = file.get(f"images_dict/{name}/color")
        for segment in _segments(group):
            times_ns = _times_ns(group, f"timestamp_{segment}")
            images = _jpegs(group, f"data_{segment}", f"data_size_{segment}", len(times_ns))
            yield from (
                _image(camera, at_ns, at_ns, jpeg) for at_ns, jpeg in zip(times_ns.tolist(), images, strict=True)
            )
    if not findings.topics:
        raise PaveError("it has neither of Astribot's two layouts")


def _segments(group: Group | None) -> list[int]:
    numbers = (key.removeprefix("timestamp_") for key in group or () if key.startswith("timestamp_"))
    return sorted(int(number) for number in numbers if number.isdecimal())


def _times_ns(group: Group, key: str, rows: int | None = None) -> Ints:
    seconds = numbers_in(group, key, rows, 1)[:, 0]
    if not ((seconds >= 0) & (seconds < 2**31)).all():
        raise PaveError(f"{group[key].name}: holds a value that is no time in seconds")
    # A float64 of today's seconds is good to a quarter of a microsecond.
    return np.round(seconds * 1e6).astype(np.int64) * 1000


def _jpegs(group: Group, key: str, size_key: str, count: int) -> Iterator[bytes]:
    data = member(group, key)
    sizes = numbers_in(group, size_key, count, 1)[:, 0]
    if data.dtype.itemsize != 1 or not ((sizes >= 0) & (sizes <= MAX_MESSAGE_BYTES)).all() or sizes.sum() != data.size:
        raise PaveError(f"{data.name}: its {data.size} bytes are not the images that {size_key} gives the sizes of")
    ends = np.cumsum(sizes.astype(np.int64)).tolist()
    return (data[start:end].tobytes() for start, end in zip([0, *ends], ends, strict=False))


def _header(stamp_ns: int) -> bytes:
    """Encode the start of a message: CDR's own four bytes, a stamp, and an empty `frame_id` with its padding."""
    return b"\0\1\0\0" + struct.pack("<iII4x", *divmod(stamp_ns, 1_000_000_000), 1)


def _topic(name: str, kind: str) -> Topic:
    return Topic(name=name, type=f"sensor_msgs/msg/{kind}", encoding="cdr", definition_encoding="", definition="")


def _image(camera: str, stamp_ns: int, arrival_ns: int, jpeg: bytes) -> Record:
    cdr = _header(stamp_ns) + struct.pack("<I4xI", 1, len(jpeg)) + jpeg
    return Record(_topic(_IMAGE_TOPICS[camera], "CompressedImage"), arrival_ns, cdr)


def _joints(
    part: str, kind: str, stamp_ns: int, arrival_ns: int, values: Floats, findings: Findings
) -> Iterator[Record]:
    topic = _topic(s1.part_topic(part, _LEAVES[kind]), "JointState")
    findings.topics[topic.name] = topic
    # The vendor logs a locked arm as commanded to all zeros, which is a pose with the arm stretched out.
    if kind == "command" and part.startswith("arm") and not values.any():
        findings.notes[f"{part}: commands that are all zero, as for a locked part, were taken as missing"] = None
        return
    cdr = _header(stamp_ns) + struct.pack(f"<II{len(values)}dII", 0, len(values), *values, 0, 0)
    yield Record(topic, arrival_ns, cdr)
