"""Checking, decoding and resizing images, from message to network input. Training and deployment share this."""

from __future__ import annotations

import re
import struct
from collections.abc import Container
from contextlib import suppress
from typing import Any, NamedTuple

import cv2
import numpy as np

from pave_core.arrays import Pixels
from pave_core.errors import InvalidFrameError

MAX_IMAGE_SIDE_PX = 8192
PREPROCESSING = "RGB, stretched to a square by area averaging"
"""What `preprocess_image` does. Cached features are keyed by these words, so change them with it."""

_JPEG_START = b"\xff\xd8\xff"
_JPEG_END = b"\xff\xd9"
_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_SCAN_MARKER = 0xDA
_PNG_START = b"\x89PNG"
_PNG_END = b"IEND"
_PNG_LAST_CHUNK = b"\0\0\0\0IEND\xaeB`\x82"
_VIDEO_CODECS = {"h264": r"[hx]\.?264|\bavc", "hevc": r"[hx]\.?265|hevc", "av1": "av1", "vp8": "vp8", "vp9": "vp9"}
"""For each codec, by FFmpeg's name, a pattern of how drivers and their encoders spell it."""


class _Encoding(NamedTuple):
    channels: int
    to_bgr: int | None = None
    sample_bytes: int = 1
    rows_per_row: float = 1
    """The rows of data for each row of the image. Planar formats keep their colour in extra rows below it."""


_RAW = {
    "rgb8": _Encoding(3, cv2.COLOR_RGB2BGR),
    "bgr8": _Encoding(3),
    "rgba8": _Encoding(4, cv2.COLOR_RGBA2BGR),
    "bgra8": _Encoding(4, cv2.COLOR_BGRA2BGR),
    "mono8": _Encoding(1),
    "rgb16": _Encoding(3, cv2.COLOR_RGB2BGR, 2),
    "bgr16": _Encoding(3, None, 2),
    "rgba16": _Encoding(4, cv2.COLOR_RGBA2BGR, 2),
    "bgra16": _Encoding(4, cv2.COLOR_BGRA2BGR, 2),
    "mono16": _Encoding(1, None, 2),
    # These name no colour order. They come from OpenCV, whose order is BGR.
    "8uc1": _Encoding(1),
    "8uc3": _Encoding(3),
    "8uc4": _Encoding(4, cv2.COLOR_BGRA2BGR),
    "yuv422": _Encoding(2, cv2.COLOR_YUV2BGR_UYVY),
    "uyvy": _Encoding(2, cv2.COLOR_YUV2BGR_UYVY),
    "yuv422_yuy2": _Encoding(2, cv2.COLOR_YUV2BGR_YUY2),
    "yuyv": _Encoding(2, cv2.COLOR_YUV2BGR_YUY2),
    "nv12": _Encoding(1, cv2.COLOR_YUV2BGR_NV12, rows_per_row=1.5),
    "nv21": _Encoding(1, cv2.COLOR_YUV2BGR_NV21, rows_per_row=1.5),
    # OpenCV names a mosaic by the second and third pixels of its second row.
    "bayer_rggb8": _Encoding(1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr8": _Encoding(1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg8": _Encoding(1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg8": _Encoding(1, cv2.COLOR_BayerGB2BGR),
    "bayer_rggb16": _Encoding(1, cv2.COLOR_BayerBG2BGR, 2),
    "bayer_bggr16": _Encoding(1, cv2.COLOR_BayerRG2BGR, 2),
    "bayer_gbrg16": _Encoding(1, cv2.COLOR_BayerGR2BGR, 2),
    "bayer_grbg16": _Encoding(1, cv2.COLOR_BayerGB2BGR, 2),
}

Message = Any


def video_codec(message: Message) -> str | None:
    """Return FFmpeg's name for the codec of a message that holds a video packet, or None for any other message."""
    stated = getattr(message, "format", None) or getattr(message, "encoding", None)
    if not isinstance(stated, str) or not hasattr(message, "data"):
        return None
    return next((codec for codec, spelling in _VIDEO_CODECS.items() if re.search(spelling, stated.lower())), None)


def check_whole(topic: str, message: Message) -> None:
    """Raise `InvalidFrameError` unless a message holds a whole image. It decodes nothing."""
    if not hasattr(message, "data") or not (hasattr(message, "format") or hasattr(message, "encoding")):
        raise InvalidFrameError(f"{topic}: its messages are not images")
    if hasattr(message, "format"):
        _whole_file(topic, message)
        return
    raw = _RAW.get(message.encoding.lower())
    if raw is None:
        _refuse_video(topic, message)
        raise InvalidFrameError(f"{topic}: the encoding {message.encoding!r} is none of {', '.join(_RAW)}")
    _check_size(topic, message.width, message.height)
    if not (
        0 < message.width * raw.channels * raw.sample_bytes <= message.step
        and 0 < len(message.data) == message.height * raw.rows_per_row * message.step
    ):
        raise InvalidFrameError(f"{topic}: the image's size contradicts its bytes")


def check_encoded(topic: str, data: bytes, stated_format: str = "") -> None:
    """Raise `InvalidFrameError` unless these bytes are a whole JPEG or PNG, and the one that is stated."""
    stated = stated_format.lower()
    if not _whole_length(data):
        fault = f"{topic}: the image is not a whole JPEG or PNG"
        if (stated and not re.search("jpe?g|png", stated)) or "depth" in stated:
            fault += f"; its format is {stated_format[:80]!r}"
        raise InvalidFrameError(fault)
    jpeg = data.startswith(_JPEG_START)
    if ("png" in stated) if jpeg else ("jpeg" in stated or "jpg" in stated):
        raise InvalidFrameError(f"{topic}: the image's format, {stated_format!r}, contradicts its bytes")
    _check_size(topic, *encoded_size(data))


def _whole_file(topic: str, message: Message) -> bytes:
    """Return the checked JPEG or PNG in a `CompressedImage`, without the leftovers that follow it."""
    data = bytes(message.data)
    try:
        check_encoded(topic, data, message.format)
    except InvalidFrameError:
        _refuse_video(topic, message)
        raise
    return data[: _whole_length(data)]


def _refuse_video(topic: str, message: Message) -> None:
    codec = video_codec(message)
    if codec:
        raise InvalidFrameError(f"{topic}: its messages are {codec} video, which only `pave convert` decodes")


def _whole_length(data: bytes) -> int:
    """Return how many bytes belong to the JPEG or PNG at the start, or 0 if there is none or it is cut.

    A decoder fills in the missing part of a cut JPEG with grey, so its end marker is looked for here. Some drivers send
    their whole buffer, with the leftovers of earlier images after that marker.
    """
    if data.startswith(_PNG_START):
        if _PNG_END in data[-12:]:
            return len(data)
        end = data.find(_PNG_LAST_CHUNK)
        return end + len(_PNG_LAST_CHUNK) if end > 0 else 0
    if not data.startswith(_JPEG_START):
        return 0
    if data.endswith(_JPEG_END) or data.rstrip(b"\0").endswith(_JPEG_END):
        return len(data)
    # A thumbnail ahead of the scan has an end marker of its own.
    scan = _jpeg_segment(data, {_JPEG_SCAN_MARKER})
    end = data.find(_JPEG_END, scan) if scan else -1
    return end + len(_JPEG_END) if end > 0 else 0


def _jpeg_segment(data: bytes, markers: Container[int]) -> int:
    """Return the offset of the first of these markers in a JPEG, or 0 if it has none."""
    at = 2
    with suppress(struct.error, IndexError):
        while at := data.find(b"\xff", at) + 1:
            if data[at] in markers:
                return at
            if data[at] > 0x01 and not 0xD0 <= data[at] <= 0xD9 and data[at] != 0xFF:  # The rest have no length.
                at += 1 + struct.unpack_from(">H", data, at + 1)[0]
    return 0


def _check_size(topic: str, width: int, height: int) -> None:
    if max(width, height) > MAX_IMAGE_SIDE_PX:
        raise InvalidFrameError(f"{topic}: a {width} x {height} image is past the limit of {MAX_IMAGE_SIDE_PX} a side")


def encoded_size(data: bytes) -> tuple[int, int]:
    """Return the width and height that a JPEG or PNG states, without decoding it, or zeros if it states none."""
    with suppress(struct.error):
        if data.startswith(_PNG_START):
            return struct.unpack_from(">II", data, 16)
        frame = _jpeg_segment(data, _JPEG_FRAME_MARKERS)
        if frame:
            return struct.unpack_from(">HH", data, frame + 4)[::-1]
    return 0, 0


def encoded_image(topic: str, message: Message) -> bytes:
    """Return the image in a message as JPEG or PNG bytes, or raise `InvalidFrameError`.

    A `CompressedImage` keeps its bytes, unless it stores a Bayer mosaic or RGB order. Those, and a raw `Image`, are
    encoded as a lossless PNG.
    """
    stated_format = getattr(message, "format", None)
    if stated_format is not None and hasattr(message, "data"):
        return _in_true_colour(topic, _whole_file(topic, message), stated_format)
    check_whole(topic, message)
    data = bytes(message.data)
    raw = _RAW[message.encoding.lower()]
    rows = np.frombuffer(data, np.uint8).reshape(-1, message.step)[:, : message.width * raw.channels * raw.sample_bytes]
    samples = np.ascontiguousarray(rows).view(f"{'>' if message.is_bigendian else '<'}u{raw.sample_bytes}")
    pixels = samples.astype(f"=u{raw.sample_bytes}", copy=False).reshape(len(rows), message.width, raw.channels)
    try:
        return cv2.imencode(".png", pixels if raw.to_bgr is None else cv2.cvtColor(pixels, raw.to_bgr))[1].tobytes()
    except cv2.error:  # Such as an odd width where two pixels share their colour.
        raise InvalidFrameError(f"{topic}: the image's size contradicts its encoding") from None


def _in_true_colour(topic: str, data: bytes, stated_format: str) -> bytes:
    """Honour the format `ENCODING; CODEC compressed STORED_ENCODING`, by which a file may hold a mosaic or RGB."""
    encoding, _, storage = stated_format.lower().partition(";")
    mosaic = _RAW.get(encoding.strip()) if encoding.startswith("bayer") else None
    if mosaic is None and "compressed rgb" not in storage:
        return data
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise InvalidFrameError(f"{topic}: the image cannot be decoded")
        if mosaic is None:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
        elif pixels.ndim == 2 and mosaic.to_bgr is not None:
            pixels = cv2.cvtColor(pixels, mosaic.to_bgr)
        else:
            return data  # The driver has made colours of its mosaic already.
        return cv2.imencode(".png", pixels)[1].tobytes()
    except cv2.error:
        raise InvalidFrameError(f"{topic}: the image's format, {stated_format!r}, contradicts its bytes") from None


def decode_image(data: bytes) -> Pixels:
    """Decode JPEG or PNG bytes to RGB [height, width, 3], or raise `InvalidFrameError`."""
    try:
        bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        bgr = None
    if bgr is None:
        raise InvalidFrameError("the image cannot be decoded")
    return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), dtype=np.uint8)


def encode_jpeg(rgb: Pixels, quality: int = 90) -> bytes:
    """Encode RGB [height, width, 3] as JPEG bytes, without chroma subsampling."""
    options = [
        cv2.IMWRITE_JPEG_QUALITY,
        quality,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    ]
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def preprocess_image(data: bytes, size_px: int) -> Pixels:
    """Decode JPEG or PNG bytes, and stretch the image to RGB [size_px, size_px, 3].

    Area averaging keeps a large image from aliasing.
    """
    return np.asarray(cv2.resize(decode_image(data), (size_px, size_px), interpolation=cv2.INTER_AREA), dtype=np.uint8)
