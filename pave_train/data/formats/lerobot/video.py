"""The MP4 files of a LeRobot dataset."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from pave_core.arrays import Pixels
from pave_core.errors import PaveError
from pave_core.sensing.images import MAX_IMAGE_SIDE_PX
from pave_train.data.formats.extras import optional

CODEC = "h264"
PIXEL_FORMAT = "yuv420p"
_OPTIONS = {"crf": "18", "g": "2", "preset": "veryfast"}
"""`g` is LeRobot's key frame interval, which is short since training seeks at random."""
_REORDERING_S = 2
"""A file stores frames in the order of decoding, which strays less than this from the order of showing."""


def write_video(path: Path, images: Iterable[Pixels], rate_hz: float) -> None:
    """Encode RGB images [height, width, 3] as an H.264 video. All must have the same, even width and height."""
    av = optional("av")
    rest = iter(images)
    first = next(rest)
    height, width, _ = first.shape
    if height % 2 or width % 2:
        raise PaveError(f"video needs an even width and height, not {width} x {height}; leave out --video")
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(CODEC, Fraction(rate_hz).limit_denominator(1001), options=_OPTIONS)
        stream.width = width
        stream.height = height
        stream.pix_fmt = PIXEL_FORMAT
        for image in chain([first], rest):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())


class FrameTimes(NamedTuple):
    """What a video file says of its frames. Times are in s from the file's first frame."""

    times_s: list[float]
    """The times of the frames in the stretch that was asked for, in rising order."""
    duration_s: float
    """The duration of the whole file; inf if the file does not state it."""


def frame_times(path: Path, start_s: float, end_s: float) -> FrameTimes:
    """List the frames from `start_s` until before `end_s`, without decoding them."""
    times_s = []
    with _opened(path) as (container, stream):
        first = stream.start_time or 0
        with suppress(optional("av").FFmpegError):
            container.seek(first + int(max(0, start_s) / stream.time_base), stream=stream)
            for packet in container.demux(stream):
                if packet.pts is None or packet.is_discard:
                    continue
                time_s = float((packet.pts - first) * stream.time_base)
                if time_s > end_s + _REORDERING_S:
                    break
                if start_s <= time_s < end_s:
                    times_s.append(time_s)
        return FrameTimes(sorted(times_s), float(stream.duration * stream.time_base) if stream.duration else math.inf)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """Open an MP4 file, and yield its container and its video stream."""
    av = optional("av")
    try:
        container = av.open(str(path), format="mp4")  # Named, or a playlist could make FFmpeg open other addresses.
    except av.FFmpegError as error:
        raise PaveError(f"{path}: not a readable video ({error.strerror})") from None
    with container:
        if not container.streams.video:
            raise PaveError(f"{path}: holds no video")
        stream = container.streams.video[0]
        if max(stream.width, stream.height) > MAX_IMAGE_SIDE_PX:
            raise PaveError(f"{path}: its images are past the limit of {MAX_IMAGE_SIDE_PX} a side")
        yield container, stream


def read_video(path: Path, times_s: list[float], tolerance_s: float) -> Iterator[Pixels | None]:
    """Yield the RGB image at each of `times_s`, which must rise; None where the video has none, or is damaged."""
    given = 0
    with _opened(path) as (container, stream), suppress(optional("av").FFmpegError):
        first = stream.start_time or 0
        container.seek(first + int(max(0, times_s[0] - tolerance_s) / stream.time_base), stream=stream)
        for frame in container.decode(stream):
            if frame.pts is None:
                continue
            time_s = float((frame.pts - first) * stream.time_base)
            while given < len(times_s) and times_s[given] <= time_s + tolerance_s:
                found = times_s[given] >= time_s - tolerance_s and not frame.is_corrupt
                given += 1
                yield frame.to_ndarray(format="rgb24") if found else None
            if given == len(times_s):
                break
    yield from [None] * (len(times_s) - given)
