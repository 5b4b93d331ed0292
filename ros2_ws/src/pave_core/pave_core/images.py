"""Images from message to network input. Training and deployment both use these."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from pave_core.arrays import Pixels
from pave_core.errors import InvalidFrameError

_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
_PNG_START, _PNG_END = b"\x89PNG", b"IEND"
_RAW = {
    "rgb8": (3, cv2.COLOR_RGB2BGR),
    "bgr8": (3, None),
    "rgba8": (4, cv2.COLOR_RGBA2BGR),
    "bgra8": (4, cv2.COLOR_BGRA2BGR),
    "mono8": (1, None),
}

Message = Any


def check_whole(topic: str, message: Message) -> None:
    """Raise `InvalidFrameError` unless a message holds a whole image. It decodes nothing."""
    if not hasattr(message, "data") or not (hasattr(message, "format") or hasattr(message, "encoding")):
        raise InvalidFrameError(f"{topic}: its messages are not images")
    if hasattr(message, "format"):
        data = bytes(message.data)
        # A decoder fills in the missing part of a cut JPEG with grey, so look for the end marker here.
        whole_jpeg = data.startswith(_JPEG_START) and data.rstrip(b"\0").endswith(_JPEG_END)
        if not (whole_jpeg or (data.startswith(_PNG_START) and _PNG_END in data[-12:])):
            raise InvalidFrameError(f"{topic}: the image is not a whole JPEG or PNG")
    elif message.encoding not in _RAW:
        raise InvalidFrameError(f"{topic}: the encoding {message.encoding!r} is none of {', '.join(_RAW)}")
    elif not (
        0 < message.width * _RAW[message.encoding][0] <= message.step
        and 0 < len(message.data) == message.height * message.step
    ):
        raise InvalidFrameError(f"{topic}: the image's size contradicts its bytes")


def encoded_image(topic: str, message: Message) -> bytes:
    """The bytes of a `CompressedImage` as they are, or an `Image` as a lossless PNG."""
    check_whole(topic, message)
    data = bytes(message.data)
    if hasattr(message, "format"):
        return data
    channels, to_bgr = _RAW[message.encoding]
    height, width, step = message.height, message.width, message.step
    pixels = np.frombuffer(data, np.uint8).reshape(height, step)[:, : width * channels].reshape(height, width, channels)
    return cv2.imencode(".png", pixels if to_bgr is None else cv2.cvtColor(pixels, to_bgr))[1].tobytes()


def decode_image(data: bytes) -> Pixels:
    """JPEG or PNG bytes as RGB [height, width, 3]."""
    try:
        bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        bgr = None
    if bgr is None:
        raise InvalidFrameError("the image cannot be decoded")
    return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), dtype=np.uint8)


def encode_jpeg(rgb: Pixels, quality: int = 90) -> bytes:
    """RGB [height, width, 3] as JPEG bytes, with colour at full resolution."""
    options = [
        cv2.IMWRITE_JPEG_QUALITY,
        quality,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    ]
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def preprocess_image(data: bytes, size_px: int) -> Pixels:
    """JPEG or PNG bytes as RGB [size_px, size_px, 3], stretched. Area averaging keeps a large image from aliasing."""
    return np.asarray(cv2.resize(decode_image(data), (size_px, size_px), interpolation=cv2.INTER_AREA), dtype=np.uint8)
