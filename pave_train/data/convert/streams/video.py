"""A camera whose messages are packets of video, as a track of JPEG images."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from pave_core.arrays import Bools, Ints
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.observation import Message
from pave_core.sensing.images import MAX_IMAGE_SIDE_PX, encode_jpeg, video_codec
from pave_train.data.convert.track import Track
from pave_train.data.layout import JPEG_QUALITY

_DECODERS = {"av1": "libdav1d"}
"""FFmpeg's own decoder of AV1 needs a GPU."""
_LOST_INTERVALS = 1.6
"""A packet that comes this many usual intervals after the last has one missing before it."""


def codec_of(track: Track) -> str | None:
    """Return the codec of a camera's track, or None if it holds whole images."""
    for row in range(min(len(track), 3)):
        with suppress(InvalidFrameError):
            return video_codec(track.message(row))
    return None


def decoded_video(track: Track, codec: str, notes: list[str]) -> Track:
    """Decode every packet, store its picture in the spool as JPEG, and return the track of those pictures.

    A packet holds only what has changed. So after one is lost or damaged, the pictures up to the next key frame are not
    trusted, although a decoder would paint them. Their messages raise `InvalidFrameError`.
    """
    starts = np.zeros(len(track), np.int64)
    sizes = np.zeros(len(track), np.int32)
    usual_ns = _usual_interval_ns(track.times_ns)
    broken = _after_a_loss(track, usual_ns)
    shown = []
    for row, picture in _pictures(track, codec, broken):
        shown.append(row)
        if picture is not None:
            jpeg = encode_jpeg(picture, JPEG_QUALITY)
            starts[row] = track.spool.add(jpeg)
            sizes[row] = len(jpeg)
    if (np.diff(track.times_ns[shown]) < 0).any():
        # The encoder reordered its pictures, and the sender stamped each packet as it came out.
        in_time = np.array(shown)[np.argsort(track.times_ns[shown], kind="stable")]
        starts[in_time] = starts[shown]
        sizes[in_time] = sizes[shown]
        notes.append(f"{track.topic}: its {len(shown)} pictures were not stamped in their order, and may be late")

    # Some senders put a key frame's parameters in a message of their own, just ahead of it.
    only_parameters = np.append(np.abs(np.diff(track.times_ns)) < usual_ns / 2, False) & (sizes == 0)
    only_parameters[shown] = False
    pictures = replace(track, decoder=_Pictures(track.topic, codec), starts=starts, sizes=sizes)
    pictures = pictures.select(np.flatnonzero(~only_parameters))
    note = (
        f"{track.topic}: {np.count_nonzero(sizes)} of {len(pictures)} {codec} pictures were decoded, and kept as JPEG"
    )
    notes.append(note)
    return pictures


class _Pictures:
    """A stand-in for the decoder of a track whose bytes are JPEG files."""

    def __init__(self, topic: str, codec: str) -> None:
        self._fault = f"{topic}: the {codec} video is damaged, or lacks the packets that this picture builds on"

    def __call__(self, data: bytes) -> Message:
        if not data:
            raise InvalidFrameError(self._fault)
        return SimpleNamespace(format="jpeg", data=data)


def _usual_interval_ns(times_ns: Ints) -> float:
    intervals_ns = np.diff(np.sort(times_ns)).astype(float)
    if not intervals_ns.any():
        return 0
    return float(np.median(intervals_ns[intervals_ns > np.quantile(intervals_ns, 0.75) / 4]))


def _after_a_loss(track: Track, usual_ns: float) -> Bools:
    """Mark the packets that follow a lost one, as far as their times tell."""
    order = np.argsort(track.times_ns, kind="stable")
    intervals_ns = np.diff(track.times_ns[order])
    # A packet that was only late is followed by a short interval.
    with_next_ns = intervals_ns + np.append(intervals_ns[1:], usual_ns)
    lost = np.zeros(len(track), bool)
    lost[order[1:]] = (intervals_ns > _LOST_INTERVALS * usual_ns) & (with_next_ns > (1 + _LOST_INTERVALS) * usual_ns)
    return lost


def _pictures(track: Track, codec: str, broken: Bools) -> Iterator[tuple[int, Any]]:
    """Yield each picture's row and RGB pixels in the order of display. The pixels are None if they are not trusted."""
    last_key_row = None
    for frame in _frames(track, codec, broken):
        row = frame.pts
        if frame.key_frame:
            last_key_row = row
        if frame.is_corrupt:
            broken[row] = True
            last_key_row = None
        trusted = last_key_row is not None and not broken[last_key_row + 1 : row + 1].any()
        yield row, frame.to_ndarray(format="rgb24") if trusted else None


def _frames(track: Track, codec: str, broken: Bools) -> Iterator[Any]:
    """Yield the decoder's frames, each with its packet's row as `pts`. A packet that fails is marked in `broken`."""
    try:
        import av
    except ModuleNotFoundError:
        raise PaveError(
            f"{track.topic}: {codec} video needs av; install it with: pip install 'pave[formats]'"
        ) from None
    context: Any = av.CodecContext.create(_DECODERS.get(codec, codec), "r")
    context.thread_count = 1
    context.options = {"err_detect": "explode", "max_pixels": str(MAX_IMAGE_SIDE_PX**2)}
    for row in range(len(track)):
        try:
            data = bytes(track.message(row).data)
            if not data:
                continue  # An empty packet would tell the decoder that the video has ended.
            packet = av.Packet(data)
            packet.pts = row
            frames = context.decode(packet)
        except (InvalidFrameError, av.FFmpegError):
            broken[row] = True
        else:
            yield from frames
    with suppress(av.FFmpegError):
        yield from context.decode(None)
